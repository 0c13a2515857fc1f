// The Worktree tab: the changes in a session's worktree, to comment on, take back, accept, discard or restore.
import { advised } from "../advice.js";
import { Comments } from "../comments.js";
import { html, useMemo, useState } from "../vendor/htm-preact.mjs";
import { plural, relativeTime } from "../labels.js";
import { lastChange } from "./changes.js";
import { ChangedFiles, fetchChanges, useChanges } from "./files.js";
import { Confirm } from "./guards.js";
import { useAction } from "./hooks.js";
import { Button, Collapsible, ErrorMessage, FileList, markInvisible } from "./parts.js";
import { Checks, Outcome, ReviewPage, useChecks, whyBlocked } from "./review.js";
import { ShipLinks } from "./ship.js";

function Reverted({ reverted, off, why, onRedo }) {
  const row = ({ revert_id, path, hunk }) =>
    html`<div class="row reverted" key=${revert_id}>
      <span class="grow"><code class="exact">${markInvisible(path)}</code> <span class="quiet">${hunk ?? "The whole file"}</span></span>
      <${Button} kind="small" off=${off} why=${why} guard=${revert_id} aria-label="Put back ${path} ${hunk ?? ""}" onClick=${() => onRedo(revert_id)}>Put back<//>
    </div>`;
  return html`<div class="call"><${Collapsible} summary="Taken back (${reverted.length})">${reverted.map(row)}<//></div>`;
}

export function Worktree({ store, feed, info }) {
  const { connection } = store;
  const { session_id, worktree } = info;
  const params = { session_id, worktree: true };
  const list = useChanges(connection, params, lastChange(feed));
  const checks = useChecks(connection, feed, info, list.version);
  const comments = useMemo(() => new Comments(connection, session_id), []);
  // The last action's `verb`, `seq` and `message`.
  const [report, setReport] = useState(null);
  // The list of changes that Discard is asking about.
  const [discarding, setDiscarding] = useState(null);
  const action = useAction();
  const { files, conflicts, version, restorable_until, reverted, error, outdated } = list;
  if (!files) return html`<div class="page">${error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}</div>`;

  const why = whyBlocked(connection, info);
  const blocked = action.busy || Boolean(why);
  const off = blocked || outdated || !version || Boolean(discarding);
  const call = (verb, more) =>
    action.run(async () => {
      setReport(null);
      setDiscarding(null);
      try {
        const outcome = await connection.call(`worktree/${verb}`, { session_id, ...more });
        setReport({ verb, seq: outcome.seq, message: advised({ ...outcome, kind: verb === "discard" ? "discarded" : "conflicted" }) });
      } finally {
        list.refresh();
      }
    });
  // A file may have been saved in the worktree since the list on screen was fetched.
  const askToDiscard = () =>
    action.run(async () => {
      setDiscarding(await fetchChanges(connection, params));
      setReport(null);
      list.refresh();
    });
  const takeBack = (file, hunk) => call("revert", { path: file.path, hunk, file_version: file.version });
  const redo = (revert_id) => call("redo", { revert_id });
  const conflicting = Object.entries(conflicts);
  const may = connection.may("worktree/accept");

  // The buttons stay where they are during the question, so that none comes to be under its Keep.
  const controls = html`<div class="row wrap">
      <${Button} kind="primary" off=${off || !files.length || conflicting.length > 0} guard=${version}
        why=${why || (conflicting.length > 0 && "Settle the conflicts first.")} onClick=${() => call("accept", { version })}>Accept<//>
      <${Button} off=${off} why=${why} guard="update" onClick=${() => call("update")}>Update<//>
      <${Button} off=${off} why=${why} onClick=${askToDiscard}>Discard<//>
      <${ShipLinks} connection=${connection} info=${info} first="branch" />
      ${restorable_until && html`<${Button} off=${blocked} why=${why} guard=${restorable_until} onClick=${() => call("restore")}>Restore<//>`}
    </div>
    ${discarding &&
    html`<${Confirm} label=${discarding.total ? `Discard ${plural(discarding.total, "change")}` : "Discard it"} off=${blocked}
      onKeep=${() => setDiscarding(null)} onConfirm=${() => call("discard", { version: discarding.version })}>
      <div class="notice warn output" tabindex="0">
        ${"The worktree will be removed, with any changes listed here. You can restore it for 7 days."}
        <${FileList} paths=${discarding.files.map(({ path }) => path)} />
      </div>
    <//>`}`;
  const isLatest = report?.verb === "revert" && !(lastChange(feed) > report.seq);
  const outcome = html`<${ErrorMessage} text=${action.error} />
    ${report &&
    html`<${Outcome} key=${report.seq} off=${off || !reverted.length} onRedo=${isLatest && (() => redo(reverted[0].revert_id))} onDismiss=${() => setReport(null)}>
      <p class="notice">${markInvisible(report.message)}</p>
    <//>`}`;

  return html`<${ReviewPage} store=${store} info=${info} comments=${comments} root=${list.root} outcome=${outcome}>
    <p class="quiet">${version ? `The session works in ${worktree}` : "The next message makes a fresh worktree."}</p>
    ${may && controls}
    ${restorable_until && html`<p class="quiet">A discarded worktree is kept. It expires ${relativeTime(restorable_until)}.</p>`}
    <${ErrorMessage} text=${error} />
    ${conflicting.length > 0 &&
    html`<div class="notice warn">
      These conflict. Update brings the project's changes into the worktree, to be resolved there.
      <ul>${conflicting.map(([name, reason]) => html`<li><code>${markInvisible(name)}</code>: ${reason}</li>`)}</ul>
    </div>`}
    ${files.length > 0 && html`<${Checks} checks=${checks} />`}
    ${may && reverted.length > 0 && html`<${Reverted} reverted=${reverted} off=${off} why=${why} onRedo=${redo} />`}
    <${ChangedFiles} connection=${connection} params=${params} list=${list} comments=${comments} takeBack=${may && takeBack} off=${off} why=${why} />
    ${!files.length && html`<p class="quiet">There is nothing to accept.</p>`}
  <//>`;
}
