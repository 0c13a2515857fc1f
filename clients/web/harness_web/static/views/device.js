// The screens that pair this device with machines, and sign it out of them.
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { PAIR_COMMAND } from "../rpc.js";
import { Confirm } from "./guards.js";
import { useAction } from "./hooks.js";
import { machineTrouble } from "./machine.js";
import { Badge, Button, Heading, ErrorMessage, formHandler } from "./parts.js";

const ROLES = new Map([
  ["viewer", "It can read sessions and approvals."],
  ["approver", "It can read sessions, answer approvals and cancel turns."],
  ["owner", "It can do everything."],
]);
const VERBATIM = { autocapitalize: "none", autocorrect: "off", spellcheck: false };

export function SignIn({ machines }) {
  const { pairing, problem, own } = machines;
  return html`<main class="scroll">
    <form class="page stack sign-in" onSubmit=${formHandler(({ code }) => pairing || machines.pair([code]))}>
      <span class="logo"></span>
      <${Heading}>Pair this device<//>
      <p>Run <code>harness pair</code> where the daemon runs. Then open its link, or type its code here.</p>
      <${ErrorMessage} text=${problem || own.connection.problem} />
      <label>
        Pairing code
        <input name="code" required placeholder="ABCD-EFGH-JKMN" autocomplete="one-time-code" ...${VERBATIM} autocapitalize="characters" />
      </label>
      <${Button} type="submit" kind="primary" off=${pairing}>${pairing ? "Pairing…" : "Pair"}<//>
    </form>
  </main>`;
}

/** Asks before a link takes the place of a sign-in. */
export function Replacement({ machines, link }) {
  const { me, name } = (machines.all.find(({ connection }) => connection.machine === link.machine) ?? machines.own).connection;
  return html`<main class="scroll">
    <div class="page stack sign-in">
      <${Heading}>Replace this sign-in?<//>
      <p>
        This browser is signed in to <strong>${name}</strong>
        ${me ? html` as <bdi>${me.name}</bdi>, with the role <strong>${me.role}</strong>.` : ". Its role is not known until the daemon answers."}
      </p>
      <p>
        The link signs in as <bdi>${link.offer.name}</bdi>, with the role <strong>${link.offer.role}</strong>. ${ROLES.get(link.offer.role)}
      </p>
      <p class="quiet">Replacing ends the present sign-in. If you keep it, the link still works in another browser.</p>
      <div class="answers">
        <${Button} onClick=${() => machines.answer(link, false)}>Keep<//>
        <${Button} kind="danger" onClick=${() => machines.answer(link, true)}>Replace<//>
      </div>
    </div>
  </main>`;
}

/** Says which tokens still work although the user has signed out. */
export function UnfinishedSignOuts({ signOuts }) {
  return signOuts.pending.map((each) => html`<${UnfinishedSignOut} key=${each.token} signOuts=${signOuts} signIn=${each} />`);
}

function UnfinishedSignOut({ signOuts, signIn }) {
  const { name, stuck, device_id = "" } = signIn;
  const [asking, setAsking] = useState(false);
  // The id is the daemon's text, in a command that the user may paste.
  const id = /^\w{8}/.exec(device_id)?.[0] ?? "ID";
  if (!stuck) return html`<p class="banner" role="status">Signing out of ${name}…</p>`;
  return html`<div class="banner stack sign-out" role="alert">
    <p>
      Signing out of ${name} is not finished: its daemon cannot be reached, so the token still works. This page ends it when
      the daemon is back. You can also run <code>harness devices revoke ${id}</code> there.
    </p>
    ${asking
      ? html`<${Confirm} label="Forget the token" onKeep=${() => setAsking(false)} onConfirm=${() => signOuts.forget(signIn)}>
          <p>This browser will no longer have the token. A copy of it would work until it is revoked there.</p>
        <//>`
      : html`<div class="row"><${Button} onClick=${() => setAsking(true)}>Stop trying…<//></div>`}
  </div>`;
}

function Rename({ machines, connection, onDone }) {
  const action = useAction();
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);
  const rename = ({ name }) => action.run(async () => (machines.rename(connection.machine, name.trim()), onDone()));
  return html`<form class="stack" onSubmit=${formHandler(rename)}>
    <label>Name<input name="name" maxlength="40" placeholder="Its address" autocomplete="off" ref=${input} /></label>
    <${ErrorMessage} text=${action.error} />
    <div class="answers"><${Button} onClick=${onDone}>Back<//><${Button} type="submit" kind="primary">Save<//></div>
  </form>`;
}

function Machine({ machines, store }) {
  const { connection } = store;
  const { me, name, label, address, signedIn } = connection;
  const [doing, setDoing] = useState("");
  const card = useRef();
  const trouble = machineTrouble(store);
  const back = () => (card.current.focus(), setDoing(""));
  function signOut() {
    document.querySelector("h1").focus();
    machines.signOut(store);
  }
  function controls() {
    if (doing === "renaming") return html`<${Rename} machines=${machines} connection=${connection} onDone=${back} />`;
    if (doing === "leaving") {
      return html`<${Confirm} label="Sign out" onKeep=${back} onConfirm=${signOut}>
        <p>This ends this device's access to ${name}, and removes its drafts from this browser.</p>
      <//>`;
    }
    return html`<div class="row wrap">
      ${connection.status === "offline" && html`<${Button} onClick=${() => connection.check()}>Retry<//>`}
      ${label && html`<${Button} onClick=${() => setDoing("renaming")}>Rename…<//>`}
      ${signedIn
        ? html`<${Button} onClick=${() => (card.current.focus(), setDoing("leaving"))}>Sign out…<//>`
        : html`<${Button} kind="danger" onClick=${signOut}>Remove<//>`}
    </div>`;
  }
  return html`<section class="card stack machine-card" aria-label=${name} tabindex="-1" ref=${card}>
    <div class="row wrap">
      <h2 class="grow">${name}</h2>
      <${Badge} tone=${trouble ? "warn" : "good"}>${trouble || "Connected"}<//>
    </div>
    ${me && html`<p>Paired as <strong><bdi>${me.name}</bdi></strong>, with the role <strong>${me.role}</strong>. ${ROLES.get(me.role)}</p>`}
    <p class="quiet">${address}${me && ` · Harness ${me.version}`}</p>
    <${ErrorMessage} text=${connection.fault || connection.problem || store.failure} />
    ${controls()}
  </section>`;
}

function AddMachines({ machines }) {
  const box = useRef();
  const [added, setAdded] = useState(0);
  // A failure that was shown here must not follow the user as a banner.
  useLayoutEffect(() => () => machines.dismissProblem(), []);
  async function add({ links }) {
    if (machines.pairing) return;
    const lines = links.split("\n").filter((line) => line.trim());
    const failed = await machines.pair(lines);
    const used = new Set(lines.filter((line) => !failed.includes(line)));
    if (box.current) box.current.value = box.current.value.split("\n").filter((line) => !used.has(line)).join("\n");
    setAdded(used.size);
  }
  return html`<form class="stack" aria-label="Add a machine" onSubmit=${formHandler(add)}>
    <h2>Add a machine</h2>
    <p>To see another daemon's approvals and sessions here, have its owner run this there, and paste the link.</p>
    <pre>${PAIR_COMMAND}</pre>
    <label>
      Pairing links
      <textarea name="links" required rows="2" ref=${box} ...${VERBATIM} placeholder="One to a line. A name may follow it." />
    </label>
    <${ErrorMessage} text=${machines.problem} />
    <div class="row">
      <${Button} type="submit" kind="primary" off=${machines.pairing}>${machines.pairing ? "Pairing…" : "Add"}<//>
      <p class="quiet" role="status">${added > 0 && !machines.pairing && `Added ${added}.`}</p>
    </div>
  </form>`;
}

function SignOutOfAll({ machines }) {
  const [asking, setAsking] = useState(false);
  if (!asking) return html`<div class="row"><${Button} onClick=${() => setAsking(true)}>Sign out of all…<//></div>`;
  return html`<${Confirm} label="Sign out of all" onKeep=${() => setAsking(false)} onConfirm=${() => machines.all.forEach((each) => machines.signOut(each))}>
    <p>This ends this device's access to every machine, and removes all drafts from this browser.</p>
  <//>`;
}

export function Device({ machines }) {
  const listed = machines.all.filter((store) => store.connection.signedIn || machineTrouble(store));
  return html`<div class="scroll">
    <div class="page stack">
      <${Heading}>This device<//>
      ${listed.map((store) => html`<${Machine} key=${store.connection.address} machines=${machines} store=${store} />`)}
      <${AddMachines} key="add" machines=${machines} />
      ${listed.length > 1 && html`<${SignOutOfAll} key="all" machines=${machines} />`}
    </div>
  </div>`;
}
