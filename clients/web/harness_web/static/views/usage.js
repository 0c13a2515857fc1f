// The Usage screen: tokens and cost by day, project and model.
import { formatCost, formatUsage, midnight } from "../figures.js";
import { linkTo } from "../routes.js";
import { html } from "../vendor/htm-preact.mjs";
import { plural } from "../labels.js";
import { useClock, useLive } from "./hooks.js";
import { Heading, ErrorMessage } from "./parts.js";
import { Totals } from "./totals.js";

// The daemon does not announce every change of the totals, so they are read again this often.
const REFRESH_MS = 3000;
const PERIODS = { 1: "Today", 7: "7 days", 30: "30 days", 365: "Year" };

function cost(row) {
  return row.cost === null && row.known_cost ? `${formatCost(row.known_cost)} + unknown` : formatCost(row.cost);
}

function Breakdown({ title, rows, size }) {
  const most = Math.max(...rows.map(size)) || 1;
  return html`<section class="stack" aria-label=${title}>
    <h2>${title}</h2>
    <ul class="card shares">
      ${rows.map(
        (row) => html`<li>
          <p class="row spread"><strong>${row.name}</strong><span>${cost(row)}</span></p>
          <p class="quiet">${plural(row.steps, "step")} · ${formatUsage(row.usage)}</p>
          <div class="track" aria-hidden="true"><span style=${{ width: `${(100 * size(row)) / most}%` }}></span></div>
        </li>`,
      )}
    </ul>
  </section>`;
}

function Report({ report: { total, days, projects, models } }) {
  if (!days.length) return html`<p class="empty">No model was used in this period.</p>`;
  const byCost = total.cost > 0;
  const size = (row) => (byCost ? row.cost : row.usage.input_tokens + row.usage.output_tokens);
  const known = total.cost !== null || total.known_cost > 0;
  const tiles = [
    ["Cost", known ? formatCost(total.known_cost) : "unknown", known && total.cost === null && "+ unknown"],
    ["Steps", total.steps.toLocaleString()],
  ];
  return html`
    <${Totals} tiles=${tiles} usage=${total.usage} />
    <p class="quiet">Bars show ${byCost ? "cost" : "tokens"}. Deleted sessions are not counted.</p>
    <${Breakdown} title="By project" rows=${projects} size=${size} />
    <${Breakdown} title="By model" rows=${models} size=${size} />
    <${Breakdown} title="By day" rows=${days.toReversed()} size=${size} />
  `;
}

export function Usage({ connection, period }) {
  const length = Object.hasOwn(PERIODS, period) ? period : "30";
  const starts = Array.from({ length }, (_, daysAgo) => midnight(daysAgo));
  const { error, ...report } = useLive(connection, () => connection.call("usage/get", { days: starts }), useClock(REFRESH_MS), length);
  const link = ([days, label]) => html`<a href=${linkTo(connection, "usage", days)} aria-current=${days === length ? "page" : null}>${label}</a>`;
  return html`<div class="scroll" tabindex="0" role="region" aria-label="Usage">
    <div class="page stack">
      <${Heading}>Usage<//>
      <nav class="tabs" aria-label="Period">${Object.entries(PERIODS).map(link)}</nav>
      ${report.total ? html`<${Report} report=${report} />` : error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}
    </div>
  </div>`;
}
