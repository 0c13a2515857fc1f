// Says whose call an approval is: the session's task, and for a subagent its parent's too.
import { titleOf } from "../labels.js";
import { linkTo } from "../routes.js";
import { html } from "../vendor/htm-preact.mjs";
import { MachineBadge } from "./machine.js";
import { Prose } from "./parts.js";

/** Siblings can have the same task, so a subagent goes by its id, as in its parent's transcript and the terminal. */
export const subagentName = (session_id) => `subagent ${session_id.slice(0, 8)}`;

export function describeTask(store, session_id) {
  const info = store.sessions.get(session_id);
  if (!info?.parent_id) return titleOf(info);
  return `${titleOf(info)} (${subagentName(session_id)} of “${titleOf(store.sessions.get(info.parent_id))}”)`;
}

export function TaskLink({ store, session_id }) {
  const { connection } = store;
  const info = store.sessions.get(session_id);
  return html`<a class="task" href=${linkTo(connection, "session", session_id)}>
    <${Prose} text=${titleOf(info)} />
    ${info?.parent_id &&
    html`<span class="quiet">Asked by ${subagentName(session_id)}, for <${Prose} text=${titleOf(store.sessions.get(info.parent_id))} /></span>`}
    <span class="row"><${MachineBadge} connection=${connection} /><span class="path grow">${info?.folder}</span></span>
  </a>`;
}
