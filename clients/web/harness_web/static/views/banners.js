// The banners below the navigation bar: which machines are out of reach, and why pairing failed.
import { html } from "../vendor/htm-preact.mjs";
import { machineTrouble } from "./machine.js";
import { Button } from "./parts.js";

const NAMES_SHOWN = 3;

function Banner({ text, children }) {
  return html`<div class="banner row" role="alert"><p class="grow">${text}</p>${children}</div>`;
}

/** Says which of several machines are missing from the lists, or nothing if none is. */
function describeMissing({ all, impatient }) {
  const missing = all.filter((store) => machineTrouble(store) && (impatient || store.connection.status === "offline"));
  const names = missing.slice(0, NAMES_SHOWN).map(({ connection }) => connection.name).join(", ");
  if (missing.length < 2) return missing.length ? `${names}: ${machineTrouble(missing[0])}` : "";
  return `${missing.length} of ${all.length} machines are unavailable: ${names}${missing.length > NAMES_SHOWN ? "…" : ""}`;
}

/** `store` is set on a screen that is about one machine. */
export function Banners({ machines, store }) {
  const { connection } = store ?? machines.own;
  const alone = Boolean(store) || machines.all.length === 1;
  const onDevice = machines.route.screen === "device";
  const offline = alone && connection.status === "offline";
  const missing = !alone && !onDevice && describeMissing(machines);
  const problem = !onDevice && machines.problem;
  const why = connection.fault || "Offline. What you see may be out of date. Reconnecting…";
  return html`
    ${offline &&
    html`<${Banner} text=${connection.label ? `${connection.label}: ${why}` : why}>
      <${Button} onClick=${() => connection.check()}>Retry<//>
    <//>`}
    ${missing && html`<${Banner} text=${missing}><a class="button" href="#device">Details</a><//>`}
    ${problem && html`<${Banner} text=${problem}><${Button} onClick=${() => machines.dismissProblem()}>Dismiss<//><//>`}
  `;
}
