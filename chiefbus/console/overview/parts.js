// Small pieces that several sections draw.

import { h, setAttribute, setText } from "../shared/dom.js";

/** A word with a coloured dot. The word carries the meaning; the colour repeats it. */
export function setState(element, word, tone = "plain") {
  setText(element, word);
  setAttribute(element, "data-tone", tone);
}

/** The door's advice marks commands with backticks. */
export function setAdvice(element, advice = "") {
  const parts = advice.split("`");
  if (element.textContent === parts.join("")) return;
  element.replaceChildren(...parts.map((part, index) => (index % 2 ? h("code", {}, part) : part)));
}

export const secondsUntil = (when, status) => (new Date(when) - new Date(status.now)) / 1000;
