// How each row of a transcript looks. A type that is not in `VIEWS` is not shown.
import { readBlob } from "../blobs.js";
import { html, useEffect, useMemo, useState } from "../vendor/htm-preact.mjs";
import { callSubject, count, outcome, pause, who } from "../words.js";
import { Diff } from "./diff.js";
import { Badge, Fold, Markdown, revealed } from "./parts.js";

const TONES = { ok: "good", passed: "good", failed: "bad", error: "bad", denied: "bad", running: "busy", asking: "warn", unknown: "warn" };
const VERDICTS = new Map([
  ["verified", ["good", "Verified", "the checks passed"]],
  ["failed", ["bad", "Failed", "the checks did not pass"]],
  ["unchecked", ["plain", "Unchecked", "no check vouches for these changes"]],
]);
const HOOK_DECISIONS = new Map([
  ["ask", "asks"],
  ["deny", "denied the call"],
  ["block", "objects"],
  ["stop", "stopped the turn"],
]);
const LIVE_LINES = 12;
const SHORT_DIFF_LINES = 60;

// Colours and cursor movements mean nothing here.
const plain = (output) => output.replace(/\x1b\[[\d;?]*[A-Za-z]/g, "").trimEnd();
const note = (text) => html`<p class="note">${text}</p>`;
const notice = (tone, text) => html`<p class="notice ${tone}">${text}</p>`;
const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

function Picture({ connection, sessionId, image }) {
  const [url, setUrl] = useState(null);
  useEffect(() => {
    const made = readBlob(connection, sessionId, image.blob_id, image.media_type).then(URL.createObjectURL, () => null);
    made.then(setUrl);
    return () => made.then((each) => each && URL.revokeObjectURL(each));
  }, [image.blob_id]);
  return url ? html`<img src=${url} alt="Attached image" />` : note("[image]");
}

function pictures(connection, { session_id, images = [] }) {
  return images.map((image) => html`<${Picture} connection=${connection} sessionId=${session_id} image=${image} />`);
}

export function Message({ connection, message, state, children }) {
  return html`<div class="message ${state ? "undelivered" : ""}">
    <p class="quiet">${[who(message.by), clock(message.time), state].filter(Boolean).join(" · ")}</p>
    <p class="text">${message.text}</p>
    ${message.attachments?.map(({ path }) => html`<p class="path">Attached: ${path}</p>`)}
    ${pictures(connection, message)} ${children}
  </div>`;
}

export function Reply({ text, thinking }) {
  if (!text && !thinking) return null;
  return html`<div class="reply">
    ${thinking && html`<${Fold} summary="Thinking"><p class="text quiet">${thinking}</p><//>`}
    ${text && html`<${Markdown} text=${text} />`}
  </div>`;
}

function headline(name, detail, status) {
  return html`<strong>${name}</strong><code class="grow clip">${revealed(detail.slice(0, 300))}</code>
    <${Badge} tone=${TONES[status]}>${status}<//>`;
}

function live(output) {
  return output && html`<pre>${plain(output).split("\n").slice(-LIVE_LINES).join("\n")}</pre>`;
}

function call({ tool = "call", arguments: given, asked, answer, started, child_id, result }, { connection, output }) {
  const status = result?.status ?? (asked ? "asking" : started ? "running" : "waiting");
  const diff = result?.diff && html`<${Diff} text=${result.diff} />`;
  const short = diff && result.diff.split("\n").length <= SHORT_DIFF_LINES;
  const shown = Object.entries(given).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return html`<div class="call">
    <${Fold} summary=${headline(tool, callSubject(given), status)}>
      ${shown.length > 0 && html`<pre class="output quiet" tabindex="0">${shown.join("\n")}</pre>`}
      ${result?.output && html`<pre class="output" tabindex="0">${plain(result.output)}</pre>`}
      ${!short && diff} ${result && pictures(connection, result)}
    <//>
    ${!result && live(output)}
    ${child_id && html`<p class="note"><a href="#session=${child_id}">Open the subagent</a></p>`}
    ${short && diff} ${answer && note(outcome(answer))}
  </div>`;
}

function ran(name, detail, status, output) {
  return html`<div class="call">
    <${Fold} summary=${headline(name, detail, status)}><pre class="output" tabindex="0">${plain(output)}</pre><//>
  </div>`;
}

function checking({ name, command }, { output }) {
  return html`<div class="call">
    <${Fold} summary=${headline(`check ${name}`, command, "running")}><pre class="output">${command}</pre><//>
    ${live(output)}
  </div>`;
}

function checked({ name, command, passed, output, failed_before }) {
  return html`${ran(`check ${name}`, command, passed ? "passed" : "failed", output)}
  ${failed_before && note("It was failing before this turn too")}`;
}

function hooked({ event, command, decision, reason, context, message }) {
  const hook = `${event} hook (${command.length > 50 ? `${command.slice(0, 49)}…` : command})`;
  const decided = `${hook} ${HOOK_DECISIONS.get(decision) ?? decision}${reason ? `: ${reason}` : ""}`;
  return html`${decision !== "pass" && notice("warn", decided)} ${message && note(`${hook} says: ${message}`)}
  ${context && html`<${Fold} summary="${hook} added context"><pre class="output" tabindex="0">${context}</pre><//>`}`;
}

function ended({ stop_reason, error, verdict, verdict_reason }) {
  const [tone, name, usual] = VERDICTS.get(verdict) ?? [];
  return html`${error ? notice("bad", error.message) : stop_reason === "cancelled" && note("The turn was cancelled")}
  ${name && notice(tone, `${name}: ${verdict_reason ?? usual}`)}`;
}

function instructions({ files, warnings, text }) {
  const read = files.filter(({ status }) => status === "read" || status === "cut").map(({ path }) => path);
  return html`
    ${files.length > 0 &&
    html`<${Fold} summary="Instructions: ${count(read.length, "file")} read">
      ${files.map(
        ({ path, status, reason }) =>
          html`<p class="path">${path} · ${status.replace("_", " ")}${reason && ` · ${reason}`}</p>`,
      )}
      ${text && html`<pre class="output" tabindex="0">${text}</pre>`}
    <//>`}
    ${warnings.map((warning) => notice("warn", warning))}
  `;
}

export function restoration(verb, { restored, left }) {
  const kept = Object.entries(left).map(([path, why]) => ` Left ${path}: ${why}`);
  return `${verb} ${restored.join(", ") || "nothing"}.${kept.join("")}`;
}

function configured(event) {
  const changed = ["model", "mode", "effort", "title", "folder"].filter((name) => event[name]);
  if (!changed.length || !event.by) return null;
  return note(`${who(event.by)} set ${changed.map((name) => `the ${name} to ${event[name]}`).join(" and ")}`);
}

function compacted({ tokens_before, tokens_after, summary }) {
  const text = `Compacted from ${tokens_before.toLocaleString()} to ${count(tokens_after, "token")}`;
  return summary ? html`<${Fold} summary=${text}><${Markdown} text=${summary} /><//>` : note(text);
}

const VIEWS = new Map(
  Object.entries({
    call,
    instructions,
    compacted,
    session_configured: configured,
    session_created: ({ folder, worktree }) =>
      note(folder ? `Started in ${worktree ? "a worktree of " : ""}${folder}` : "Started with no folder"),
    session_forked: ({ by }) => note(`Forked from another session by ${who(by)}`),
    user_message: (message, { connection }) =>
      html`<${Message} connection=${connection} message=${message} state=${message.withdrawn && "withdrawn"} />`,
    user_command: ({ by, command, status, output }) => ran(`${by?.name ?? "A user"} ran`, command, status, output),
    assistant_message: ({ text, thinking }) => html`<${Reply} text=${text} thinking=${thinking} />`,
    check_started: checking,
    check_result: checked,
    hook_result: hooked,
    nudge: ({ message }) => note(message),
    warning: ({ message }) => notice("warn", message),
    notes_loaded: ({ names, total }) =>
      note(`Loaded ${names.length < total ? `${names.length} of ` : ""}${count(total, "note")} from memory`),
    skills_listed: ({ total }) => note(`${count(total, "skill")} on offer`),
    files_changed: ({ paths }) => note(`Changed since the model read them: ${paths.join(", ")}`),
    worktree_changed: ({ message, conflicts }) => (conflicts ? notice("warn", message) : note(message)),
    undone: (event) => note(restoration("Undid the changes to", event)),
    redone: (event) => note(restoration("Redid the changes to", event)),
    turn_paused: ({ stop_reason, message }) =>
      stop_reason.startsWith("awaiting_") ? null : notice("warn", message ?? pause(stop_reason)),
    turn_ended: ended,
  }),
);

export function Row({ row, connection, output }) {
  // Streamed text draws the transcript many times a second. Rows that it does not touch cost nothing.
  return useMemo(() => VIEWS.get(row.type)?.(row, { connection, output }) || null, [row, output]);
}
