// The Timeline tab: `session/trace`, as bars on a time axis.
import { formatCost, formatDuration, formatUsage } from "../figures.js";
import { html, useState } from "../vendor/htm-preact.mjs";
import { capitalised, plural, pauseLabel, runsState, sessionState } from "../labels.js";
import { useClock, useLive } from "./hooks.js";
import { Badge, Button, ErrorMessage, Prose } from "./parts.js";
import { Totals } from "./totals.js";

const TURNS_AT_ONCE = 5;
const VERDICTS = { verified: ["Verified", "good"], failed: ["Checks failed", "bad"], unchecked: ["Unchecked", "plain"] };
const STATUSES = { ok: "", error: "failed", open: "not finished", allow: "allowed", deny: "denied" };
const WAITS = ["approval", "pause"];

async function fetchTrace(connection, session_id) {
  const trace = await connection.call("session/trace", { session_id });
  while (trace.cursor) {
    const { turns, entries, cursor } = await connection.call("session/trace", { session_id, cursor: trace.cursor });
    Object.assign(trace, { turns: trace.turns.concat(turns), entries: trace.entries.concat(entries), cursor });
  }
  return trace;
}

/** A trace ends at the session's last event. This adds the time since then to a running turn and its open entries. */
function untilNow(trace) {
  const last = trace.turns.at(-1);
  if (last.stop_reason) return trace;
  const since = Math.max(Date.now() - Date.parse(last.start) - last.totals.duration_ms, 0);
  const longer = (timed) => ({ ...timed, duration_ms: timed.duration_ms + since });
  return {
    ...trace,
    totals: longer(trace.totals),
    turns: [...trace.turns.slice(0, -1), { ...last, totals: longer(last.totals) }],
    entries: trace.entries.map((each) => (each.turn === last.number && each.status === "open" ? longer(each) : each)),
  };
}

function title({ kind, name, step }) {
  if (kind === "step") return `Step ${step}`;
  if (kind === "call") return name;
  if (kind === "pause") return pauseLabel(name);
  if (kind === "check") return `Check ${name}`;
  if (kind === "hook") return `${name} hook`;
  return capitalised(kind);
}

/** Places times on a turn's axis, in percent. Unless `waits` is set, time spent waiting is left out of it. */
function axisOf(turn, entries, waits) {
  const gaps = waits ? [] : entries.filter(({ kind }) => WAITS.includes(kind)).map((each) => [Date.parse(each.start), each.duration_ms]);
  const origin = Date.parse(turn.start);
  const elapsed = (time) => gaps.reduce((ms, [from, length]) => ms - Math.min(Math.max(time - from, 0), length), time - origin);
  const length = Math.max(elapsed(origin + turn.totals.duration_ms), 1);
  return { length, place: (time) => Math.min(Math.max((100 * elapsed(time)) / length, 0), 100) };
}

function Entry({ entry, axis }) {
  const { kind, text, status, failed, detail, duration_ms, usage, cost } = entry;
  const [from, to] = [0, duration_ms].map((ms) => axis?.place(Date.parse(entry.start) + ms));
  const timed = usage || kind === "retry" || (status && status !== "open" && kind !== "note");
  const state = status === "open" && WAITS.includes(kind) ? "waiting" : (STATUSES[status] ?? status);
  const facts = [timed && formatDuration(duration_ms), usage && formatUsage(usage), usage && formatCost(cost), state, !failed && detail];
  return html`<li class="entry of-${kind} ${failed ? "failed" : ""}">
    <p class=${kind === "step" || kind === "call" ? "clip" : ""} title=${text}>
      <strong>${title(entry)}</strong> <${Prose} text=${text} />
    </p>
    <p class="quiet">${facts.filter(Boolean).join(" · ")}</p>
    ${failed && detail && html`<p class="why">${detail}</p>`}
    ${axis &&
    html`<div class="track" aria-hidden="true">
      <span style=${{ left: `min(${from}%, 100% - 4px)`, width: `${to - from}%` }}></span>
    </div>`}
  </li>`;
}

function Turn({ turn, entries, waits }) {
  const { number, goal, stop_reason, verdict, ran, error, totals } = turn;
  const status = !stop_reason ? "running" : ["done", "cancelled", "error"].includes(stop_reason) ? "idle" : "paused";
  const judged = ran?.length ? runsState(ran) : verdict && (VERDICTS[verdict] ?? [verdict]);
  const badges = [turn.rewound && ["Rewound", "warn"], sessionState({ status, stop_reason }), judged].filter(Boolean);
  const axis = axisOf(turn, entries, waits);
  const began = new Date(turn.start).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const facts = [began, formatDuration(totals.duration_ms), formatCost(totals.cost), turn.copied && "copied by a fork"];
  return html`<section class="card turn" aria-label="Turn ${number}">
    <header>
      <div class="row wrap">
        <h2 class="grow">Turn ${number}</h2>
        ${badges.map(([label, tone]) => html`<${Badge} tone=${tone}>${label}<//>`)}
      </div>
      <${Prose} as="p" text=${goal} />
      <p class="quiet">${facts.filter(Boolean).join(" · ")}</p>
    </header>
    <div class="axis quiet" aria-hidden="true">
      <div class="row spread"><span>0</span>${[0.5, 1].map((part) => html`<span>${formatDuration(Math.round(axis.length * part))}</span>`)}</div>
    </div>
    <ol>${entries.map((entry) => html`<${Entry} entry=${entry} axis=${axis} />`)}</ol>
    ${error && html`<p class="notice bad">${error.message}</p>`}
  </section>`;
}

export function Timeline({ store: { connection }, feed, info }) {
  const load = async () => ({ trace: await fetchTrace(connection, info.session_id) });
  const { trace, error } = useLive(connection, load, feed.events.at(-1)?.seq);
  useClock(info.status === "running" ? 1000 : undefined);
  const [shown, setShown] = useState(TURNS_AT_ONCE);
  const [waits, setWaits] = useState(false);
  if (!trace) return html`<div class="page">${error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}</div>`;
  if (!trace.turns.length) return html`<p class="empty">No turn has started yet.</p>`;

  const { totals, turns, entries, tools } = untilNow(trace);
  const tiles = [
    ["Time", formatDuration(totals.duration_ms), totals.waiting_ms > 0 && `${formatDuration(totals.waiting_ms)} waiting for a person`],
    ["Cost", totals.cost === null ? "unknown" : formatCost(totals.cost), `${plural(totals.steps, "step")}, ${plural(totals.calls, "call")}`],
  ];
  const between = entries.filter((entry) => entry.turn === null);
  function turnAndLaterEntries(turn) {
    const next = turns[turn.number];
    const after = between.filter(({ start }) => start > turn.start && (!next || start <= next.start));
    return html`
      <${Turn} turn=${turn} waits=${waits} entries=${entries.filter((entry) => entry.turn === turn.number)} />
      ${after.length > 0 && html`<ol class="between">${after.map((entry) => html`<${Entry} entry=${entry} />`)}</ol>`}
    `;
  }
  return html`<div class="scroll" tabindex="0" role="region" aria-label="Timeline">
    <div class="page stack trace">
      <${Totals} tiles=${tiles} usage=${totals.usage} />
      <p class="quiet">Tools: ${tools.join(", ") || "none"}</p>
      ${totals.waiting_ms > 0 &&
      html`<label class="choice">
        <input type="checkbox" checked=${waits} onChange=${() => setWaits(!waits)} />Draw waiting time to scale
      </label>`}
      ${turns.length > shown && html`<${Button} onClick=${() => setShown(shown + TURNS_AT_ONCE)}>Earlier turns<//>`}
      ${turns.slice(-shown).map(turnAndLaterEntries)}
    </div>
  </div>`;
}
