// A turn that has no rows yet, and its reply as it streams.

import { path, request } from "../common/api.js";
import { parse } from "../common/exact.js";

const OPEN = ["asking", "answered", "running"];

export class OpenTurn {
  message = null; // known only to the page that sent it: the door does not show a turn's words until it is stored
  text = "";
  calls = new Map();
  state = "queued";
  problem = null;
  isStored = false; // the door has said so; its rows come with the next read
  #source = null;
  #lastEvent = 0;
  #isHeardOut = false;

  constructor(id, listener) {
    this.id = id;
    this.listener = listener;
  }

  get hasEnded() {
    return this.#isHeardOut || this.isStored || this.problem !== null;
  }

  get asking() {
    return [...this.calls.values()].filter((call) => call.status === "asking");
  }

  noteCall(news) {
    this.calls.set(news.call_id, { ...this.calls.get(news.call_id), ...news, turn_id: this.id });
  }

  placeOf(role) {
    return `${this.id}:${role}`;
  }

  learn(view) {
    Object.assign(this, { state: view.state, brain: view.brain, isStored: Boolean(view.message) });
    if (view.error) Object.assign(this, { problem: view.error, text: "" });
    // Its stream may not have been heard to the end.
    if (view.error) for (const [id, call] of this.calls) if (OPEN.includes(call.status)) this.calls.delete(id);
    if (this.hasEnded) this.pause();
    return this;
  }

  async cancel() {
    this.learn(await request("POST", path`/api/turns/${this.id}/cancel`));
    this.listener.onEnd();
  }

  follow() {
    if (this.#source) return;
    const source = (this.#source = new EventSource(path`/api/turns/${this.id}/events`));
    this.#on("started", () => (this.state = "running"));
    this.#on("text", ({ text }) => (this.text += text));
    this.#on("reset", () => (this.text = ""));
    this.#on("tool_call", (call) => this.noteCall({ ...call, status: "running" }));
    this.#on("approval", (call) => this.noteCall({ ...call, status: "asking" }));
    this.#on("tool_result", (result) => this.noteCall(result));
    this.#on("done", ({ message }) => {
      this.text = message.text;
      this.#isHeardOut = true;
      this.pause();
      this.listener.onEnd(message);
    });
    // The turn's own `error`, or a broken connection. Either way the next read finds out, and may follow again.
    source.addEventListener("error", (event) => {
      this.pause();
      if (event.data) this.listener.onEnd();
    });
  }

  pause() {
    this.#source?.close();
    this.#source = null;
  }

  #on(name, apply) {
    this.#source.addEventListener(name, (event) => {
      if (Number(event.lastEventId) <= this.#lastEvent) return; // a new stream starts from the first event
      this.#lastEvent = Number(event.lastEventId);
      apply(parse(event.data));
      this.listener.onChange();
    });
  }
}
