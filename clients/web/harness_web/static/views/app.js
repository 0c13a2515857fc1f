// The app's frame: the navigation bar, the banners and the current screen.
import { SessionSearch } from "../search.js";
import { html, useLayoutEffect, useMemo } from "../vendor/htm-preact.mjs";
import { Banners } from "./banners.js";
import { Device, Replacement, SignIn, UnfinishedSignOuts } from "./device.js";
import { useClock, useWatch } from "./hooks.js";
import { Inbox } from "./inbox.js";
import { Contained, MachinePicker } from "./machine.js";
import { ErrorMessage, Heading } from "./parts.js";
import { Session } from "./session.js";
import { Sessions, Sidebar } from "./sessions.js";
import { NewSession } from "./setup.js";
import { Usage } from "./usage.js";

const IN_SESSION = ["session", "changes", "rewind", "timeline", "jobs", "worktree", "commit", "branch", "push", "memory", "mcp", "settings"];
const OF_ONE_MACHINE = [...IN_SESSION, "approval", "new", "usage"];

function NotPaired({ machine }) {
  return html`<div class="page stack">
    <${Heading}>Not paired<//>
    <p>This browser is not paired with ${machine || location.host}. Add it under <a href="#device">Device</a>.</p>
  </div>`;
}

/** The route's machine. A screen with no id can fall back on any other. */
const storeOf = ({ current, stores, route }) => current ?? (route.machine || (route.id && route.screen !== "usage") ? undefined : stores[0]);

/** Gives the navigation link to highlight for the current route, and the screen to show. */
function chooseScreen(machines, search) {
  const { stores, route } = machines;
  const { screen, id, machine } = route;
  if (screen === "device") return ["device", html`<${Device} machines=${machines} />`];
  const store = storeOf(machines);
  if (!store) return ["", html`<${NotPaired} machine=${machine} />`];
  const { connection } = store;
  if (IN_SESSION.includes(screen) && id) return ["sessions", html`<${Session} key=${JSON.stringify([machine, id])} store=${store} id=${id} />`];
  if (screen === "new" && store.loaded && connection.may("session/create")) {
    const owned = stores.filter((each) => each.connection.may("session/create") && each.loaded);
    return ["sessions", html`<${MachinePicker} stores=${owned} store=${store} /><${NewSession} key=${machine} store=${store} />`];
  }
  if (screen === "sessions" || screen === "new") return ["sessions", html`<${Sessions} search=${search} />`];
  if (screen === "usage") {
    return ["usage", html`<${MachinePicker} stores=${stores} store=${store} /><${Usage} key=${machine} connection=${connection} period=${id} />`];
  }
  return ["inbox", html`<${Inbox} store=${store} stores=${stores} linkedId=${screen === "approval" ? id : ""} />`];
}

export function App({ machines }) {
  useWatch(machines);
  useClock();
  const { stores, replacements, signOuts } = machines;
  const waiting = stores.reduce((sum, { approvals }) => sum + approvals.size, 0);
  useLayoutEffect(() => void (document.title = waiting ? `(${waiting}) Harness` : "Harness"), [waiting]);
  function body() {
    if (replacements.length) return html`<${Replacement} key=${replacements[0].code} machines=${machines} link=${replacements[0]} />`;
    return stores.length ? html`<${Frame} machines=${machines} waiting=${waiting} />` : html`<${SignIn} machines=${machines} />`;
  }
  return html`<div class="sign-outs"><${UnfinishedSignOuts} signOuts=${signOuts} /></div>${body()}`;
}

function Frame({ machines, waiting }) {
  const { stores, route } = machines;
  const store = storeOf(machines);
  const { connection } = stores.find((each) => !each.connection.online) ?? stores[0];
  const search = useMemo(() => new SessionSearch(), []);
  search.cover(stores);
  useLayoutEffect(() => () => search.cover([]), []);
  const [section, screen] = chooseScreen(machines, search);
  const link = (name, label) => html`<a href="#${name}" aria-current=${name === section ? "page" : null}>${label}</a>`;
  return html`
    <header class="bar">
      <span class="logo" role="img" aria-label="Harness"></span>
      <nav class="tabs grow" aria-label="Main">
        ${link("inbox", html`Inbox${waiting > 0 && html` <span class="count">${waiting}</span>`}`)}
        ${link("sessions", "Sessions")}
        ${link("usage", "Usage")}
        <span class="grow"></span>
        ${link("device", html`<span class="dot ${connection.status}"></span>Device`)}
      </nav>
    </header>
    <${Banners} machines=${machines} store=${OF_ONE_MACHINE.includes(route.screen) ? store : undefined} />
    <div class="columns">
      ${route.screen !== "sessions" && html`<${Sidebar} search=${search} />`}
      <main>
        <${ErrorMessage} text=${store?.failure} />
        <${Contained} key=${JSON.stringify(IN_SESSION.includes(route.screen) ? [route.machine, route.id] : section)} connection=${store?.connection ?? {}}>${screen}<//>
      </main>
    </div>
    <div class="unseen" aria-live="polite">
      ${stores.map(({ announcement, connection: { label } }) => html`<p>${announcement}${announcement && label && `, on ${label}`}</p>`)}
    </div>
  `;
}
