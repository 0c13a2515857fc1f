// The inbox: all sessions' pending approvals. New ones join at the end, so that none moves under a finger.
import { linkTo } from "../routes.js";
import { ANSWERS_LISTED } from "../store.js";
import { html } from "../vendor/htm-preact.mjs";
import { plural, approvalTitle, relativeTime } from "../labels.js";
import { Cards } from "./cards.js";
import { LinkedApproval } from "./linked.js";
import { MachineBadge } from "./machine.js";
import { Heading, markSentence } from "./parts.js";
import { describeTask } from "./task.js";

function Empty({ stores }) {
  if (!stores.some(({ loaded }) => loaded)) return html`<p class="empty">Loading…</p>`;
  const running = stores.flatMap((store) => store.recentSessions).filter(({ status }) => status === "running").length;
  return html`<div class="empty">
    <h2>${stores.every(({ connection }) => connection.online) ? "Nothing is waiting for you" : "Nothing was waiting when last connected"}</h2>
    <a class="button" href="#sessions">${running ? `${plural(running, "session")} running` : "See the sessions"}</a>
  </div>`;
}

/** Shows the approvals of all `stores`. With a `linkedId`, it shows only that one of `store`'s. */
export function Inbox({ store, stores = [store], linkedId }) {
  if (linkedId) return html`<${LinkedApproval} key=${linkTo(store.connection, "approval", linkedId)} store=${store} stores=${stores} id=${linkedId} />`;
  const entries = stores.flatMap((store) => [...store.approvals.values()].map((approval) => ({ store, approval })));
  entries.sort((a, b) => a.approval.time.localeCompare(b.approval.time));
  const answered = stores
    .flatMap((store) => [...store.settled.values()].filter(({ resolution }) => resolution).map((each) => ({ ...each, store })))
    .sort((a, b) => b.resolution.time.localeCompare(a.resolution.time))
    .slice(0, ANSWERS_LISTED);
  return html`<div class="scroll">
    <div class="page stack">
      <${Heading}>Inbox<//>
      <${Cards} key="cards" store=${store} entries=${entries} />
      ${entries.length === 0 && html`<${Empty} stores=${stores} />`}
      ${answered.length > 0 &&
      html`<section key="answered" class="stack" aria-label="Just answered">
        <h2 class="quiet">Just answered</h2>
        <ul class="list card">
          ${answered.map(
            (each) => html`<li key=${linkTo(each.store.connection, "approval", each.approval_id)}>
              <a href=${linkTo(each.store.connection, "session", each.session_id)}>
                <span class="row spread"><span>${markSentence(each.outcome)}</span><${MachineBadge} connection=${each.store.connection} /></span>
                <span class="quiet">${relativeTime(each.resolution.time)} · ${approvalTitle(each)} · ${markSentence(describeTask(each.store, each.session_id))}</span>
              </a>
            </li>`,
          )}
        </ul>
      </section>`}
    </div>
  </div>`;
}
