// Building the page. Text only ever becomes text nodes, so nothing from the wire can be markup.

/** How long something must have been on screen before a click or a key can act on it. */
export const READING_MS = 1000;
const INVISIBLE = /[\p{Cc}\p{Cf}]/gu;

/** Spell out control characters, such as those that reverse the text after them. */
function printable(text) {
  return text.replace(INVISIBLE, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);
}

const isShown = (value) => value !== null && value !== undefined && value !== false && value !== "";

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter(isShown);
  element.replaceChildren(...shown.map((c) => (c instanceof Node ? c : printable(String(c)))));
  return element;
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** html("a.faint", {href: "#/"}, "Home"). The attributes may be left out. */
export function html(selector, ...children) {
  return build((tag) => document.createElement(tag), selector, children);
}

export function svg(selector, ...children) {
  const create = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  return build(create, selector, children);
}

/** A part of a page that is drawn again only when its data has changed. */
export function region(load, draw) {
  const element = html("div.stack");
  let drawn;
  let asked = 0;
  let shown = 0;
  async function refresh() {
    const turn = ++asked;
    const data = await load();
    if (turn < shown) return; // a later request was answered first
    shown = turn;
    const text = JSON.stringify(data);
    if (text === drawn || element.querySelector(".plot:active")) return;
    drawn = text;
    const before = actionPlaces(element);
    keepingFocus(element, () => fill(element, draw(data)));
    holdMovedActions(element, before);
  }
  return { element, refresh };
}

const heldUntil = new Map(); // by what an action acts on

function actionPlaces(element) {
  return [...element.querySelectorAll("[data-acts-on]")].map((button) => ({
    button,
    subject: button.dataset.actsOn,
    box: button.getBoundingClientRect(),
  }));
}

const overlap = (a, b) =>
  a.top < b.bottom && b.top < a.bottom && a.left < b.right && b.left < a.right;

/** A click that was meant for one item must not hit another that has just taken its place. */
function holdMovedActions(element, before) {
  for (const { button, subject, box } of actionPlaces(element)) {
    if (before.some((old) => old.subject !== subject && overlap(old.box, box)))
      heldUntil.set(subject, Date.now() + READING_MS);
    const wait = heldUntil.get(subject) - Date.now();
    if (wait > 0) {
      button.disabled = true;
      setTimeout(() => (button.disabled = false), wait);
    } else heldUntil.delete(subject);
  }
}

function keepingFocus(element, redraw) {
  const focusable = () => [...element.querySelectorAll("a, button, input, select, textarea")];
  const focused = document.activeElement;
  const wasInside = element.contains(focused);
  redraw();
  if (!wasInside) return;
  const again = focusable().find((other) => other === focused || other.isEqualNode(focused));
  again?.focus({ preventScroll: true });
}
