// The Worktree tab: the changes in a session's worktree, to accept, discard or restore.
import { advised } from "../advice.js";
import { html, useState } from "../vendor/htm-preact.mjs";
import { plural, relativeTime } from "../labels.js";
import { lastChange } from "./changes.js";
import { Diff } from "./diff.js";
import { Confirm, useSettled } from "./guards.js";
import { useAction, useRequest } from "./hooks.js";
import { Button, ErrorMessage, FileList } from "./parts.js";

// The last line of a diff that the daemon truncated.
const CUT = /\n\[(The diff is cut here\..*)\]\n$/;

export function Worktree({ store: { connection }, feed, info: { session_id, status, worktree } }) {
  const [tries, setTries] = useState(0);
  const [report, setReport] = useState("");
  // What is being confirmed: a `verb`, with the `paths` and `version` that the question shows.
  const [asking, setAsking] = useState(null);
  const action = useAction();
  const fetched = useRequest(connection, "worktree/diff", { session_id }, `${lastChange(feed)} ${tries}`);
  const { diff, paths, conflicts, version, restorable_until, error } = fetched;
  const settled = useSettled(version, tries, Boolean(asking));
  if (!paths) return html`<div class="page">${error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}</div>`;

  const blocked = action.busy || !connection.online || status === "running";
  const off = blocked || !settled || !version;
  const call = (verb, more) => () =>
    action.run(async () => {
      setReport("");
      setAsking(null);
      try {
        const outcome = await connection.call(`worktree/${verb}`, { session_id, ...more });
        setReport(advised({ ...outcome, kind: verb === "discard" ? "discarded" : "conflicted" }));
      } finally {
        setTries(tries + 1);
      }
    });
  // A file may have been saved in the worktree since the diff on screen was fetched.
  const askToDiscard = () =>
    action.run(async () => {
      setAsking({ verb: "discard", ...(await connection.call("worktree/diff", { session_id })) });
      setReport("");
      setTries(tries + 1);
    });
  const conflicting = Object.entries(conflicts);
  const cut = CUT.exec(diff)?.[1];
  const accept = cut ? () => setAsking({ verb: "accept", paths, version }) : call("accept", { version });

  function question() {
    const discard = asking.paths.length ? `Discard ${plural(asking.paths.length, "change")}` : "Discard it";
    const [label, note] =
      asking.verb === "accept"
        ? [`Accept all ${plural(asking.paths.length, "file")}`, `${cut} Read the rest in ${worktree}.`]
        : [discard, "The worktree will be removed, with any changes listed here. You can restore it for 7 days."];
    return html`<${Confirm} label=${label} off=${blocked} onKeep=${() => setAsking(null)}
      onConfirm=${call(asking.verb, { version: asking.version })}>
      <div class="notice warn">${note}<${FileList} paths=${asking.paths} /></div>
    <//>`;
  }
  const controls = html`<div class="row wrap">
    <${Button} kind="primary" off=${off || !paths.length || conflicting.length > 0} onClick=${accept}>Accept<//>
    <${Button} off=${off} onClick=${call("update")}>Update<//>
    <${Button} off=${off} onClick=${askToDiscard}>Discard<//>
    ${restorable_until && html`<${Button} off=${blocked || !settled} onClick=${call("restore")}>Restore<//>`}
  </div>`;

  return html`<div class="scroll">
    <div class="page stack">
      <p class="quiet">${version ? `The session works in ${worktree}` : "The next message makes a fresh worktree."}</p>
      ${connection.may("worktree/accept") && (asking ? question() : controls)}
      ${restorable_until && html`<p class="quiet">A discarded worktree is kept. It expires ${relativeTime(restorable_until)}.</p>`}
      <${ErrorMessage} text=${action.error} />
      ${report && html`<p class="notice" role="status">${report}</p>`}
      ${conflicting.length > 0 &&
      html`<div class="notice warn">
        These conflict. Update brings the project's changes into the worktree, to be resolved there.
        <ul>${conflicting.map(([name, reason]) => html`<li><code>${name}</code>: ${reason}</li>`)}</ul>
      </div>`}
      ${paths.length ? html`<${Diff} text=${diff} />` : html`<p class="quiet">There is nothing to accept.</p>`}
    </div>
  </div>`;
}
