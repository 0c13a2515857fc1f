// The list of sessions: a screen of its own, and a sidebar where there is room.
import { formatCost } from "../figures.js";
import { linkTo } from "../routes.js";
import { html } from "../vendor/htm-preact.mjs";
import { basename, relativeTime, titleOf } from "../labels.js";
import { useAction } from "./hooks.js";
import { MachineBadge } from "./machine.js";
import { Button, Heading, ErrorMessage, StateBadge } from "./parts.js";

export function NewSessionLink({ stores }) {
  const first = stores.find(({ connection }) => connection.may("session/create"));
  return first && html`<a class="button primary" href=${linkTo(first.connection, "new")}>New session</a>`;
}

export function SessionList({ stores }) {
  const action = useAction();
  const sessions = stores.flatMap((store) => store.recentSessions.map((info) => ({ store, info })));
  sessions.sort((a, b) => b.info.updated.localeCompare(a.info.updated));
  const withOlder = stores.filter(({ cursor, connection }) => cursor && connection.online);
  const loadOlder = () => Promise.all(withOlder.map((store) => store.loadSessions()));
  if (!sessions.length) return html`<p class="empty">${stores.some(({ loaded }) => loaded) ? "No sessions yet." : "Loading…"}</p>`;
  return html`
    <ul class="list card">
      ${sessions.map(
        ({ store, info }) => html`<li key=${linkTo(store.connection, "session", info.session_id)}>
          <a href=${linkTo(store.connection, "session", info.session_id)} aria-current=${info.session_id === store.route.id ? "page" : null}>
            <span class="row">
              <strong class="grow clip">${info.parent_id && "↳ "}${titleOf(info)}</strong>
              <span class="quiet">${relativeTime(info.updated)}</span>
            </span>
            <span class="row quiet">
              <${StateBadge} info=${info} />
              <${MachineBadge} connection=${store.connection} />
              <span class="grow clip" title=${info.folder}>${info.folder ? basename(info.folder) : "no folder"}</span>
              <span>${formatCost(info.cost)}</span>
            </span>
          </a>
        </li>`,
      )}
    </ul>
    ${withOlder.length > 0 && html`<${Button} onClick=${() => action.run(loadOlder)}>Older sessions<//>`}
    <${ErrorMessage} text=${action.error} />
  `;
}

export function Sessions({ stores }) {
  return html`<div class="scroll">
    <div class="page stack">
      <div class="row spread"><${Heading}>Sessions<//><${NewSessionLink} stores=${stores} /></div>
      <${SessionList} stores=${stores} />
    </div>
  </div>`;
}
