// The page's part in the extension's keys: taking the focus, and letting chords through.
import { listen, post } from "./host";

const MODIFIERS = ["Control", "Meta", "Shift", "Alt"];

/** Focuses the message box when the host asks, which may be before the session has loaded. */
function focusOnRequest(): void {
  const waiting = new MutationObserver(focus);
  function focus(): void {
    const input = document.querySelector<HTMLElement>(".composer textarea");
    if (!input) return;
    waiting.disconnect();
    input.focus();
  }
  listen(({ type }) => {
    if (type !== "focusInput") return;
    waiting.observe(document.body, { childList: true, subtree: true });
    // A change of screen that came just before is drawn first.
    setTimeout(focus);
  });
  for (const type of ["blur", "pointerdown"]) addEventListener(type, () => waiting.disconnect());
}

/** The editor gets the page's keys too. A chord's first must not act in the browser, nor its second be typed. */
function passChords(): void {
  const isMac = navigator.userAgent.includes("Mac");
  let inChord = false;
  addEventListener("blur", () => (inChord = false));
  addEventListener(
    "keydown",
    (event) => {
      if (MODIFIERS.includes(event.key)) return;
      const starts =
        !inChord && event.key === "k" && !event.altKey && (isMac ? event.metaKey : event.ctrlKey);
      if (starts || inChord) event.preventDefault();
      inChord = starts;
    },
    { capture: true },
  );
}

export function handleKeys(): void {
  const report = () => post({ type: "focused", focused: document.hasFocus() });
  for (const type of ["focus", "blur"]) addEventListener(type, report);
  report();
  focusOnRequest();
  passChords();
}
