// Keeps a tap, a click or Enter from acting on something that the user did not aim at, on every screen.
//
// A control is *held*, and ignores taps until the user pauses, when:
// - it comes to where the user last tapped, or takes the focus after Enter;
// - it is a button that has just been pressed, unless it toggles or has `data-repeats`;
// - it approves or destroys, and has just appeared, moved, come on or changed its meaning.
import { toast } from "./toast.js";

const CONTROL = "button, a[href], summary, label:has([type=checkbox], [type=radio]), [role=button], [role=option]";
const GUARDED = "button:is(.primary, .danger, .scope, [data-guard]):not([type=submit], .composer .primary)";
const ACTS_ONCE = "button:not([aria-expanded], [aria-pressed], [data-repeats])";
// Longer than it takes to stop a finger that is already on its way down.
const HOLD_MS = 800;
// Over a slow link, the screen changes long after the tap.
const SPOT_MS = 5000;
const FINGER_PX = 14;

/** Each held control, with the timer that releases it. */
const held = new Map();
/** Where each guarded control stood, and what it meant, when last measured. */
const places = new WeakMap();
/** The last tap: its `x`, `y` and `time`, and the controls that have been `under` it, with their meanings. */
let spot = null;
/** The last Enter or Space on a control: its `time`, and the `target` that a repeat would land on. */
let press = null;
let pointerOn = null;
let clickIsFromKey = false;

const controlOf = (element) => element?.closest?.(CONTROL);
const meaningOf = (control) => control.getAttribute("href") ?? `${control.textContent} ${control.dataset.guard}`;
const isOff = (control) => (held.has(control) ? control.dataset.off : control.ariaDisabled) === "true";

function hold(control) {
  if (!held.has(control) && control.matches(CONTROL)) {
    control.dataset.off = String(isOff(control));
    control.dataset.held = control.matches(GUARDED) ? "guarded" : "";
    control.ariaDisabled = "true";
  }
  clearTimeout(held.get(control));
  held.set(control, setTimeout(release, HOLD_MS, control));
}

function release(control) {
  clearTimeout(held.get(control));
  if (!held.delete(control) || !control.matches(CONTROL)) return;
  delete control.dataset.held;
  control.ariaDisabled = control.dataset.off === "true" ? "true" : null;
}

function isAt(control, { x, y }, margin = 0) {
  const { left, right, top, bottom } = control.getBoundingClientRect();
  return x >= left - margin && x <= right + margin && y >= top - margin && y <= bottom + margin;
}

/** The controls that a finger at the point could hit, with their meanings. */
function controlsAround(point) {
  const steps = [-FINGER_PX, 0, FINGER_PX];
  const found = steps.flatMap((dx) => steps.map((dy) => controlOf(document.elementFromPoint(point.x + dx, point.y + dy))));
  found.push(...[...held.keys()].filter((each) => isAt(each, point, FINGER_PX)));
  return new Map(found.filter(Boolean).map((each) => [each, meaningOf(each)]));
}

/** Whether a guarded control has appeared, moved or changed since it was last measured. Scrolling alone is no move. */
function hasChanged(control) {
  const { x, y, width, height } = control.getBoundingClientRect();
  const { scrollTop = 0, scrollHeight = 0 } = control.closest(".scroll") ?? {};
  const now = { x, y, offset: Math.round(y + scrollTop), scrollHeight, meaning: `${meaningOf(control)} ${isOff(control)}` };
  const before = places.get(control);
  places.set(control, now);
  if (before?.meaning !== now.meaning) return true;
  const scrolled = Math.abs(before.offset - now.offset) <= 1 && before.scrollHeight === scrollHeight;
  return Math.abs(before.x - x) > width / 3 || (Math.abs(before.y - y) > height / 3 && !scrolled);
}

function measure() {
  // A view that turns a held button on has overwritten the mark.
  for (const control of held.keys()) if ("held" in control.dataset && control.ariaDisabled !== "true") control.ariaDisabled = "true";
  const changed = [...document.querySelectorAll(GUARDED)].filter(hasChanged);
  if (spot && performance.now() - spot.time < SPOT_MS) {
    const under = controlsAround(spot);
    for (const [control, meaning] of under) if (spot.under.get(control) !== meaning) changed.push(control);
    spot.under = under;
  }
  // A tap that has begun on a control was aimed at it.
  for (const control of changed) if (control !== pointerOn?.control || meaningOf(control) !== pointerOn.meaning) hold(control);
}

function ignore(event, control, y = control.getBoundingClientRect().top) {
  event.preventDefault();
  event.stopImmediatePropagation();
  if (isOff(control)) toast(control.dataset.why ?? "That is not available at the moment.", y);
  else toast("Ignored, because the screen had just changed. Check it, then try again.", y);
  if (held.has(control)) hold(control);
}

function onClick(event) {
  const fromKey = clickIsFromKey && !event.detail;
  clickIsFromKey = false;
  pointerOn = null;
  const control = controlOf(event.target);
  if (!event.detail) {
    if (control && (isOff(control) || (held.has(control) && !fromKey))) ignore(event, control);
    return;
  }
  // A label passes its click on to its input.
  if (event.target.matches("label input") && spot?.time > performance.now() - HOLD_MS && spot.control === control) return;
  const point = { x: event.clientX, y: event.clientY };
  // A held control lets the pointer through, so it is found by its place, unless something else is drawn over it.
  const beneath = (each) => "held" in each.dataset && isAt(each, point) && (event.target.contains(each) || each.contains(event.target));
  const refused = [...held.keys()].find(beneath) ?? (control && isOff(control) ? control : null);
  spot = refused || control ? { ...point, control, time: performance.now(), under: controlsAround(point) } : spot;
  if (refused) ignore(event, refused, point.y);
  else if (control?.matches(ACTS_ONCE)) hold(control);
}

/** Forgets the last key press, since the user has gone on to something else. */
function endPress() {
  if (press) release(press.target);
  press = null;
}

function onKeyDown(event) {
  const { key, repeat, target } = event;
  const control = controlOf(target);
  clickIsFromKey = false;
  if (key !== "Enter" && !(key === " " && control)) return endPress();
  if (press?.target === target && held.has(target)) return ignore(event, target);
  if (repeat && (press || !target.matches("textarea"))) return event.preventDefault(), event.stopImmediatePropagation();
  clickIsFromKey = true;
  press = control ? { target, time: performance.now() } : null;
  if (control?.matches(ACTS_ONCE) && !isOff(control)) hold(control);
}

/** Starts guarding the page. Call it before adding any other listener for clicks or keys. */
export function guardTaps() {
  const on = (type, listener, passive = true) => addEventListener(type, listener, { capture: true, passive });
  const observer = new MutationObserver(measure);
  observer.observe(document.body, { childList: true, characterData: true, subtree: true, attributeFilter: ["data-off", "data-guard", "open"] });
  on("scroll", measure);
  on("resize", measure);
  on("click", onClick, false);
  on("keydown", onKeyDown, false);
  on("input", endPress);
  on("pointerdown", ({ target }) => {
    const control = controlOf(target);
    pointerOn = control && { control, meaning: meaningOf(control) };
    press = null;
  });
  on("pointercancel", () => (pointerOn = spot = null));
  on("wheel", () => (spot = null));
  on("focusin", ({ target }) => {
    // Changes that are still unreported show that a view has moved the focus as it drew, and not the user.
    if (!observer.takeRecords().length) return;
    queueMicrotask(measure);
    if (press && performance.now() - press.time < SPOT_MS && target.matches(`${CONTROL}, input, textarea`)) hold((press.target = target));
  });
}
