// The Changes tab: what each turn changed, with undo for a turn or a file, and redo.
import { noticesFor } from "../notices.js";
import { lastRestoration } from "../rewinding.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { plural, relativePath, workingFolder } from "../labels.js";
import { Diff } from "./diff.js";
import { useRequest } from "./hooks.js";
import { Badge, Button, Collapsible, ErrorMessage, markInvisible } from "./parts.js";
import { useRestore } from "./restore.js";
import { RestoreReport } from "./rows.js";

const CHANGING = ["tool_result", "checkpoint", "undone", "redone", "rewound", "turn_ended", "worktree_changed", "user_command"];

export const lastChange = (feed) => feed.events.findLast(({ type }) => CHANGING.includes(type))?.seq;

function TurnDiff({ connection, version, drawFile, ...params }) {
  const { diff, paths, error } = useRequest(connection, "session/diff", params, version);
  return html`${drawFile && paths?.map(drawFile)} ${diff && html`<${Diff} text=${diff} />`}<${ErrorMessage} text=${error} />`;
}

function Uncommitted({ connection, session_id, version }) {
  const { diff, left_out, error } = useRequest(connection, "session/uncommitted", { session_id }, version);
  if (!left_out) return error ? html`<${ErrorMessage} text=${error} />` : "Loading…";
  const missing = Object.entries(left_out).map(([path, why]) => html`<p class="note">Not shown, since ${why}: ${markInvisible(path)}</p>`);
  return html`${diff ? html`<${Diff} text=${diff} />` : !missing.length && html`<p class="quiet">Nothing is uncommitted.</p>`}${missing}`;
}

/** What an undo or redo did. It scrolls into view, since a file's Undo may be far down the page. */
function Report(props) {
  const box = useRef();
  useLayoutEffect(() => void box.current.scrollIntoView({ block: "nearest" }), []);
  return html`<div role="status" ref=${box}><${RestoreReport} ...${props} /></div>`;
}

/** Finds the text of a turn's first message, if that part of the log is loaded. */
function promptOf(events, turn_id) {
  const delivery = events.find((each) => each.type === "message_delivered" && each.turn_id === turn_id);
  return events.find((each) => each.type === "user_message" && each.message_id === delivery?.message_id)?.text;
}

export function Changes({ store, feed, info }) {
  const { connection } = store;
  const { session_id } = info;
  const source = { connection, session_id, version: lastChange(feed) };
  const { diff, paths, turns, error, outdated } = useRequest(connection, "session/diff", { session_id }, source.version);
  const [report, setReport] = useState(null);
  const onDone = (event) => setReport(event ? noticesFor(event)[0] : { text: "There is nothing to take back.", tone: "info" });
  const restore = useRestore({ connection, feed, info, onDone, shown: [source.version, outdated] });
  if (!turns) return html`<div class="page">${error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}</div>`;

  const off = restore.off || outdated;
  const run = (method, params) => () => (setReport(null), restore.run(method, params));
  const mayUndo = connection.may("session/undo");
  const undoFile = (turn_id, undone) => (path) => {
    // An undone turn may have left a file, which can still be taken back by its name.
    if (undone && !paths.includes(path)) return null;
    const name = relativePath(path, workingFolder(info));
    return html`<div class="row changed-file" key=${path}>
      <code class="grow">${markInvisible(name)}</code>
      <${Button} off=${off} aria-label="Undo ${name}" onClick=${run("session/undo", { turn_id, path })}>Undo<//>
    </div>`;
  };

  const inEditor = (turn_id) =>
    connection.editor &&
    connection.may("session/versions") &&
    html`<${Button} onClick=${() => connection.editor.showChanges(session_id, turn_id)}>Open diff<//>`;

  function turn({ turn_id, files, undone }, index) {
    const summary = html`<span class="grow clip">${promptOf(feed.events, turn_id) || `Change ${index + 1}`}</span>
      ${undone && html`<${Badge} tone="warn">undone<//>`}<${Badge}>${plural(files, "file")}<//>`;
    return html`<div class="call" key=${turn_id}>
      <${Collapsible} summary=${summary}>
        ${inEditor(turn_id)}<${TurnDiff} ...${source} turn_id=${turn_id} drawFile=${mayUndo && undoFile(turn_id, undone)} />
      <//>
    </div>`;
  }

  const mayRedo = turns.some(({ undone }) => undone) || lastRestoration(feed.events) || feed.hasOlder;
  const changes = html`<h2>By turn</h2>
    ${turns.map(turn)}
    <div class="row spread"><h2>All together</h2>${diff && inEditor()}</div>
    ${diff ? html`<${Diff} text=${diff} />` : html`<p class="quiet">The files are as they were at the start.</p>`}`;
  return html`<div class="scroll">
    <div class="page stack">
      ${mayUndo &&
      html`<div class="row wrap">
        <${Button} off=${off} onClick=${run("session/undo")}>Undo last turn<//>
        <${Button} off=${off || !mayRedo} onClick=${run("session/redo")}>Redo<//>
        <${Button} onClick=${() => store.go("rewind", session_id)}>Rewind…<//>
      </div>`}
      ${restore.view} ${report && html`<${Report} notice=${report} folder=${workingFolder(info)} />`}
      ${turns.length ? changes : html`<p class="empty">This session has changed no files.</p>`}
      ${connection.may("session/uncommitted") &&
      html`<div class="call"><${Collapsible} summary="All uncommitted work, yours too"><${Uncommitted} ...${source} /><//></div>`}
    </div>
  </div>`;
}
