// Brings an error or a result to where the user is looking, when a view draws it out of sight.
import { toast } from "./toast.js";

const OUTCOME = "[role=alert], .notice[role=status]";
const TOAST_CHARACTERS = 240;

/** Whether the start of the element can be read without scrolling. */
export function isInSight(element) {
  const { top, height } = element.getBoundingClientRect();
  const box = element.closest(".scroll")?.getBoundingClientRect() ?? { top: 0, bottom: innerHeight };
  return top >= box.top - 1 && top + Math.min(height, 40) <= Math.min(box.bottom, innerHeight) + 1;
}

/** Starts watching the page. An outcome is scrolled to if the user still waits at a button, and else shown as a toast. */
export function revealOutcomes() {
  const shown = new WeakMap();
  let waiting = false;
  // The outcome that the user was waiting for. It is kept in sight as the screen changes, until they go on.
  let awaited = null;
  let frame;
  function check() {
    frame = null;
    for (const element of document.querySelectorAll(OUTCOME)) {
      const text = element.textContent;
      if (shown.get(element) === text || !element.checkVisibility({ visibilityProperty: true })) continue;
      shown.set(element, text);
      if (waiting) awaited = element;
      else if (!isInSight(element)) toast(text.length > TOAST_CHARACTERS ? `${text.slice(0, TOAST_CHARACTERS)}…` : text);
      waiting = false;
    }
    if (!awaited?.isConnected || isInSight(awaited)) return;
    awaited.scrollIntoView({ block: awaited.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
  }
  new MutationObserver(() => (frame ??= requestAnimationFrame(check))).observe(document.body, { childList: true, characterData: true, subtree: true });
  const on = (type, listener) => addEventListener(type, listener, { capture: true, passive: true });
  on("click", ({ target }) => (waiting = Boolean(target.closest?.("button"))));
  for (const type of ["wheel", "pointerdown", "keydown"]) on(type, () => ((waiting = false), (awaited = null)));
}
