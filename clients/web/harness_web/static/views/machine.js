// Says which machine something is from, once there are several.
import { html } from "../vendor/htm-preact.mjs";

export function MachineBadge({ connection: { label } }) {
  return label ? html`<span class="badge machine" title=${label}>${label}</span>` : null;
}
