// How an approval was settled, and what became of an answer that the user was still giving.
import { relativeTime } from "../labels.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { useAction } from "./hooks.js";
import { Button, ErrorMessage, markSentence } from "./parts.js";

const TONES = { allow: "good", stale: "bad", expired: "warn", cancelled: "warn" };
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const toneOf = ({ resolution }) => TONES[resolution?.decision] ?? "";

export function When({ time }) {
  return html`<time datetime=${time}>${relativeTime(time)}, ${DATE.format(new Date(time))}</time>`;
}

/** `settled` is an entry of the store's. A `note` marks an outcome that the user did not expect. */
export function Outcome({ settled, note, dated }) {
  const time = dated && settled.resolution?.time;
  return html`<p class="notice outcome ${note ? (toneOf(settled) === "bad" ? "bad" : "warn") : toneOf(settled)}" role=${note ? "status" : null}>
    <span>${markSentence(settled.outcome)}</span>${" "}
    ${note && html`<span class="detail">${note}</span>`}
    ${time && html`<span class="detail"><${When} time=${time} /></span>`}
  </p>`;
}

/** The reason or answer that was being typed, still editable. An owner can send it to the session as a message. */
export function Unsent({ store, approval, form, takesFocus }) {
  const { connection } = store;
  const name = approval.choices ? "own" : "reason";
  const text = form.values[name]?.trim();
  const action = useAction();
  const [sent, setSent] = useState(false);
  // With a key, trying again after a lost connection cannot store it twice.
  const [key] = useState(() => `unsent-${crypto.getRandomValues(new BigUint64Array(1))[0]}`);
  const box = useRef();
  useLayoutEffect(() => {
    if (!takesFocus) return;
    box.current.focus();
    box.current.setSelectionRange(box.current.value.length, box.current.value.length);
  }, []);
  const parent_id = store.sessions.get(approval.session_id)?.parent_id;
  const send = () =>
    action.run(async () => {
      await connection.call("session/send", { session_id: parent_id ?? approval.session_id, text, key, delivery: "steer" });
      form.clear();
      setSent(true);
    });
  if (sent) return html`<p class="notice good" role="status">Sent as a message${parent_id && " to the subagent's parent"}.</p>`;
  return html`<label>What you typed, which was not sent <textarea rows="2" dir="auto" ref=${box} ...${form.field(name)}></textarea></label>
    ${connection.may("session/send")
      ? html`<${Button} kind="primary" off=${!text || action.busy} why=${!text && "Type the message first."} onClick=${send}>Send as a message<//>`
      : html`<p class="quiet">Only an owner can send it as a message.</p>`}
    <${ErrorMessage} text=${action.error} />`;
}
