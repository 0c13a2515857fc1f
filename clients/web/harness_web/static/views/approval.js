// An approval card: a preview of all that the call would do, and the buttons that answer it.
import { linkTo } from "../routes.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { MODES, relativeTime, approvalTitle, titleOf } from "../labels.js";
import { Diff } from "./diff.js";
import { useSeen } from "./guards.js";
import { useForm } from "./fields.js";
import { useAction } from "./hooks.js";
import { MachineBadge } from "./machine.js";
import { Badge, Button, Collapsible, ErrorMessage, Prose, markInvisible, markSentence, formHandler } from "./parts.js";

/** Names the file and the project beside the buttons, since the top of a long card is far from them. */
function Target({ connection, approval, info }) {
  const { kind, path } = approval.preview;
  const top = [info?.worktree, info?.folder].find((each) => each && path?.startsWith(`${each}/`));
  const what = kind === "diff" && path ? `Change ${top ? path.slice(top.length + 1) : path}` : approvalTitle(approval);
  return html`<p class="target">
    <strong>${markInvisible(what)}</strong>
    ${info?.folder && html` in <span class="path exact">${markInvisible(info.folder)}</span>`}
    ${connection.label && html` on <strong>${connection.label}</strong>`}
  </p>`;
}

// The tools whose text is written for a person to read. Python's `formatting.escape_preview` has the same list.
const PROSE_TOOLS = ["question", "plan", "delegate"];

function Preview({ tool, preview: { kind, text, path, cwd } }) {
  const prose = kind === "text" && PROSE_TOOLS.includes(tool);
  return html`
    ${path && html`<p class="path exact">${markInvisible(path)}</p>`}
    ${cwd && html`<p class="path exact">in ${markInvisible(cwd)}</p>`}
    ${kind === "diff" ? html`<${Diff} text=${text} />` : prose ? html`<${Prose} as="pre" text=${text} />` : html`<pre class="exact">${markInvisible(text)}</pre>`}
  `;
}

function Denial({ form, off, deny, back }) {
  const input = useRef();
  useLayoutEffect(() => {
    input.current.focus();
    input.current.form.scrollIntoView({ block: "nearest" });
  }, []);
  return html`<form class="stack" onSubmit=${formHandler(({ reason }) => deny(reason.trim() || null))}>
    <label>
      Reason, for the model (optional)
      <input name="reason" ...${form.field("reason")} ref=${input} maxlength="10000" autocomplete="off" />
    </label>
    <div class="answers">
      <${Button} onClick=${back}>Back<//>
      <${Button} type="submit" kind="danger" off=${off}>Send denial<//>
    </div>
  </form>`;
}

function Choices({ form, choices, off, answer }) {
  const say = (text) => answer({ decision: "allow", answer: text.trim() });
  const blank = !form.values.own?.trim();
  return html`<form class="stack" onSubmit=${formHandler(({ own }) => say(own))}>
    ${choices.map((choice) => html`<${Button} kind="scope" off=${off} onClick=${() => say(choice)}><${Prose} text=${choice} /><//>`)}
    <label>Your own answer <input name="own" ...${form.field("own")} maxlength="10000" autocomplete="off" required /></label>
    <div class="answers">
      <${Button} off=${off} onClick=${() => answer({ decision: "deny" })}>Do not answer<//>
      <${Button} type="submit" kind="primary" off=${off || blank}>Answer<//>
    </div>
  </form>`;
}

function Answers({ store, approval, seen }) {
  const { connection } = store;
  const { approval_id, scopes, modes = [], whole_blob_id } = approval;
  const action = useAction();
  const form = useForm(connection, `approval:${approval_id}`);
  const [denying, setDenying] = useState(Boolean(form.values.reason));
  const off = action.busy || !connection.online;
  const mayNotAllow = !seen || off || Boolean(whole_blob_id);
  const lastingScopes = connection.me.role === "owner" ? scopes.filter(({ scope }) => scope !== "once") : [];
  const planModes = connection.me.role === "owner" ? modes : [];
  const answer = (params) => action.run(() => connection.call("approval/resolve", { approval_id, ...params }).then(form.clear));
  const allow = (scope) => () => answer({ decision: "allow", scope });
  const deny = (reason) => answer({ decision: "deny", reason });
  function back({ target }) {
    target.closest("article").focus({ preventScroll: true });
    setDenying(false);
  }

  if (approval.choices) {
    return html`<${Choices} form=${form} choices=${approval.choices} off=${mayNotAllow} answer=${answer} />
      <${ErrorMessage} text=${action.error} />`;
  }
  const buttons = html`
    ${planModes.map(
      (mode) => html`<${Button} kind="scope" off=${mayNotAllow} onClick=${() => answer({ decision: "allow", mode })}>
        Allow, and carry it out in ${mode} <span class="quiet">${MODES[mode]}</span>
      <//>`,
    )}
    <div class="answers">
      <${Button} off=${off} onClick=${() => setDenying(true)}>Deny…<//>
      <${Button} kind="primary" off=${mayNotAllow} onClick=${allow("once")}>Allow<//>
    </div>
    ${lastingScopes.length > 0 &&
    html`<${Collapsible} summary="Allow, and stop asking">
      <div class="stack">
        ${lastingScopes.map(
          ({ scope, rule }) => html`<${Button} kind="scope" off=${mayNotAllow} onClick=${allow(scope)}>
            Allow ${scope === "folder" ? "in this folder, for the session" : `for this ${scope}`} <code class="exact">${markInvisible(rule ?? "")}</code>
          <//>`,
        )}
      </div>
    <//>`}
  `;
  return html`
    ${denying ? html`<${Denial} form=${form} off=${off} deny=${deny} back=${back} />` : buttons}
    <${ErrorMessage} text=${action.error} />
  `;
}

/** The card for one approval. Once answered, it shows the `outcome` in place of its buttons. */
export function Approval({ store, approval, withTask, linked, outcome, onShow }) {
  const { connection } = store;
  const { session_id, reason, preview, sandboxed, expires, whole_blob_id } = approval;
  const info = store.sessions.get(session_id);
  const card = useRef();
  const title = useRef();
  const seen = useSeen(title, whole_blob_id);
  const fetching = useAction();
  useLayoutEffect(() => void onShow?.(card.current), [whole_blob_id]);
  useEffect(() => {
    if (whole_blob_id && connection.online) fetching.run(() => store.fetchWhole(approval));
  }, [whole_blob_id, connection.online]);
  useEffect(() => {
    if (!linked) return;
    card.current.focus({ preventScroll: true });
    card.current.scrollIntoView();
  }, [linked]);
  // The focus would be lost with the card. It must not land on another card's buttons.
  useLayoutEffect(() => {
    if (outcome && card.current.contains(document.activeElement)) document.querySelector("h1")?.focus({ preventScroll: true });
  }, [outcome]);

  const label = `${approvalTitle(approval)}, for ${titleOf(info)}`;
  return html`<article class="card approval ${linked ? "linked" : ""} ${outcome ? "answered" : ""}"
    role=${outcome ? "group" : null} aria-label=${label} tabindex="-1" ref=${card}>
    ${withTask &&
    html`<a class="task" href=${linkTo(connection, "session", session_id)}>
      <${Prose} text=${titleOf(info)} />
      <span class="row"><${MachineBadge} connection=${connection} /><span class="path grow">${info?.folder}</span></span>
    </a>`}
    <div class="row">
      <h2 class="grow" ref=${title}>${markInvisible(approvalTitle(approval))}</h2>
      ${connection.editor && connection.may("session/versions") && preview.kind === "diff" && (preview.path || preview.paths) &&
      html`<${Button} onClick=${() => connection.editor.showEdit(approval.approval_id)}>Open diff<//>`}
      ${sandboxed === true && html`<${Badge} tone="good">Sandboxed<//>`}
      ${sandboxed === false && html`<${Badge} tone="bad">Not sandboxed<//>`}
    </div>
    ${!approval.choices && html`<p class="reason"><span class="quiet">Why it asks: </span>${markInvisible(reason)}</p>`}
    ${whole_blob_id ? html`<p class="notice">Fetching all of it…</p>` : html`<${Preview} tool=${approval.tool} preview=${preview} />`}
    <${ErrorMessage} text=${fetching.error} />
    <p class="quiet">Asked ${relativeTime(approval.time)}${expires && ` · expires ${relativeTime(expires)}`}</p>
    <${Target} connection=${connection} approval=${approval} info=${info} />
    <div class="decision">
      ${connection.may("approval/resolve") &&
      html`<div class="stack controls">
        <${Answers} store=${store} approval=${approval} seen=${seen} />
        ${!seen && html`<p class="quiet">Scroll up to its title before you allow it.</p>`}
      </div>`}
      ${outcome && html`<p class="notice outcome"><span>${markSentence(outcome)}</span></p>`}
    </div>
  </article>`;
}
