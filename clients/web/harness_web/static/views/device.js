// The screens that pair this device and sign it out.
import { html } from "../vendor/htm-preact.mjs";
import { Button, Heading, ErrorMessage, formHandler } from "./parts.js";

const ROLES = {
  viewer: "It can read sessions and approvals.",
  approver: "It can read sessions, answer approvals and cancel turns.",
  owner: "It can do everything.",
};

export function SignIn({ connection }) {
  return html`<main class="scroll">
    <form class="page stack sign-in" onSubmit=${formHandler(({ code }) => connection.pair(code.trim().toUpperCase()))}>
      <span class="logo"></span>
      <${Heading}>Pair this device<//>
      <p>Run <code>harness pair</code> where the daemon runs. Then open its link, or type its code here.</p>
      <${ErrorMessage} text=${connection.problem} />
      <label>
        Pairing code
        <input name="code" required placeholder="ABCD-EFGH-JKMN" autocomplete="one-time-code"
          autocapitalize="characters" autocorrect="off" spellcheck=${false} />
      </label>
      <${Button} type="submit" kind="primary" off=${connection.pairing}>${connection.pairing ? "Pairing…" : "Pair"}<//>
    </form>
  </main>`;
}

export function Device({ connection }) {
  const { me } = connection;
  return html`<div class="page stack">
    <${Heading}>This device<//>
    ${me &&
    html`<p>Paired as <strong>${me.name}</strong>, with the role <strong>${me.role}</strong>. ${ROLES[me.role]}</p>
      <p class="quiet">Harness ${me.version} at ${location.host}</p>`}
    <p>Signing out ends this device's access, and removes any drafts from this browser.</p>
    <div class="row"><${Button} kind="danger" onClick=${() => connection.signOut()}>Sign out<//></div>
  </div>`;
}
