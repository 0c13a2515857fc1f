// Where a link to an approval leads. It shows that approval alone, so that no other can be taken for it.
import { plural } from "../labels.js";
import { linkTo } from "../routes.js";
import { html } from "../vendor/htm-preact.mjs";
import { Approval } from "./approval.js";
import { useLoad } from "./hooks.js";
import { Heading } from "./parts.js";

export function LinkedApproval({ store, stores, id }) {
  const { connection } = store;
  const pending = store.approvals.get(id);
  const approval = pending ?? store.settled.get(id);
  const { error } = useLoad(connection, () => store.fetchSettled(id), id, store.loaded && !approval);
  const others = stores.reduce((sum, { approvals }) => sum + approvals.size, pending ? -1 : 0);
  return html`<div class="scroll">
    <div class="page stack">
      <${Heading}>Approval<//>
      ${approval && html`<${Approval} store=${store} approval=${approval} withTask linked />`}
      ${!approval && (error ? html`<p class="notice warn" role="alert">${error}</p>` : html`<p class="empty">Loading…</p>`)}
      <div class="row wrap">
        ${approval && html`<a class="button" href=${linkTo(connection, "session", approval.session_id)}>Open the session</a>`}
        <a class="button" href="#inbox">${others ? `${plural(others, "other approval")} waiting` : "Go to the inbox"}</a>
      </div>
    </div>
  </div>`;
}
