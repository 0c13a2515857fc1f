// The changes in a session's worktree, to accept or discard.
import { html, useState } from "../vendor/htm-preact.mjs";
import { count } from "../words.js";
import { lastChange, useDiff } from "./changes.js";
import { Diff } from "./diff.js";
import { useAction } from "./hooks.js";
import { Button, Problem } from "./parts.js";

export function Worktree({ store: { connection }, feed, info: { session_id, status, worktree } }) {
  const [tries, setTries] = useState(0);
  const [report, setReport] = useState("");
  const [doubting, setDoubting] = useState(false);
  const action = useAction();
  const source = { connection, session_id, version: `${lastChange(feed)} ${tries}`, method: "worktree/diff" };
  const { diff, paths, conflicts, version, error } = useDiff(source);
  if (!paths) return html`<div class="page">${error ? html`<${Problem} text=${error} />` : "Loading…"}</div>`;

  const off = action.busy || !connection.online || status === "running" || !version;
  const call = (method, more) => () =>
    action.run(async () => {
      setReport("");
      setDoubting(false);
      try {
        setReport((await connection.call(method, { session_id, ...more })).message);
      } finally {
        setTries(tries + 1);
      }
    });
  const clashes = Object.entries(conflicts);
  const controls = doubting
    ? html`<${Button} onClick=${() => setDoubting(false)}>Keep<//>
        <${Button} kind="danger" off=${off} onClick=${call("worktree/discard")}>
          Lose the changes to ${count(paths.length, "file")}
        <//>`
    : html`<${Button} kind="primary" off=${off || !paths.length || clashes.length > 0}
          onClick=${call("worktree/accept", { version })}>Accept<//>
        <${Button} off=${off} onClick=${call("worktree/update")}>Update<//>
        <${Button} off=${off} onClick=${paths.length ? () => setDoubting(true) : call("worktree/discard")}>Discard<//>`;

  return html`<div class="scroll">
    <div class="page stack">
      <p class="quiet">${version ? `The session works in ${worktree}` : "The next message makes a fresh worktree."}</p>
      ${connection.may("worktree/accept") && html`<div class="row">${controls}</div>`}
      <${Problem} text=${action.error} />
      ${report && html`<p class="notice" role="status">${report}</p>`}
      ${clashes.length > 0 &&
      html`<div class="notice warn">
        These conflict. Update brings the project's changes into the worktree, to be settled there.
        <ul>${clashes.map(([name, reason]) => html`<li><code>${name}</code>: ${reason}</li>`)}</ul>
      </div>`}
      ${paths.length ? html`<${Diff} text=${diff} />` : html`<p class="quiet">There is nothing to accept.</p>`}
    </div>
  </div>`;
}
