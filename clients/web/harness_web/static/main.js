// The web app's entry point: creates the connection and the store, and routes by the URL.
import { Connection } from "./connection.js";
import { Store } from "./store.js";
import { html, render } from "./vendor/htm-preact.mjs";
import { App } from "./views/app.js";

const connection = new Connection();
const store = new Store(connection);

/** Shows the screen that the URL names, as `#screen` or `#screen=id`. */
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
