// The Changes tab: what each turn changed, with undo and redo.
import { formatUndo } from "../notices.js";
import { html, useState } from "../vendor/htm-preact.mjs";
import { plural } from "../labels.js";
import { Diff } from "./diff.js";
import { useSettled } from "./guards.js";
import { useAction, useRequest } from "./hooks.js";
import { Badge, Button, Collapsible, ErrorMessage } from "./parts.js";

const CHANGING = ["tool_result", "checkpoint", "undone", "redone", "turn_ended", "worktree_changed", "user_command"];

export const lastChange = (feed) => feed.events.findLast(({ type }) => CHANGING.includes(type))?.seq;

function TurnDiff({ connection, version, ...params }) {
  const { diff, error } = useRequest(connection, "session/diff", params, version);
  return diff ? html`<${Diff} text=${diff} />` : html`<${ErrorMessage} text=${error} />`;
}

/** Finds the text of a turn's first message, if that part of the log is loaded. */
function promptOf(events, turn_id) {
  const delivery = events.find((each) => each.type === "message_delivered" && each.turn_id === turn_id);
  return events.find((each) => each.type === "user_message" && each.message_id === delivery?.message_id)?.text;
}

export function Changes({ store: { connection }, feed, info: { session_id, status } }) {
  const source = { connection, session_id, version: lastChange(feed) };
  const { diff, turns, error, outdated } = useRequest(connection, "session/diff", { session_id }, source.version);
  const action = useAction();
  // A second tap, or a turn that has just ended, must not make Undo mean another turn than the one on screen.
  const settled = useSettled(source.version, outdated, action.busy, connection.online);
  const [report, setReport] = useState("");
  if (!turns) return html`<div class="page">${error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}</div>`;
  if (!turns.length) return html`<p class="empty">This session has changed no files.</p>`;

  function control(method, label, heading, possible) {
    const off = !possible || outdated || !settled || action.busy || !connection.online || status === "running";
    const work = async () => setReport(formatUndo(heading, await connection.call(method, { session_id })));
    return html`<${Button} off=${off} onClick=${() => action.run(work)}>${label}<//>`;
  }

  const inEditor = (turn_id) =>
    connection.editor &&
    connection.may("session/versions") &&
    html`<${Button} onClick=${() => connection.editor.showChanges(session_id, turn_id)}>Open diff<//>`;

  function turn({ turn_id, files, undone }, index) {
    const summary = html`<span class="grow clip">${promptOf(feed.events, turn_id) || `Change ${index + 1}`}</span>
      ${undone && html`<${Badge} tone="warn">undone<//>`}<${Badge}>${plural(files, "file")}<//>`;
    return html`<div class="call" key=${turn_id}>
      <${Collapsible} summary=${summary}>${inEditor(turn_id)}<${TurnDiff} ...${source} turn_id=${turn_id} /><//>
    </div>`;
  }

  return html`<div class="scroll">
    <div class="page stack">
      ${connection.may("session/undo") &&
      html`<div class="row">
        ${control("session/undo", "Undo last turn", "Undone:", turns.some(({ undone }) => !undone))}
        ${control("session/redo", "Redo", "Redone:", turns.some(({ undone }) => undone))}
      </div>`}
      <${ErrorMessage} text=${action.error} />
      ${report && html`<p class="notice" role="status">${report}</p>`}
      <h2>By turn</h2>
      ${turns.map(turn)}
      <div class="row spread"><h2>All together</h2>${diff && inEditor()}</div>
      ${diff ? html`<${Diff} text=${diff} />` : html`<p class="quiet">The files are as they were at the start.</p>`}
    </div>
  </div>`;
}
