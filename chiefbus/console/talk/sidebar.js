// The viewer's conversations: the room, then the latest first.

import { get } from "../common/api.js";
import { List, byId, h, pointedControl, setAttribute, setText } from "../common/dom.js";
import { capital, dayAndTime } from "../common/format.js";
import { ROOM, addressOf } from "../common/address.js";

const PAGE = 50;
const LARGEST_PAGE = 1000;

const list = new List(byId("conversations"), (conversation) => conversation.id, createEntry);
let me, currentId, wanted;

export function resetSidebar(viewer) {
  [me, wanted] = [viewer, PAGE];
  list.show([]);
  byId("more").hidden = true;
  setText(byId("sidebar-note"), "");
}

export function wantMore() {
  wanted += PAGE;
}

export function markCurrent(id) {
  currentId = id;
  list.show(list.items.map((conversation) => ({ ...conversation })));
}

export async function refreshSidebar(signal) {
  // All that is shown is read again, since any of it may have been deleted or hidden.
  const found = new Map(me.is_owner && !me.quiet ? [[ROOM, { id: ROOM, title: me.room_name }]] : []);
  let cursor;
  for (let left = wanted; left > 0 && cursor !== null; left -= LARGEST_PAGE) {
    const page = await get("/api/conversations", { limit: Math.min(left, LARGEST_PAGE), cursor });
    for (const conversation of page.conversations) found.set(conversation.id, conversation);
    cursor = page.next_cursor;
  }
  signal.throwIfAborted();

  // Under the pointer the order holds still, and newcomers go last.
  const held = pointedControl(list.element) ? list.items.map(({ id }) => id).filter((id) => found.has(id)) : [];
  list.show([...new Set([...held, ...found.keys()])].map((id) => found.get(id)));
  byId("more").hidden = cursor === null;
  const note = found.size ? "" : "Your conversations will be listed here.";
  setText(byId("sidebar-note"), me.quiet ? "Quiet Mode lists only screen-safe conversations." : note);
}

function createEntry({ id }) {
  const [title, about] = [h("span.name", { dir: "auto" }), h("span.hint")];
  const link = h("a", { href: addressOf(id) }, title, about);

  function update({ title: text, owner_user_id: owner, updated_at: updated }) {
    const parts = id === ROOM ? ["Your room"] : [owner !== me.person && capital(owner), updated && dayAndTime(updated)];
    setText(title, text ?? "Untitled");
    setText(about, parts.filter(Boolean).join(" · "));
    setAttribute(link, "aria-current", id === currentId && "page");
  }

  return { element: h("li", {}, link), update };
}
