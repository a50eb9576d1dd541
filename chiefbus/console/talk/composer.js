// The box to speak in. Each conversation keeps its own draft, in memory only.

import { DoorError } from "../common/api.js";
import { byId, setAttribute, setText } from "../common/dom.js";
import { capital } from "../common/format.js";
import { NEW } from "../common/address.js";

const [form, box, problem] = ["composer", "message", "composer-problem"].map(byId);
const drafts = new Map();
let draft = null; // { text, requestId, isSending }
let hadFocus = false;

// crypto.randomUUID is missing over plain HTTP, which is how a phone reaches a door at home.
const newRequestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function startComposer(send) {
  box.addEventListener("input", () => {
    Object.assign(draft, { text: box.value, requestId: null });
    fit();
  });
  box.addEventListener("keydown", (event) => {
    // Safari ends a composition, as of Hangul, before this event; only the key code still tells.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (draft.text.trim() && !draft.isSending) submit(draft, send);
  });
}

async function submit(sent, send) {
  const { text } = sent;
  // Sending the same words again after a failure reuses the id, so a turn that did get through is not doubled.
  sent.requestId ??= newRequestId();
  sent.isSending = true;
  setText(problem, "");
  showDraft();
  try {
    await send(text, sent.requestId);
    // What was typed while it went is the start of the next message.
    Object.assign(sent, {
      text: sent.text.startsWith(text) ? sent.text.slice(text.length) : sent.text,
      requestId: null,
    });
  } catch (error) {
    if (!(error instanceof DoorError)) throw error;
    const isInDoubt = ["door_unavailable", "bus_unavailable"].includes(error.code);
    const sentence = isInDoubt
      ? "This may not have been sent. It is safe to send again."
      : `Not sent: ${error.message}`;
    if (draft === sent) setText(problem, sentence);
  } finally {
    sent.isSending = false;
    showDraft();
  }
}

export function showComposer(conversation, me) {
  const { id, record, refusal } = conversation;
  if (refusal) return hideComposer();
  if (!draft && !record && id !== NEW) return;
  const key = `${me.person}/${id}`;
  // A new conversation keeps its draft when it gets its id.
  if (draft && draft.key !== key) drafts.delete(draft.key);
  draft = Object.assign(draft ?? drafts.get(key) ?? { text: "" }, { key });
  drafts.set(key, draft);
  form.hidden = false;
  // Switching Quiet Mode takes the box away for a moment, even from a conversation that stays.
  if (hadFocus && [box, document.body].includes(document.activeElement)) box.focus();
  hadFocus = false;
  setAttribute(box, "placeholder", `Message ${capital(record?.soul_id ?? me.soul)}`);
  showDraft();
}

export function hideComposer() {
  draft = null;
  hadFocus ||= document.activeElement === box;
  form.hidden = true;
  setText(problem, "");
  setAttribute(box, "placeholder", null);
  showDraft();
}

function showDraft() {
  setAttribute(byId("send"), "aria-busy", draft?.isSending);
  if (box.value === (draft?.text ?? "")) return;
  box.value = draft?.text ?? "";
  fit();
}

function fit() {
  box.style.height = "";
  if (box.value) box.style.height = `${box.scrollHeight}px`;
}
