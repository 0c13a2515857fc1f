// An approval card: a preview of all that the call would do, and the buttons that answer it.
import { isInSight } from "../outcomes.js";
import { PROSE_TOOLS } from "../prose.js";
import { toast } from "../toast.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { MODES, relativeTime, approvalTitle } from "../labels.js";
import { Diff } from "./diff.js";
import { useSeen } from "./guards.js";
import { useForm } from "./fields.js";
import { useAction } from "./hooks.js";
import { Outcome, Unsent } from "./outcome.js";
import { Badge, Button, Collapsible, ErrorMessage, Prose, markInvisible, markReason, formHandler } from "./parts.js";
import { TaskLink, describeTask, subagentName } from "./task.js";

const SEE_TITLE = "Scroll up to its title before you allow it.";
const NOTES = {
  stale: "Your Allow changed nothing. The model has been told, and may ask again.",
  late: "Your answer came too late, and was not used.",
  failed: "The daemon did not confirm your answer.",
};

/** Names the file and the project beside the buttons, since the top of a long card is far from them. */
function Target({ connection, approval, info }) {
  const { kind, path } = approval.preview;
  const top = [info?.worktree, info?.folder].find((each) => each && path?.startsWith(`${each}/`));
  const what = kind === "diff" && path ? `Change ${top ? path.slice(top.length + 1) : path}` : approvalTitle(approval);
  return html`<p class="target">
    <strong>${markInvisible(what)}</strong>
    ${info?.folder && html` in <span class="path exact">${markInvisible(info.folder)}</span>`}
    ${info?.parent_id && `, for ${subagentName(info.session_id)}`}
    ${connection.label && html` on <strong>${connection.label}</strong>`}
  </p>`;
}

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

/** The user's answer to one approval, from typing it to what became of it. */
function useAnswer(connection, approval_id) {
  const action = useAction();
  const form = useForm(connection, `approval:${approval_id}`);
  const [denying, setDenying] = useState(Boolean(form.values.reason));
  // What came of the last answer: "accepted", "stale", "late" or "failed".
  const [result, setResult] = useState("");
  const answer = (params) =>
    action.run(async () => {
      try {
        const { decision } = await connection.call("approval/resolve", { approval_id, ...params });
        setResult(decision === "stale" ? "stale" : "accepted");
        if (decision !== "stale") form.clear();
      } catch (error) {
        setResult(error.data?.decision ? "late" : "failed");
        throw error;
      }
    });
  return { action, form, denying, setDenying, result, answer };
}

function Answers({ connection, approval, seen, answering: { action, form, denying, setDenying, answer } }) {
  const { scopes, modes = [], whole_blob_id } = approval;
  const off = action.busy || !connection.online;
  const mayNotAllow = !seen || off || Boolean(whole_blob_id);
  const why = !connection.online ? "The daemon cannot be reached." : action.busy ? "Your answer is on its way." : whole_blob_id ? "Not all of it has arrived yet." : !seen && SEE_TITLE;
  const lastingScopes = connection.me.role === "owner" ? scopes.filter(({ scope }) => scope !== "once") : [];
  const planModes = connection.me.role === "owner" ? modes : [];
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
      (mode) => html`<${Button} kind="scope" off=${mayNotAllow} why=${why} onClick=${() => answer({ decision: "allow", mode })}>
        Allow, and carry it out in ${mode} <span class="quiet">${MODES[mode]}</span>
      <//>`,
    )}
    <div class="answers">
      <${Button} off=${off} why=${why} onClick=${() => setDenying(true)}>Deny…<//>
      <${Button} kind="primary" off=${mayNotAllow} why=${why} onClick=${allow("once")}>Allow<//>
    </div>
    ${lastingScopes.length > 0 &&
    html`<${Collapsible} summary="Allow, and stop asking">
      <div class="stack">
        ${lastingScopes.map(
          ({ scope, rule }) => html`<${Button} kind="scope" off=${mayNotAllow} why=${why} onClick=${allow(scope)}>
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

/**
 * The card for one approval. Once settled, it shows the outcome in place of its buttons. It calls `onKeep(true)` while
 * it must stay on screen, because the user's own answer is on its way or was not the outcome. `more` says that
 * other cards wait for it to leave.
 */
export function Approval({ store, approval, withTask, linked, more, onShow, onKeep, onDismiss }) {
  const { connection } = store;
  const { approval_id, session_id, reason, preview, sandboxed, expires, whole_blob_id } = approval;
  const info = store.sessions.get(session_id);
  const card = useRef();
  const title = useRef();
  const seen = useSeen(title, whole_blob_id);
  const fetching = useAction();
  const answering = useAnswer(connection, approval_id);
  const { action, form, denying, result } = answering;

  const known = useRef({ outcome: "No longer waiting" });
  known.current = store.settled.get(approval_id) ?? known.current;
  const settled = store.approvals.has(approval_id) ? null : known.current;
  const settledBefore = useRef(Boolean(settled)).current;
  const typed = (form.values.reason ?? form.values.own ?? "").trim();
  const delivered = result === "accepted" || (typed && [settled?.resolution?.reason, settled?.resolution?.answer].includes(typed));
  // It stays true once the text has been sent or erased, so that the card does not leave under the user's hands.
  const unsent = useRef(false);
  unsent.current ||= Boolean(settled && !action.busy && !delivered && (typed || denying));
  const note = settled && !action.busy && !delivered && (NOTES[result] ?? (unsent.current && "It was settled while you were answering."));
  const hadFocus = useRef(false);
  hadFocus.current ||= Boolean(settled && card.current?.contains(document.activeElement));

  useLayoutEffect(() => void onShow?.(card.current), [whole_blob_id]);
  useLayoutEffect(() => void onKeep?.(Boolean(note) || action.busy), [note, action.busy]);
  useEffect(() => {
    if (whole_blob_id && connection.online && !settled) fetching.run(() => store.fetchWhole(approval));
  }, [whole_blob_id, connection.online]);
  useEffect(() => void (linked && card.current.focus({ preventScroll: true })), []);
  useLayoutEffect(() => {
    if (!settled || settledBefore) return;
    // The focus would be lost with the buttons. It must not land on another card's.
    if (hadFocus.current && !unsent.current) (note || linked ? card.current : document.querySelector("h1"))?.focus({ preventScroll: true });
    // Someone who is reading a long card cannot see its end.
    const { top, bottom } = card.current.getBoundingClientRect();
    if (!note && top < innerHeight && bottom > 0 && !isInSight(card.current.querySelector(".outcome"))) toast(`${settled.outcome}: ${approvalTitle(approval)}`);
  }, [Boolean(settled), Boolean(note)]);

  function dismiss() {
    form.clear();
    document.querySelector("h1")?.focus({ preventScroll: true });
    onDismiss();
  }
  const outcome = settled &&
    html`<div class="stack">
      <${Outcome} settled=${settled} note=${note} dated=${linked} />
      ${unsent.current && html`<${Unsent} store=${store} approval=${approval} form=${form} takesFocus=${hadFocus.current} />`}
      ${note && onDismiss && html`<${Button} onClick=${dismiss}>${more ? "Show the next approval" : "Dismiss"}<//>`}
    </div>`;
  const label = `${approvalTitle(approval)}, for ${describeTask(store, session_id)}`;
  return html`<article class="card approval ${linked ? "linked" : ""} ${settled ? "answered" : ""} ${note ? "kept" : ""}"
    role=${settled ? "group" : null} aria-label=${label} tabindex="-1" ref=${card}>
    ${settledBefore && outcome}
    ${withTask && html`<${TaskLink} store=${store} session_id=${session_id} />`}
    <div class="row">
      <h2 class="grow" ref=${title}>${markInvisible(approvalTitle(approval))}</h2>
      ${!settledBefore && connection.editor && connection.may("session/versions") && preview.kind === "diff" && (preview.path || preview.paths) &&
      html`<${Button} onClick=${() => connection.editor.showEdit(approval.approval_id)}>Open diff<//>`}
      ${sandboxed === true && html`<${Badge} tone="good">Sandboxed<//>`}
      ${sandboxed === false && html`<${Badge} tone="bad">Not sandboxed<//>`}
    </div>
    ${!approval.choices && html`<p class="reason"><span class="quiet">Why it asks: </span>${markReason(reason)}</p>`}
    ${whole_blob_id && !settled ? html`<p class="notice">Fetching all of it…</p>` : html`<${Preview} tool=${approval.tool} preview=${preview} />`}
    <${ErrorMessage} text=${fetching.error} />
    <p class="quiet">Asked ${relativeTime(approval.time)}${expires && !settledBefore && ` · expires ${relativeTime(expires)}`}</p>
    <${Target} connection=${connection} approval=${approval} info=${info} />
    ${!settledBefore &&
    html`<div class="decision">
      ${connection.may("approval/resolve") &&
      html`<div class="stack controls">
        <${Answers} connection=${connection} approval=${approval} seen=${seen} answering=${answering} />
        ${!seen && html`<p class="quiet">${SEE_TITLE}</p>`}
      </div>`}
      ${outcome}
    </div>`}
  </article>`;
}
