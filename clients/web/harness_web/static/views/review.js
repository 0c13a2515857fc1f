// What Changes and Worktree share: the checks' verdict, and the frame with its bar for outcomes and comments.
import { plural, relativeTime } from "../labels.js";
import { checkOutcome } from "../notices.js";
import { html, useLayoutEffect, useRef } from "../vendor/htm-preact.mjs";
import { CommentsBar } from "./comments.js";
import { useRequest } from "./hooks.js";
import { Badge, Button, Collapsible, ErrorMessage, FileList, markInvisible } from "./parts.js";

const VERDICTS = { verified: ["Verified", "good"], failed: ["Checks failed", "bad"], unchecked: ["Unchecked", "plain"] };

/** Says why files cannot be taken back or accepted just now, or gives "". */
export function whyBlocked(connection, { status }) {
  if (!connection.online) return "The daemon cannot be reached.";
  return status === "running" ? "The session is working. Wait for it, or cancel the turn." : "";
}

function Check({ result }) {
  const summary = html`<span class="grow clip">${markInvisible(result.name)}</span>
    <${Badge} tone=${result.passed ? "good" : "bad"}>${result.passed ? "passed" : "failed"}<//>`;
  return html`<${Collapsible} summary=${summary}>
    <p class="note">It ${checkOutcome(result)}, ${relativeTime(result.time)}: <code>${markInvisible(result.command)}</code></p>
    <pre class="output" tabindex="0" role="group" aria-label="Output of ${result.name}">${markInvisible(result.output || "It printed nothing.")}</pre>
  <//>`;
}

/** Fetches the checks beside the list of files, so that they do not come late and push it down. `version` is the list's. */
export function useChecks(connection, feed, { session_id }, version) {
  const last = feed.events.findLast(({ type }) => type === "check_result" || type === "turn_ended")?.seq;
  return useRequest(connection, "changes/checks", { session_id }, `${version} ${last}`);
}

export function Checks({ checks }) {
  const { verdict, verdict_reason, results, changed_since, changed_count, error } = checks;
  if (!verdict && !results?.length) return html`<${ErrorMessage} text=${error} />`;
  const outdated = verdict === "verified" && changed_count > 0;
  const [label, tone] = outdated ? ["Passed, then changed", "warn"] : (VERDICTS[verdict] ?? [verdict ?? "No verdict yet", "plain"]);
  const since = html`<span class="grow changed-since">${plural(changed_count, "file")} changed after the checks ran</span>`;
  return html`<section class="call checks" aria-label="Checks">
    <p><${Badge} tone=${tone}>${label}<//> <span class="quiet">${verdict_reason ?? (!changed_count && "None of these files has changed since.")}</span></p>
    ${changed_count > 0 &&
    html`<${Collapsible} summary=${since}>
      <${FileList} paths=${changed_since} />
      ${changed_count > changed_since.length && html`<p class="note">And ${changed_count - changed_since.length} more.</p>`}
    <//>`}
    ${results.map((result) => html`<${Check} key=${result.name} result=${result} />`)}
  </section>`;
}

/** What an action did. It takes the focus if the button that was pressed has gone with its hunk or file. */
export function Outcome({ onRedo, off, onDismiss, children }) {
  const box = useRef();
  useLayoutEffect(() => void (onRedo && box.current.focus({ preventScroll: true })), []);
  return html`<div class="row review-outcome">
    <div class="grow" role="status" tabindex="0" ref=${box}>${children}</div>
    ${onRedo && html`<${Button} off=${off} guard="redo" onClick=${onRedo}>Put back<//>`}
    <${Button} kind="small" aria-label="Dismiss" onClick=${onDismiss}>×<//>
  </div>`;
}

/** The `outcome` is in a bar below the page, since its button may be far down a long list. */
export function ReviewPage({ store, info, comments, root, outcome, children }) {
  return html`<div class="scroll"><div class="page review stack">${children}</div></div>
    <div class="review-bar stack">${outcome}${store.connection.may("session/send") && html`<${CommentsBar} store=${store} info=${info} comments=${comments} root=${root} />`}</div>`;
}
