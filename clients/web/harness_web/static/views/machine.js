// Small views for a browser with several machines: whose something is, which one to use, and which are missing.
import { linkTo } from "../routes.js";
import { html, useErrorBoundary } from "../vendor/htm-preact.mjs";
import { MALFORMED } from "../shapes.js";
import { Button } from "./parts.js";

export function MachineBadge({ connection: { label } }) {
  return label ? html`<span class="badge machine" title=${label}>${label}</span>` : null;
}

/** Gives a label for why a machine's entries may be missing or stale, or nothing if all is well. */
export function machineTrouble({ connection, loaded, failure }) {
  if (!connection.signedIn) return connection.machine || connection.problem ? "Access revoked" : "";
  if (connection.status === "offline") return connection.fault ? "Cannot be used" : "Not answering";
  if (failure) return "Cannot be used";
  return loaded ? "" : "Connecting…";
}

/** Shows the same screen for another of the `stores`' machines. */
export function MachinePicker({ stores, store }) {
  const { connection, route } = store;
  if (!connection.label) return null;
  function pick({ target }) {
    location.replace(linkTo(stores[target.selectedIndex].connection, route.screen, route.id));
  }
  return html`<label class="machine-picker">
    Machine
    <select onChange=${pick}>
      ${stores.map((each) => html`<option selected=${each === store}>${each.connection.name}</option>`)}
    </select>
  </label>`;
}

/** Keeps a failure to draw one machine's data from taking the rest of the page with it. */
export function Contained({ connection, children }) {
  const [error, retry] = useErrorBoundary((error) => console.error(error));
  if (!error) return children;
  return html`<div class="notice bad row" role="alert">
    <p class="grow">${connection.label && `${connection.label}: `}${MALFORMED}</p>
    <${Button} onClick=${retry}>Retry<//>
  </div>`;
}
