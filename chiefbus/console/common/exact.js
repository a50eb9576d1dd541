// A call's arguments as text, so that what is approved is what is seen.

const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const NESTING = new RegExp(String.raw`("arguments"\s*:\s*)\{|${STRING}|[{}]`, "g");
const LAYOUT = new RegExp(String.raw`${STRING}|\{\}|\[\]|[{}[\],:]|\s+`, "g");
const UNSEEN = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]/gu;

/** As `JSON.parse`, but each `arguments` object stays as its own JSON text. Parsed, a large number would be rounded. */
export function parse(json) {
  if (!json.includes('"arguments"')) return JSON.parse(json);
  let [quoted, from, depth] = ["", 0, 0];
  for (const { 0: token, 1: key, index } of json.matchAll(NESTING)) {
    if (depth === 0 && key) {
      quoted += json.slice(from, index) + key;
      [from, depth] = [index + key.length, 1];
    } else if (depth > 0 && (key || token === "{")) {
      depth++;
    } else if (depth > 0 && token === "}" && --depth === 0) {
      quoted += JSON.stringify(json.slice(from, index + 1));
      from = index + 1;
    }
  }
  return JSON.parse(quoted + json.slice(from));
}

/** One line, with each character that would not show as itself escaped as JSON does it. */
export function visible(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(UNSEEN, (found) => found.split("").map(escape).join(""));
}

/** JSON text, with a line for each value. */
export function laidOut(json) {
  let depth = 0;
  const line = (change) => `\n${"  ".repeat((depth += change))}`;
  return json.replace(LAYOUT, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token === ",") return token + line(0);
    return token === ":" ? ": " : visible(token.trim());
  });
}
