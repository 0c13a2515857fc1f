// The buttons that fork, compact and delete a session.
import { openFork } from "../commands/sessions.js";
import { plural, titleOf } from "../labels.js";
import { linkTo } from "../routes.js";
import { newKey } from "../storage.js";
import { html, useMemo, useState } from "../vendor/htm-preact.mjs";
import { Confirm } from "./guards.js";
import { useAction, useRequest } from "./hooks.js";
import { isRunning } from "./jobs.js";
import { Button, ErrorMessage, markSentence } from "./parts.js";

/** Opens a copy of the session as it was before a message's turn, with the message in the box to be changed. */
export function ForkFromMessage({ store, message, events, turn_id }) {
  const action = useAction();
  const key = useMemo(newKey, []);
  async function fork() {
    // A queued message is logged in the middle of the turn before its own, which the copy must have whole.
    const waited = events.findLast(({ type, seq }) => type === "turn_ended" && seq > message.seq && seq < events.find((each) => each.turn_id === turn_id).seq);
    const seq = waited?.seq ?? message.seq - 1;
    const { session_id } = await store.connection.call("session/fork", { session_id: message.session_id, seq, key });
    store.returnMessage(session_id, message.text);
    openFork(store, session_id);
  }
  return html`<${Button} kind="link" off=${action.busy} onClick=${() => action.run(fork)}
      title="Continue in a copy, from just before this">Fork<//>
    <${ErrorMessage} text=${action.error} />`;
}

function Delete({ store, feed, info, onKeep, onLeave }) {
  const { connection } = store;
  const { session_id } = info;
  const action = useAction();
  // The session, or subagent, whose worktree is in the way.
  const [unaccepted, setUnaccepted] = useState(null);
  const { sessions: subagents = [], outdated } = useRequest(connection, "session/list", { parent_id: session_id, limit: 1000 }, session_id);
  async function remove() {
    try {
      await connection.call("session/delete", { session_id });
      store.draftOf(session_id).take();
    } catch (error) {
      if (error.data?.kind !== "unaccepted") throw error;
      setUnaccepted(error.data.session_id ?? session_id);
    }
  }
  if (unaccepted) {
    return html`<p class="notice warn" role="alert">
      ${`Nothing was deleted: ${unaccepted === session_id ? "the" : "a subagent's"} worktree has changes. Accept or discard them, then delete. `}
      <a href=${linkTo(connection, "worktree", unaccepted)} onClick=${onLeave}>Review the changes</a>
    </p>`;
  }
  const jobs = feed.jobs?.filter(isRunning).length;
  const lost = ["conversation", "attachments", "undo history", subagents.length && plural(subagents.length, "subagent")];
  const stopped = [info.status !== "idle" && "its turn", jobs && plural(jobs, "job")].filter(Boolean);
  const list = (items) => new Intl.ListFormat("en-GB").format(items.filter(Boolean));
  const sentences = [
    `This deletes “${titleOf(info)}” on every device, with its ${list(lost)}.`,
    stopped.length && `It stops ${list(stopped)}.`,
    info.worktree && "Its worktree goes too, unless a fork shares it.",
    "The project's files stay as they are.",
  ];
  return html`<${Confirm} label="Delete for good" off=${action.busy || outdated || !connection.online} onKeep=${onKeep} onConfirm=${() => action.run(remove)}>
      <p class="notice warn">${markSentence(sentences.filter(Boolean).join(" "))}</p>
    <//>
    <${ErrorMessage} text=${action.error} />`;
}

export function ManageSession({ store, feed, info, onDone }) {
  const { connection } = store;
  const { session_id } = info;
  const action = useAction();
  const [deleting, setDeleting] = useState(false);
  const off = action.busy || !connection.online;
  const key = useMemo(newKey, []);
  const fork = async () => openFork(store, (await connection.call("session/fork", { session_id, key })).session_id);
  async function compact() {
    await connection.call("session/compact", { session_id });
    store.announce("Compacting");
  }
  const choice = (label, meaning, props) =>
    html`<div class="row"><${Button} off=${off} ...${props}>${label}<//><span class="quiet">${meaning}</span></div>`;
  return html`<div class="manage stack" onKeyDown=${({ key }) => key === "Escape" && onDone()}>
    ${deleting
      ? html`<${Delete} store=${store} feed=${feed} info=${info} onKeep=${onDone} onLeave=${onDone} />`
      : html`${choice("Fork", "Continue in a copy", { onClick: () => action.run(fork) })}
          ${choice("Compact", "Summarise the conversation to free up context", { off: off || info.compacting, onClick: () => action.run(compact) })}
          ${choice("Delete…", "Remove this session", { kind: "danger", onClick: () => setDeleting(true) })}
          <${ErrorMessage} text=${action.error} />`}
  </div>`;
}
