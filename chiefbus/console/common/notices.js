// What the console says unasked: that something is away, and how an action went.

import { DoorError } from "./api.js";
import { h, setAttribute, setText } from "./dom.js";

const TOAST_MS = 6000;
const AWAY = {
  door_unavailable: "The door is not answering. Is chiefbus running? Trying again…",
  bus_unavailable: "Redis is not answering. Trying again…",
};

const DISK_FULL = "The disk is full, so nothing can be saved. Free some space on it.";

export const banner = h("p.banner", { role: "alert" });
const toast = h("p.toast", { role: "status" });
const troubles = new Map();
let toastTimer;

document.body.append(h("div.notices", {}, toast));

/** Each source keeps its own trouble until it next succeeds, which it tells with no error. */
export function noteTrouble(source, error) {
  if (error) troubles.set(source, error.message.includes("disk is full") ? DISK_FULL : (AWAY[error.code] ?? error.message));
  else troubles.delete(source);
  setText(banner, troubles.values().next().value);
  document.body.classList.toggle("stale", troubles.size > 0);
}

export function say(sentence, tone) {
  setText(toast, sentence.replaceAll("`", ""));
  setAttribute(toast, "data-tone", tone);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText(toast, ""), TOAST_MS);
}

/** A click listener that runs `action` once at a time, and says why it failed. A `disabled` button would lose focus. */
export function acting(action) {
  return async ({ currentTarget: button }) => {
    if (button.matches("[aria-busy], [aria-disabled]")) return;
    button.setAttribute("aria-busy", "true");
    try {
      await action();
    } catch (error) {
      if (!(error instanceof DoorError)) throw error;
      say(error.message, "bad");
    } finally {
      button.removeAttribute("aria-busy");
    }
  };
}
