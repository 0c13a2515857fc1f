// The web app's entry point: connects to the machines, and routes by the URL.
import { Machines } from "./machines.js";
import { revealOutcomes } from "./outcomes.js";
import { OWN_ADDRESS } from "./pairing.js";
import { parseRoute } from "./routes.js";
import { guardTaps } from "./taps.js";
import { newKey } from "./storage.js";
import { html, render } from "./vendor/htm-preact.mjs";
import { App } from "./views/app.js";

const machines = new Machines();

/** Shows the screen that the URL names. */
function navigate() {
  // Each entry in the history gets a name, by which Back finds the place that it had.
  if (!history.state) history.replaceState(newKey(), "");
  const route = { ...parseRoute(location.hash), entry: history.state };
  if (route.screen !== "code") return machines.show(route);
  // A pairing code must not stay in the history, or be shared with the address.
  history.replaceState(null, "", location.pathname);
  machines.show(parseRoute(""));
  machines.pair([`${OWN_ADDRESS}#code=${encodeURIComponent(route.id)}`]);
}

guardTaps();
revealOutcomes();
addEventListener("hashchange", navigate);
machines.start();
navigate();
render(html`<${App} machines=${machines} />`, document.getElementById("app"));
