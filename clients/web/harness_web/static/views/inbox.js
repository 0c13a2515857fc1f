// The inbox: all sessions' pending approvals. New ones join at the end, so that none moves under a finger.
import { html } from "../vendor/htm-preact.mjs";
import { plural, approvalTitle } from "../labels.js";
import { Cards } from "./cards.js";
import { Heading } from "./parts.js";

function Empty({ store }) {
  if (!store.loaded) return html`<p class="empty">Loading…</p>`;
  const running = store.recentSessions.filter(({ status }) => status === "running").length;
  return html`<div class="empty">
    <h2>${store.connection.online ? "Nothing is waiting for you" : "Nothing was waiting when last connected"}</h2>
    <a class="button" href="#sessions">${running ? `${plural(running, "session")} running` : "See the sessions"}</a>
  </div>`;
}

export function Inbox({ store, linkedId }) {
  const approvals = [...store.approvals.values()];
  const known = store.approvals.has(linkedId) || store.answered.some((each) => each.approval_id === linkedId);
  return html`<div class="scroll">
    <div class="page stack">
      <${Heading}>Inbox<//>
      ${linkedId && store.loaded && !known && html`<p class="notice">That approval is no longer waiting.</p>`}
      <${Cards} key="cards" store=${store} approvals=${approvals} linkedId=${linkedId} />
      ${approvals.length === 0 && html`<${Empty} store=${store} />`}
      ${store.answered.length > 0 &&
      html`<section key="answered" class="stack" aria-label="Just answered">
        <h2 class="quiet">Just answered</h2>
        <ul class="list card">
          ${store.answered.map(
            (each) => html`<li key=${each.approval_id}>
              <a href="#session=${each.session_id}">
                <span>${each.outcome}</span>
                <span class="quiet">${approvalTitle(each)} · ${each.task}</span>
              </a>
            </li>`,
          )}
        </ul>
      </section>`}
    </div>
  </div>`;
}
