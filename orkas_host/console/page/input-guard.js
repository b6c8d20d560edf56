// The page changes under the user's hands. An input that was meant for one button must not reach another.

import { notice } from "./dom.js";

const SETTLING_MS = 400;
const JITTER_PIXELS = 4;

const timers = new WeakMap();
let positions = new Map();
/** This records where the pointer last moved to, the button that the user saw there, and whether they pressed it. */
let pointed = null;
let editedForm;

export const hasJustMoved = (button) => button.hasAttribute("aria-disabled");

export function guardButtons(root) {
  const changes = { subtree: true, childList: true, attributeFilter: ["hidden", "open"] };
  new MutationObserver(() => {
    movedButtons(root).forEach(suspend);
    noteArrival();
  }).observe(root, changes);
  // What the user moves is no surprise. The page's own scrolling follows a change, which is observed first.
  for (const type of ["scroll", "resize"]) addEventListener(type, () => movedButtons(root), true);
  addEventListener("pointermove", notePointer);
  addEventListener("wheel", () => (pointed = null), { passive: true });
  addEventListener("input", (event) => (editedForm = event.target.form ?? undefined));
  addEventListener("click", filterClick, true);
}

/** Returns the buttons that have appeared or moved since the last call. Stop must work on a page that never rests. */
function movedButtons(root) {
  const before = positions;
  positions = new Map([...root.querySelectorAll("button:not([data-urgent])")].map((button) => {
    const { x, y } = button.getBoundingClientRect();
    return [button, `${Math.round(x)} ${Math.round(y)}`];
  }));
  return [...positions.keys()].filter((button) => positions.get(button) !== before.get(button));
}

/** Makes a button ignore clicks briefly. Unlike `disabled`, this leaves the button its focus, and its form the Enter key. */
function suspend(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), SETTLING_MS));
}

const isWherePointed = (event) =>
  pointed !== null && Math.hypot(event.clientX - pointed.x, event.clientY - pointed.y) <= JITTER_PIXELS;

function notePointer(event) {
  if (!isWherePointed(event)) pointed = { x: event.clientX, y: event.clientY, button: event.target.closest("button") };
}

/** The user expects one button to follow the one that they have pressed, or to fill an empty place, but no second. */
function noteArrival() {
  if (!pointed || (pointed.button && !pointed.isPressed)) return;
  const button = document.elementFromPoint(pointed.x, pointed.y)?.closest("button");
  if (button && button !== pointed.button) pointed = { x: pointed.x, y: pointed.y, button };
}

/** A click without a count comes from the keyboard, and goes to a button that the user has given the focus. */
function filterClick(event) {
  const button = event.target.closest("button");
  if (!button || event.detail === 0) return;
  const isExpected = pointed?.button === button || button.form === editedForm;
  const isReplacement = isWherePointed(event) && pointed.button && !pointed.isPressed && !isExpected;
  const isRepeat = event.detail > 1;
  const isPressed = !isRepeat && !isReplacement && !hasJustMoved(button);
  if (!isRepeat) pointed = { x: event.clientX, y: event.clientY, button, isPressed };
  if (isPressed) return;
  event.preventDefault();
  event.stopPropagation();
  if (!isRepeat) notice("That button had just moved there, so nothing was done. Click again if you mean it.");
}
