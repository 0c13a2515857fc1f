// The row of large figures above a timeline or a usage report.
import { cached, tokens } from "../figures.js";
import { html } from "../vendor/htm-preact.mjs";

/** Draws the `tiles`, each `[label, figure, remark]`, and then tiles for the tokens in `usage`. */
export function Totals({ tiles, usage }) {
  const estimated = usage.estimated ? "~ is an estimate" : "";
  const all = [...tiles, ["Tokens in", tokens(usage, "input"), cached(usage)], ["Tokens out", tokens(usage, "output"), estimated]];
  return html`<dl class="totals">
    ${all.map(
      ([label, figure, remark]) => html`<div class="card">
        <dt class="quiet">${label}</dt>
        <dd><strong>${figure}</strong> <span class="quiet">${remark}</span></dd>
      </div>`,
    )}
  </dl>`;
}
