// Puts the parts together, and follows the address.
import { Connection } from "./connection.js";
import { Store } from "./store.js";
import { html, render } from "./vendor/htm-preact.mjs";
import { App } from "./views/app.js";

const connection = new Connection();
const store = new Store(connection);

/** Addresses are `#screen` or `#screen=id`. */
function navigate() {
  const [screen, id] = [...new URLSearchParams(location.hash.slice(1))][0] ?? ["inbox", ""];
  if (screen !== "code") return store.show({ screen, id });
  // A pairing code must not stay in the history, or be shared with the address.
  history.replaceState(null, "", location.pathname);
  store.show({ screen: "inbox", id: "" });
  connection.pair(id);
}

addEventListener("hashchange", navigate);
navigate();
connection.start();
render(html`<${App} store=${store} />`, document.getElementById("app"));
