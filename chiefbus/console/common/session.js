// Who is looking, and whether Quiet Mode is on. Both pages run inside this.

import { DoorError, get } from "./api.js";
import { header } from "./header.js";
import { loginPage } from "./login.js";
import { banner, noteTrouble } from "./notices.js";
import { poll } from "./poll.js";

const CHECK_MS = 750; // how long a page may go on showing what Quiet Mode has hidden

const main = document.querySelector("main");
const bar = header(() => check());
const login = loginPage(() => check());
const refreshers = [];
let viewing = null; // { me, controller }, for as long as the same person may see the same things
let onViewer, check;

/**
 * Calls `listener(me)` whenever what may be seen changes, with null once nobody is logged in.
 * It must take all that it showed off the page before it returns.
 */
export function start(listener) {
  onViewer = listener;
  main.before(bar.element, banner, login);
  check = poll(() => attempt(identify, identify), CHECK_MS);
  // A hidden tab does not hear of Quiet Mode, so it comes back blank until it has asked.
  document.addEventListener("visibilitychange", () => document.hidden && main.classList.add("veiled"));
}

/** Polls `task(signal)` while someone is logged in. Once `signal` is aborted, what it fetched must not be shown. */
export function keepFresh(task, ms) {
  const refresh = poll(() => attempt(task, () => viewing && task(viewing.controller.signal)), ms);
  refreshers.push(refresh);
  return refresh;
}

async function attempt(source, action) {
  try {
    await action();
    noteTrouble(source, null);
  } catch (error) {
    if (error.name === "AbortError") return;
    if (!(error instanceof DoorError)) throw error;
    noteTrouble(source, error.status === 401 ? null : error);
  }
}

async function identify() {
  const me = await get("/api/me").catch((error) => (error.status === 401 ? null : Promise.reject(error)));
  if (JSON.stringify(me) !== JSON.stringify(viewing?.me ?? null)) {
    viewing?.controller.abort();
    viewing = me && { me, controller: new AbortController() };
    bar.update(me);
    main.hidden = !me;
    onViewer(me);
    for (const refresh of refreshers) refresh();
  }
  if (login.hidden !== Boolean(me)) {
    login.hidden = Boolean(me);
    if (!me) login.querySelector("input").focus();
  }
  if (!document.hidden) main.classList.remove("veiled");
}
