// The PIN form.

import { request } from "./api.js";
import { h, setText } from "./dom.js";

export function loginPage(onLogin) {
  const plain = { required: true, autocapitalize: "none", spellcheck: "false" };
  const person = h("input", { ...plain, name: "person", autocomplete: "username" });
  const pin = h("input", { ...plain, name: "pin", type: "password", autocomplete: "current-password" });
  const problem = h("p.problem", { role: "alert" });

  async function logIn(event) {
    event.preventDefault();
    setText(problem, "");
    try {
      await request("POST", "/api/login", { person: person.value.trim(), pin: pin.value });
      event.target.reset();
      onLogin();
    } catch (error) {
      setText(problem, error.message);
      pin.select();
    }
  }

  const form = h(
    "form.card",
    { onsubmit: logIn },
    h("h1", {}, "Log in"),
    h("label", {}, "Person", person),
    h("label", {}, "PIN", pin),
    problem,
    h("button.primary", {}, "Log in"),
  );
  const hint = h("p.hint", {}, "No PIN yet? Where chiefbus runs, use ", h("code", {}, "chiefbus pin set PERSON"), ".");
  return h("main.login", { hidden: true }, form, hint);
}
