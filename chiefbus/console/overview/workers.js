// The workers that have a heartbeat.

import { List, byId, h, setText } from "../common/dom.js";
import { number } from "../common/format.js";

const ROLES = { admission: "Admission", brain: "Brains", jobs: "Jobs" };

const list = new List(byId("workers"), (worker) => worker.place, createWorker);

export function showWorkers({ workers }) {
  list.show(workers.map((worker, place) => ({ ...worker, place })));
  byId("no-workers").hidden = workers.length > 0;
}

function createWorker() {
  const [role, brains, where, load] = [h("b"), h("span"), h("p.hint"), h("span.hint")];

  function update(worker) {
    setText(role, ROLES[worker.role]);
    setText(brains, worker.brains.join(", "));
    setText(where, `${worker.host} · pid ${worker.pid}`);
    setText(load, worker.running ? `${number(worker.running)} running` : "");
  }

  return { element: h("li", {}, h("div", {}, h("p", {}, role, " ", brains), where), load), update };
}
