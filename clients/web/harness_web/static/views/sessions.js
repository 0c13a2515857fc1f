// The list of sessions: a screen of its own, and a sidebar where there is room.
import { formatCost } from "../figures.js";
import { html } from "../vendor/htm-preact.mjs";
import { basename, relativeTime, titleOf } from "../labels.js";
import { useAction } from "./hooks.js";
import { Button, Heading, ErrorMessage, StateBadge } from "./parts.js";

export function NewSessionLink({ store }) {
  return store.connection.may("session/create") && html`<a class="button primary" href="#new">New session</a>`;
}

export function SessionList({ store }) {
  const action = useAction();
  const sessions = store.recentSessions;
  if (!sessions.length) return html`<p class="empty">${store.loaded ? "No sessions yet." : "Loading…"}</p>`;
  return html`
    <ul class="list card">
      ${sessions.map(
        (info) => html`<li key=${info.session_id}>
          <a href="#session=${info.session_id}" aria-current=${info.session_id === store.route.id ? "page" : null}>
            <span class="row">
              <strong class="grow clip">${info.parent_id && "↳ "}${titleOf(info)}</strong>
              <span class="quiet">${relativeTime(info.updated)}</span>
            </span>
            <span class="row quiet">
              <${StateBadge} info=${info} />
              <span class="grow clip" title=${info.folder}>${info.folder ? basename(info.folder) : "no folder"}</span>
              <span>${formatCost(info.cost)}</span>
            </span>
          </a>
        </li>`,
      )}
    </ul>
    ${store.cursor && html`<${Button} onClick=${() => action.run(() => store.loadSessions())}>Older sessions<//>`}
    <${ErrorMessage} text=${action.error} />
  `;
}

export function Sessions({ store }) {
  return html`<div class="scroll">
    <div class="page stack">
      <div class="row spread"><${Heading}>Sessions<//><${NewSessionLink} store=${store} /></div>
      <${SessionList} store=${store} />
    </div>
  </div>`;
}
