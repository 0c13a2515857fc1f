// A short message that floats over the screen, for what has no place on it. It takes no taps and moves nothing.
const SHOWN_MS = 2500;
const MS_PER_CHARACTER = 50;
const CLEAR_OF_FINGER_PX = 44;

let box, timer;

/** Shows `text` just above the height `y` at which the user has tapped, or else near the top of the screen. */
export function toast(text, y = 0) {
  if (!box) {
    box = document.body.appendChild(document.createElement("p"));
    box.className = "toast";
    box.ariaLive = "polite";
  }
  box.textContent = text;
  const above = y - CLEAR_OF_FINGER_PX - box.offsetHeight;
  box.style.top = `${above > 0 ? above : y + CLEAR_OF_FINGER_PX}px`;
  clearTimeout(timer);
  timer = setTimeout(() => (box.textContent = ""), SHOWN_MS + MS_PER_CHARACTER * text.length);
}
