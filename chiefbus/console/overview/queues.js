// The inbox and each brain: how it is, what waits for it, and why.

import { List, byId, h, setText } from "../common/dom.js";
import { count, duration, number } from "../common/format.js";
import { secondsUntil, setAdvice, setState } from "./parts.js";

const HEALTH = {
  ready: ["Ready", "good"],
  cooling: ["Cooling down", "warn"],
  failing: ["Failing", "bad"],
  no_worker: ["No worker", "bad"],
};
const SLOW = ["Backed up", "warn"];
const NO_ADMISSION = "No turn or report is admitted. Run `chiefbus worker admission` or `chiefbus up`.";

const queues = new List(byId("queue-table"), (row) => row.key, createQueue);
const unused = new List(byId("unused-brains"), (brain) => brain.name, createUnused);

export function showQueues(status) {
  const idle = status.brains.filter((brain) => brain.health === "unused");
  const used = status.brains.filter((brain) => brain.health !== "unused");
  queues.show([inboxRow(status), ...used.map((brain) => brainRow(brain, status))]);
  unused.show(idle);
  byId("unused").hidden = !idle.length;
  setText(byId("unused-title"), `${count(idle.length, "brain")} not set up`);
}

export function forgetTurns() {
  queues.show(queues.items.map((row) => (row.queue.stuck?.turn_id ? { ...row, why: "" } : row)));
}

const explained = (stuck) => stuck && `${stuck.detail} ${stuck.fix}`;

function inboxRow({ inbox, workers }) {
  const admits = workers.some((worker) => worker.role === "admission");
  const why = explained(inbox.stuck) ?? (admits ? "" : NO_ADMISSION);
  return { key: "inbox", name: "Inbox", health: admits ? "ready" : "no_worker", queue: inbox, running: "", why };
}

function ailment({ fault, cooldown }, status) {
  if (fault) return `${fault.reason} ${fault.fix} Failing for ${duration(-secondsUntil(fault.since, status))}.`;
  if (!cooldown) return "";
  const left = duration(secondsUntil(cooldown.ends_at, status));
  return `${cooldown.reason.replace(/\.?$/, ".")} Turns that have a fallback go there for another ${left}.`;
}

function brainRow(brain, status) {
  const { name, health, queue } = brain;
  // A queue that waits for this brain's own cooldown would give the cause a second time.
  const stuck = queue.stuck?.code === "cooldown" && brain.cooldown ? queue.stuck.fix : explained(queue.stuck);
  const why = [ailment(brain, status), stuck ?? brain.advice, brain.context_advice].filter(Boolean).join(" ");
  const running = brain.workers ? `${number(brain.running)} of ${number(brain.concurrency)}` : "–";
  return { key: `brain:${name}`, name, mark: brain.default ? "default" : "", health, queue, running, why };
}

function createQueue() {
  const [name, mark, state] = [h("span"), h("span.mark"), h("span.state")];
  const [depth, oldest, running, why] = [h("td.depth"), h("td"), h("td"), h("p")];
  const note = h("tr.why", {}, h("td", { colspan: 5 }, why));
  const figures = h("tr", {}, h("th", { scope: "row" }, name, " ", mark), h("td", {}, state), depth, oldest, running);

  function update(row) {
    const [word, tone] = row.health === "ready" && row.queue.stuck ? SLOW : HEALTH[row.health];
    setText(name, row.name);
    setText(mark, row.mark);
    setState(state, word, tone);
    setText(depth, number(row.queue.depth));
    depth.classList.toggle("some", row.queue.depth > 0);
    setText(oldest, row.queue.depth ? duration(row.queue.oldest_wait_seconds) : "–");
    setText(running, row.running);
    setAdvice(why, row.why);
    note.hidden = !row.why;
    note.dataset.tone = tone === "good" ? "warn" : tone;
  }

  return { element: h("tbody", {}, figures, note), update };
}

function createUnused({ name }) {
  const advice = h("span");
  return { element: h("li", {}, h("b", {}, name), advice), update: (brain) => setAdvice(advice, brain.advice) };
}
