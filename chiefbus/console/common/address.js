// A place on the conversations page: `#<conversation>`, `#<conversation>/<row>` or `#new`.

export const ROOM = "chief";
export const NEW = "new";

export const addressOf = (...ids) => `#${ids.map(encodeURIComponent).join("/")}`;

export function readAddress(me) {
  const home = { id: me.is_owner ? ROOM : NEW };
  try {
    const [id, rowId] = location.hash.slice(1).split("/").map(decodeURIComponent);
    return /^[\w-]+$/.test(id) ? { id, rowId } : home;
  } catch {
    return home; // half of an escape
  }
}
