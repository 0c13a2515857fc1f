// The inbox: all sessions' pending approvals. New ones join at the end, so that none moves under a finger.
import { linkTo } from "../routes.js";
import { html } from "../vendor/htm-preact.mjs";
import { plural, approvalTitle } from "../labels.js";
import { Cards } from "./cards.js";
import { MachineBadge } from "./machine.js";
import { Heading } from "./parts.js";

function Empty({ stores }) {
  if (!stores.some(({ loaded }) => loaded)) return html`<p class="empty">Loading…</p>`;
  const running = stores.flatMap((store) => store.recentSessions).filter(({ status }) => status === "running").length;
  return html`<div class="empty">
    <h2>${stores.every(({ connection }) => connection.online) ? "Nothing is waiting for you" : "Nothing was waiting when last connected"}</h2>
    <a class="button" href="#sessions">${running ? `${plural(running, "session")} running` : "See the sessions"}</a>
  </div>`;
}

/** Shows the approvals of all `stores`. `linkedId` is one of `store`'s. */
export function Inbox({ store, stores = [store], linkedId }) {
  const entries = stores.flatMap((store) => [...store.approvals.values()].map((approval) => ({ store, approval })));
  entries.sort((a, b) => a.approval.time.localeCompare(b.approval.time));
  const answered = stores.flatMap(({ connection, answered }) => answered.map((each) => ({ ...each, connection })));
  const known = store.approvals.has(linkedId) || store.answered.some((each) => each.approval_id === linkedId);
  return html`<div class="scroll">
    <div class="page stack">
      <${Heading}>Inbox<//>
      ${linkedId && store.loaded && !known && html`<p class="notice">That approval is no longer waiting.</p>`}
      <${Cards} key="cards" store=${store} entries=${entries} linkedId=${linkedId} />
      ${entries.length === 0 && html`<${Empty} stores=${stores} />`}
      ${answered.length > 0 &&
      html`<section key="answered" class="stack" aria-label="Just answered">
        <h2 class="quiet">Just answered</h2>
        <ul class="list card">
          ${answered.map(
            (each) => html`<li key=${linkTo(each.connection, "approval", each.approval_id)}>
              <a href=${linkTo(each.connection, "session", each.session_id)}>
                <span class="row spread">${each.outcome}<${MachineBadge} connection=${each.connection} /></span>
                <span class="quiet">${approvalTitle(each)} · ${each.task}</span>
              </a>
            </li>`,
          )}
        </ul>
      </section>`}
    </div>
  </div>`;
}
