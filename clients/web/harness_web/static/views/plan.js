// The session's plan, which stays in view above the transcript.
import { html } from "../vendor/htm-preact.mjs";
import { useAction, useRequest } from "./hooks.js";
import { Badge, Button, Collapsible, ErrorMessage, Prose } from "./parts.js";

const TONES = { active: "busy", done: "good", verified: "good", stale: "warn" };
const isFinished = ({ status }) => status === "done" || status === "verified";

function Step({ step }) {
  const fields = ["reads", "writes", "needs", "check"].filter((name) => step[name]?.length);
  return html`<li>
    <div class="row"><${Prose} kind="grow" text=${step.text} /><${Badge} tone=${TONES[step.status]}>${step.status}<//></div>
    ${fields.map((name) => html`<p class="path">${name}: ${[step[name]].flat().join(", ")}</p>`)}
  </li>`;
}

export function Plan({ connection, feed, info: { session_id } }) {
  const copying = useAction();
  const update = feed.events.findLast(({ type }) => ["plan_updated", "rewound", "redone"].includes(type));
  // The plan may be older than the loaded events.
  const { steps, markdown } = useRequest(connection, "session/plan", { session_id }, update?.seq, Boolean(update) || feed.hasOlder);
  if (!steps?.length) return null;

  const summary = html`<strong>Plan ${steps.filter(isFinished).length}/${steps.length}</strong>
    <${Prose} kind="grow clip" text=${steps.find(({ status }) => status === "active")?.text} />`;
  const copy = () => copying.run(() => navigator.clipboard.writeText(markdown));
  return html`<section class="plan" aria-label="Plan">
    <${Collapsible} summary=${summary}>
      <ol>${steps.map((step) => html`<${Step} step=${step} />`)}</ol>
      ${navigator.clipboard && html`<${Button} onClick=${copy}>Copy as Markdown<//>`}
      <${ErrorMessage} text=${copying.error} />
    <//>
  </section>`;
}
