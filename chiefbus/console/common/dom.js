// Building and updating the page. Strings only ever become text nodes, and what has not changed is not touched,
// so that focus and selection outlive an update.

export const byId = (id) => document.getElementById(id);

/** `h("a.link", { href }, "text")`. An attribute named `on…` is a listener. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else setAttribute(element, name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

/** False, null and undefined remove it. */
export function setAttribute(element, name, value) {
  if (value == null || value === false) element.removeAttribute(name);
  else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
}

export function setText(element, value) {
  const text = String(value ?? "");
  const node = element.firstChild;
  if (!node || !text) element.textContent = text;
  else if (!text.startsWith(node.data)) node.data = text;
  else if (text.length > node.length) node.appendData(text.slice(node.length));
}

const TOUCH_RESTS_MS = 1500;
let touch = null;
addEventListener("pointerdown", (event) => (touch = event.pointerType === "mouse" ? null : event), { capture: true });

/** The button or link in here that a mouse rests on, or that a finger has just touched: there `:hover` would stick. */
export function pointedControl(element) {
  const touched = touch && performance.now() - touch.timeStamp < TOUCH_RESTS_MS && touch.target.closest("a, button");
  if (touched && element.contains(touched)) return touched;
  return touch || matchMedia("(hover: none)").matches ? null : element.querySelector("a:hover, button:hover");
}

/** Keeps an element's children in step with a list of items. `create(item)` gives `{ element, update(item) }`. */
export class List {
  #views = new Map();
  #heading; // what the element held from the start, such as a table's head

  constructor(element, keyOf, create) {
    this.element = element;
    this.#heading = element.lastElementChild;
    this.keyOf = keyOf;
    this.create = create;
  }

  /** The items on the page, in order. */
  get items() {
    return [...this.#views.values()].map((view) => view.item);
  }

  elementOf(key) {
    return this.#views.get(key)?.element;
  }

  show(items) {
    const views = new Map();
    for (const item of items) {
      const key = this.keyOf(item);
      const view = this.#views.get(key) ?? this.create(item);
      if (view.item !== item) view.update?.(item);
      views.set(key, Object.assign(view, { item }));
    }
    for (const [key, { element }] of this.#views) if (!views.has(key)) remove(element);
    this.#views = views;
    this.#arrange([...views.values()].map((view) => view.element));
  }

  // Moving an element drops its focus, so the others move around the one that has it.
  #arrange(elements) {
    let next = this.#heading ? this.#heading.nextElementSibling : this.element.firstElementChild;
    for (const element of elements) {
      if (element === next || element.contains(document.activeElement)) next = element.nextElementSibling;
      else this.element.insertBefore(element, next);
    }
  }
}

function remove(element) {
  const heir = element.contains(document.activeElement) && element.parentElement.closest("[tabindex]");
  if (heir) heir.focus({ preventScroll: true });
  element.remove();
}
