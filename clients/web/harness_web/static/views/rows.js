// Draws the transcript's rows. Approvals and the plan have views of their own, and a running hook is not shown.
import { readBlob } from "../blobs.js";
import { PROSE_TOOLS } from "../prose.js";
import { firstChangedLine } from "../references.js";
import { withRelativePaths } from "../rewinding.js";
import { asText } from "../transcript.js";
import { linkTo } from "../routes.js";
import { html, useEffect, useMemo, useState } from "../vendor/htm-preact.mjs";
import { hasMatch } from "../matches.js";
import { capitalised, actorName, dateAndTime } from "../labels.js";
import { Diff } from "./diff.js";
import { Linked } from "./links.js";
import { Badge, Button, Collapsible, Markdown, Prose, markInvisible, markSentence } from "./parts.js";
import { Anchor } from "./place.js";
import { Reuse } from "./reuse.js";

const TONES = { ok: "good", error: "bad", denied: "bad", running: "busy", asking: "warn", unknown: "warn" };
const LIVE_LINES = 12;
const SHORT_DIFF_LINES = 60;

// Terminal escape codes, such as colours, would show as garbage.
const stripAnsi = (output) => output.replace(/\x1b\[[\d;?]*[A-Za-z]/g, "").trimEnd();
const note = (text) => html`<p class="note">${markSentence(text)}</p>`;
const scrollable = (text, kind = "") => text && html`<pre class="output ${kind}" tabindex="0"><${Linked} text=${text} /></pre>`;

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
    <p class="quiet">${[actorName(message.by), dateAndTime(message.time), state].filter(Boolean).join(" · ")}</p>
    <${Prose} as="p" kind="text" text=${message.text} />
    ${message.context?.map(({ label }) => html`<p class="path">Attached: ${markInvisible(label)}</p>`)}
    ${message.attachments?.map(({ path }) => html`<p class="path">Attached: ${path}</p>`)}
    ${pictures(connection, message)} ${children}
  </div>`;
}

export function Reply({ text, thinking, streaming, query }) {
  if (!text && !thinking) return null;
  return html`<div class="reply">
    ${thinking && html`<${Collapsible} summary="Thinking" startOpen=${Boolean(query) && hasMatch(thinking, query)}><${Prose} as="p" kind="text quiet" text=${thinking} /><//>`}
    ${text && html`<${Markdown} text=${text} streaming=${streaming} />`}
  </div>`;
}

function headline(name, subject, status, outcome, summary, line, prose) {
  const linked = html`<${Linked} text=${subject.slice(0, 300)} whole line=${line} version=${status} draw=${markInvisible} />`;
  const code = prose ? html`<${Prose} kind="grow clip" text=${subject.slice(0, 300)} />` : html`<code class="grow clip">${linked}</code>`;
  return html`<strong>${name}</strong>
    ${summary ? html`<span class="grow with-summary">${code}<span class="quiet clip">${markInvisible(summary)}</span></span>` : code}
    <${Badge} tone=${TONES[status]}>${outcome ?? status}<//>`;
}

function call(row, { connection, sessionId, liveOutput, matched }) {
  const { name, display, status, outcome, decision, child_id, output = "", images } = row;
  // A hidden call stays if it had an approval, as the record of what was asked and answered.
  if (display.output === "hidden" && status === "ok" && !decision && !matched) return null;
  const diff = row.diff && html`<${Diff} text=${row.diff} />`;
  const short = diff && row.diff.split("\n").length <= SHORT_DIFF_LINES;
  const given = Object.entries(row.arguments).map(([key, value]) => `${key}: ${asText(value)}`);
  const line = row.diff ? firstChangedLine(row.diff) : Number(row.arguments.offset) || undefined;
  const full = display.output === "full";
  return html`<div class="call">
    <${Collapsible} summary=${headline(display.verb || name, display.subject, status, outcome, row.summary, line, PROSE_TOOLS.includes(name))} startOpen=${matched}>
      ${scrollable(given.join("\n"), "quiet")} ${!full && scrollable(stripAnsi(output))}
      ${!short && diff} ${pictures(connection, { session_id: sessionId, images })}
    <//>
    ${liveOutput && status === "running" && html`<pre>${stripAnsi(liveOutput).split("\n").slice(-LIVE_LINES).join("\n")}</pre>`}
    ${child_id && html`<p class="note"><a href=${linkTo(connection, "session", child_id)}>Open the subagent ${child_id.slice(0, 8)}</a></p>`}
    ${full && scrollable(stripAnsi(output))} ${short && diff} ${decision && note(capitalised(decision))}
  </div>`;
}

function userCommand({ by, setup, command, status, output }, { matched }) {
  const who = setup ? "The worktree's set-up" : (by?.name ?? "A user");
  const summary = headline(`${who} ran`, command, status);
  return html`<div class="call"><${Collapsible} summary=${summary} startOpen=${matched}>${scrollable(stripAnsi(output))}<//></div>`;
}

/** The notice of an undo, redo or rewind, with its files named relative to `folder`. */
export function RestoreReport({ notice: { text, tone, detail }, folder }) {
  const brief = (lines) => markInvisible(withRelativePaths(lines, folder));
  // The first line quotes the turn's message, and the others are paths.
  const [heading] = text.split("\n", 1);
  return html`<div class="notice ${tone}">
    ${markSentence(heading)}${brief(text.slice(heading.length))}${detail && html`<${Collapsible} summary="The whole list">${scrollable(brief(detail))}<//>`}
  </div>`;
}

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html`<code>${markInvisible(part)}</code>` : part));

function notice(row, { folder }) {
  const { topic, text, tone, detail } = row;
  if (topic === "undo" || topic === "rewind") return html`<${RestoreReport} notice=${row} folder=${folder} />`;
  if (detail) return html`<${Collapsible} summary=${capitalised(text)}>${scrollable(detail)}<//>`;
  const words = topic === "verdict" || topic === "suggested_check" ? withCode(text) : markSentence(capitalised(text));
  return html`<p class=${tone === "info" ? "note" : `notice ${tone}`}>${words}</p>`;
}

const VIEWS = {
  message: ({ event, withdrawn }, { connection, draft, onRewind, fork }) =>
    html`<${Message} connection=${connection} message=${event} state=${withdrawn && "withdrawn"}>
      ${onRewind && html`<div class="links">${fork}<${Button} kind="link" onClick=${onRewind} title="Go back to just before this">Rewind…<//></div>`}
      ${withdrawn && draft && html`<${Reuse} draft=${draft} message=${event} />`}
    <//>`,
  assistant_message: ({ text, thinking }, { query }) => html`<${Reply} text=${text} thinking=${thinking} query=${query} />`,
  reviewed: ({ text }) => html`<${Reply} text=${text} />`,
  user_command: userCommand,
  call,
  check: call,
  approval: ({ for_host, text }) => for_host && html`<p class="note">${markInvisible(text)}</p>`,
  notice,
};

/** Draws a row. One that has `matched` a search's `query` is unfolded. */
export function Row({ row, connection, draft, sessionId, folder, output, onRewind, fork, matched, query }) {
  // Streamed text redraws the transcript many times a second, so rows that it does not touch are memoised.
  const draw = () => VIEWS[row.type]?.(row, { connection, draft, sessionId, folder, liveOutput: output, onRewind, fork, matched, query }) || null;
  const drawn = useMemo(draw, [row, output, Boolean(onRewind), matched]);
  return html`<${Anchor} seq=${parseInt(row.key)} match=${matched} />${drawn}`;
}
