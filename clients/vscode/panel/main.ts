// The panel's entry point: a frame around the web app's session and inbox views.
import { revealOutcomes } from "web/outcomes.js";
import { setStorage } from "web/storage.js";
import { Store } from "web/store.js";
import { guardTaps } from "web/taps.js";
import * as preact from "web/vendor/htm-preact.mjs";
import { useClock, useWatch } from "web/views/hooks.js";
import { Inbox } from "web/views/inbox.js";
import { Button, ErrorMessage } from "web/views/parts.js";
import { Session } from "web/views/session.js";
import { Connection } from "./connection";
import { editorChips, followEditor } from "./context";
import { act, listen, post, storage } from "./host";
import { handleKeys } from "./keys";
import "web/base.css";
import "web/screens.css";
import "web/cards.css";
import "web/find.css";
import "web/review.css";
import "web/ship.css";
import "./theme.css";

// The vendored file is minified, and has no types.
const { html, render } = preact as {
  html: (strings: TemplateStringsArray, ...values: unknown[]) => unknown;
  render: (view: unknown, parent: Element | null) => void;
};

class PanelStore extends Store {
  override hostChips = editorChips;

  override go(screen: string, id: string): void {
    if (screen === "sessions") return act({ name: "pickSession" });
    this.show({ screen, id });
    post({ type: "moved", route: { screen, id } });
  }
}

setStorage(storage);
const connection = new Connection();
const store = new PanelStore(connection);

function Welcome() {
  return html`<div class="empty">
    <p>Start a session in this folder, or open one from the terminal or another device.</p>
    <${Button} kind="primary" onClick=${() => act({ name: "newSession" })}>New session<//>
    <${Button} onClick=${() => act({ name: "pickSession" })}>Open a session…<//>
  </div>`;
}

function Offline() {
  return html`<div class="banner row" role="alert">
    <p class="grow">${connection.problem || "Connecting…"}</p>
    <${Button} onClick=${() => act({ name: "connect" })}>Connect<//>
  </div>`;
}

function screen() {
  const { screen, id } = store.route;
  if (!connection.me) return null;
  if (screen === "inbox") return html`<${Inbox} store=${store} />`;
  return id ? html`<${Session} key=${id} store=${store} id=${id} />` : html`<${Welcome} />`;
}

function Frame() {
  useWatch(store);
  useClock();
  return html`
    ${!connection.online && html`<${Offline} />`}
    <div class="columns"><main><${ErrorMessage} text=${store.failure} />${screen()}</main></div>
    <p class="unseen" aria-live="polite">${store.announcement}</p>
  `;
}

/** Routes clicks on the views' `#screen=id` links, which the editor would take for anchors in the page. */
function followLink(event: MouseEvent): void {
  const fragment = (event.target as Element).closest("a[href^='#']")?.getAttribute("href");
  if (!fragment) return;
  event.preventDefault();
  event.stopPropagation();
  const [screen = "", id = ""] = fragment.slice(1).split("=");
  store.go(screen, id);
}

guardTaps();
revealOutcomes();
addEventListener("click", followLink, { capture: true });
listen((message) => {
  if (message.type === "show") store.show(message.route);
  else if (message.type === "returnMessage") {
    store.returnMessage(message.session_id, message.text);
    post({ type: "messageReturned" });
  }
});
followEditor(() => store.changed());
handleKeys();
render(html`<${Frame} />`, document.getElementById("app"));
post({ type: "ready" });
