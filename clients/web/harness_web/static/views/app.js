// The app's frame: the navigation bar, the banners and the current screen.
import { SessionSearch } from "../search.js";
import { html, useLayoutEffect, useMemo } from "../vendor/htm-preact.mjs";
import { Device, SignIn } from "./device.js";
import { useClock, useWatch } from "./hooks.js";
import { Inbox } from "./inbox.js";
import { Button, ErrorMessage } from "./parts.js";
import { Session } from "./session.js";
import { Sessions, Sidebar } from "./sessions.js";
import { NewSession } from "./setup.js";
import { Usage } from "./usage.js";

const IN_SESSION = ["session", "changes", "rewind", "timeline", "jobs", "worktree", "memory", "mcp", "settings"];

/** Gives the navigation link to highlight for the current route, and the screen to show. */
function chooseScreen(machines, search) {
  const { stores, route } = machines;
  const store = machines.current ?? machines.own;
  const { connection } = store;
  const { screen, id, machine } = route;
  if (IN_SESSION.includes(screen) && id) return ["sessions", html`<${Session} key=${JSON.stringify([machine, id])} store=${store} id=${id} />`];
  if (screen === "new" && store.loaded && connection.may("session/create")) {
    return ["sessions", html`<${NewSession} key=${machine} store=${store} />`];
  }
  if (screen === "sessions" || screen === "new") return ["sessions", html`<${Sessions} search=${search} />`];
  if (screen === "usage") return ["usage", html`<${Usage} key=${machine} connection=${connection} period=${id} />`];
  if (screen === "device") return ["device", html`<${Device} connection=${connection} />`];
  return ["inbox", html`<${Inbox} store=${store} stores=${stores} linkedId=${screen === "approval" ? id : ""} />`];
}

function Banners({ connection }) {
  const banner = (text, label, onClick) =>
    html`<div class="banner row" role="alert"><p class="grow">${text}</p><${Button} onClick=${onClick}>${label}<//></div>`;
  return html`
    ${connection.status === "offline" &&
    banner("Offline. What you see may be out of date. Reconnecting…", "Retry", () => connection.check())}
    ${connection.problem && banner(connection.problem, "Dismiss", () => connection.dismissProblem())}
  `;
}

export function App({ machines }) {
  useWatch(machines);
  useClock();
  const { stores, route } = machines;
  const store = machines.current ?? machines.own;
  const { connection } = store;
  const search = useMemo(() => new SessionSearch(), []);
  search.cover(stores);
  const waiting = stores.reduce((sum, { approvals }) => sum + approvals.size, 0);
  useLayoutEffect(() => void (document.title = waiting ? `(${waiting}) Harness` : "Harness"), [waiting]);
  if (connection.status === "signed-out") return html`<${SignIn} connection=${connection} />`;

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
    <${Banners} connection=${connection} />
    <div class="columns">
      ${route.screen !== "sessions" && html`<${Sidebar} search=${search} />`}
      <main><${ErrorMessage} text=${store.failure} />${screen}</main>
    </div>
    <p class="unseen" aria-live="polite">${store.announcement}</p>
  `;
}
