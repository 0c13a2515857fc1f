// The Changes tab: the files that the session and each turn changed, to comment on or take back, with undo and redo.
import { Comments } from "../comments.js";
import { noticesFor } from "../notices.js";
import { lastRestoration } from "../rewinding.js";
import { html, useMemo, useState } from "../vendor/htm-preact.mjs";
import { plural, workingFolder } from "../labels.js";
import { Diff } from "./diff.js";
import { ChangedFiles, useChanges } from "./files.js";
import { Confirm } from "./guards.js";
import { useRequest } from "./hooks.js";
import { Badge, Button, Collapsible, ErrorMessage, markInvisible } from "./parts.js";
import { useRestore } from "./restore.js";
import { Checks, Outcome, ReviewPage, useChecks, whyBlocked } from "./review.js";
import { RestoreReport } from "./rows.js";
import { ShipLinks } from "./ship.js";

const CHANGING = ["tool_result", "checkpoint", "undone", "redone", "rewound", "turn_ended", "worktree_changed", "user_command"];

export const lastChange = (feed) => feed.events.findLast(({ type }) => CHANGING.includes(type))?.seq;

function TurnFiles({ params, version, takeBack, ...rest }) {
  const list = useChanges(rest.connection, params, version);
  if (!list.files) return list.error ? html`<${ErrorMessage} text=${list.error} />` : html`<p class="note">Loading…</p>`;
  return html`<${ChangedFiles} ...${rest} params=${params} list=${list} takeBack=${takeBack} /><${ErrorMessage} text=${list.error} />`;
}

function Uncommitted({ connection, session_id, version }) {
  const { diff, left_out, error } = useRequest(connection, "session/uncommitted", { session_id }, version);
  if (!left_out) return error ? html`<${ErrorMessage} text=${error} />` : "Loading…";
  const missing = Object.entries(left_out).map(([path, why]) => html`<p class="note">Not shown, since ${why}: ${markInvisible(path)}</p>`);
  return html`${diff ? html`<${Diff} text=${diff} />` : !missing.length && html`<p class="quiet">Nothing is uncommitted.</p>`}${missing}`;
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
  const list = useChanges(connection, { session_id }, source.version);
  const checks = useChecks(connection, feed, info, list.version);
  const comments = useMemo(() => new Comments(connection, session_id), []);
  // The last undo or redo made here, as its `event` and `notice`.
  const [report, setReport] = useState(null);
  const [asking, setAsking] = useState(false);
  const onDone = (event) => setReport({ event, notice: event ? noticesFor(event)[0] : { text: "There is nothing to take back.", tone: "info" } });
  const restore = useRestore({ connection, feed, info, onDone, onStale: list.refresh });
  const { files, turns, error, outdated } = list;
  if (!files) return html`<div class="page">${error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}</div>`;

  const why = whyBlocked(connection, info);
  const off = restore.off || outdated;
  const run = (method, params) => (setReport(null), setAsking(false), restore.run(method, params));
  const mayUndo = connection.may("session/undo");
  const takeBack = (turn_id) => mayUndo && (({ path, version }, hunk) => run("session/undo", { turn_id, path, hunk, file_version: version }));
  const shared = { connection, comments, off, why };

  const inEditor = (turn_id) =>
    connection.editor &&
    connection.may("session/versions") &&
    html`<${Button} onClick=${() => connection.editor.showChanges(session_id, turn_id)}>Open diff<//>`;
  const nameOf = ({ turn_id }) => promptOf(feed.events, turn_id) || `Change ${turns.findIndex((each) => each.turn_id === turn_id) + 1}`;

  function turn(each) {
    const { turn_id, undone } = each;
    const summary = html`<span class="grow clip">${nameOf(each)}</span>
      ${undone && html`<${Badge} tone="warn">undone<//>`}<${Badge}>${plural(each.files, "file")}<//>`;
    return html`<div class="call" key=${turn_id}>
      <${Collapsible} summary=${summary}>
        ${inEditor(turn_id)}
        <${TurnFiles} ...${shared} params=${{ session_id, turn_id }} version="${source.version} ${list.version}" takeBack=${!undone && takeBack(turn_id)} />
      <//>
    </div>`;
  }

  const standing = lastRestoration(feed.events);
  const undoneHere = report?.event?.type === "undone" && report.event.seq === standing?.seq && report.event;
  const next = turns.findLast(({ undone }) => !undone);
  // However late a second tap comes, it must not take back a second turn unasked.
  const undo = () => (undoneHere && !undoneHere.partial && next ? setAsking(true) : run("session/undo"));
  const mayRedo = turns.some(({ undone }) => undone) || standing || feed.hasOlder;
  const outcome = html`${!restore.asking && restore.view}
    ${report &&
    html`<${Outcome} key=${report.event?.seq} off=${off} onRedo=${report.event?.partial && (undoneHere || source.version < report.event.seq) && (() => run("session/redo"))}
      onDismiss=${() => setReport(null)}><${RestoreReport} notice=${report.notice} folder=${workingFolder(info)} /><//>`}`;

  return html`<${ReviewPage} store=${store} info=${info} comments=${comments} root=${list.root} outcome=${outcome}>
    ${mayUndo &&
    html`<div class="row wrap">
      <${Button} off=${off} why=${why} guard=${source.version} onClick=${undo}>Undo last turn<//>
      <${Button} off=${off || !mayRedo} why=${why} guard=${source.version} onClick=${() => run("session/redo")}>Redo<//>
      <${Button} onClick=${() => store.go("rewind", session_id)}>Rewind…<//>
      <${ShipLinks} connection=${connection} info=${info} first="commit" />
    </div>`}
    ${asking && next &&
    html`<${Confirm} label="Undo this turn too" off=${restore.off} onKeep=${() => setAsking(false)} onConfirm=${() => run("session/undo", { turn_id: next.turn_id })}>
      <p class="notice warn">You have just undone a turn. The one before it changed ${plural(next.files, "file")}: “${nameOf(next).slice(0, 200)}”</p>
    <//>`}
    ${restore.asking && restore.view}
    <${ErrorMessage} text=${error} />
    <${Checks} checks=${checks} />
    ${turns.length
      ? html`<div class="row spread"><h2>All together</h2>${files.length > 0 && inEditor()}</div>
          <${ChangedFiles} ...${shared} params=${{ session_id }} list=${list} takeBack=${takeBack()} />
          ${!files.length && html`<p class="quiet">The files are as they were at the start.</p>`}
          <h2>By turn</h2>
          ${turns.map(turn)}`
      : html`<p class="empty">This session has changed no files.</p>`}
    ${connection.may("session/uncommitted") &&
    html`<div class="call"><${Collapsible} summary="All uncommitted work, yours too"><${Uncommitted} ...${source} /><//></div>`}
  <//>`;
}
