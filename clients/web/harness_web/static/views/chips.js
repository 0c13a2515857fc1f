// The chips above the message box, which show what goes with the next message.
import { html } from "../vendor/htm-preact.mjs";
import { markInvisible } from "./parts.js";

/** Each chip has a `label` and a `remove()`, and may have a `title`. */
export function Chips({ chips }) {
  if (!chips.length) return null;
  return html`<ul class="chips" aria-label="Attached">
    ${chips.map(
      ({ label, title, remove }) => html`<li title=${title ?? label}>
        <span class="clip">${markInvisible(label)}</span>
        <button type="button" aria-label="Remove ${label}" onClick=${() => remove()}>×</button>
      </li>`,
    )}
  </ul>`;
}
