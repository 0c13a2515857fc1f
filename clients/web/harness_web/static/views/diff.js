// Draws a unified diff with line numbers, syntax colours and changed words. Long lines wrap, so that nothing hides past the edge.
import { highlight, loadHighlighters, loadedHighlighters } from "../highlight.js";
import { html, useEffect, useMemo, useState } from "../vendor/htm-preact.mjs";
import { Linked } from "./links.js";
import { markInvisible } from "./parts.js";

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
const KINDS = { "+": "added", "-": "removed", " ": "same" };
// A diff that is drawn whole is coloured only so far, to keep a long one quick.
const COLOURED_ROWS = 1000;

/** Parses a unified diff into rows. It counts a hunk's lines, since a removed line can look like a file's header. */
export function parse(text) {
  const rows = [];
  // A `diff --git` line's row, until the header that follows it (a binary file has none) names the file better.
  let opening = null;
  let file = null;
  let [before, after, beforeLeft, afterLeft] = [0, 0, 0, 0];
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const kind = (beforeLeft > 0 || afterLeft > 0) && KINDS[line[0]];
    const hunk = HUNK.exec(line);
    if (kind) {
      const row = { kind, sign: line[0], text: line.slice(1) };
      if (kind !== "same" && file) file.firstChange ??= after;
      if (kind !== "added") [row.before, beforeLeft] = [before++, beforeLeft - 1];
      if (kind !== "removed") [row.after, afterLeft] = [after++, afterLeft - 1];
      rows.push(row);
    } else if (hunk) {
      [before, beforeLeft, after, afterLeft] = hunk.slice(1).map((number) => Number(number ?? 1));
      rows.push({ kind: "hunk", text: line });
    } else if (line.startsWith("diff --git ")) {
      opening = { kind: "file", text: /^diff --git a\/(.*) b\/\1$/.exec(line)?.[1] ?? line };
      rows.push(opening);
    } else if (line.startsWith("+++ ") && !rows.at(-1)?.sign && rows.at(-1)?.text.startsWith("--- ")) {
      const name = fileName(rows.pop().text.slice(4), line.slice(4));
      if (!opening) rows.push((opening = { kind: "file" }));
      file = Object.assign(opening, name);
      opening = null;
    } else rows.push({ kind: "hunk", text: line });
  }
  return rows;
}

/** A header's text: the file's name, and a `note` on it. */
function fileName(before, after) {
  const [from, to] = [before.replace(/^a\//, ""), after.replace(/^b\//, "")];
  if (from === "/dev/null") return { text: to, note: " (new)" };
  if (to === "/dev/null") return { text: from, note: " (deleted)" };
  return { text: from === to ? to : `${from} → ${to}` };
}

/** Gives the highlighters, or null until they have loaded. */
export function useHighlighters() {
  const [highlighters, setHighlighters] = useState(loadedHighlighters);
  useEffect(() => void loadHighlighters().then(setHighlighters), []);
  return highlighters;
}

const piece = ({ text, scope, changed }) =>
  scope || changed ? html`<span class="${scope ? `syntax-${scope}` : ""} ${changed ? "word" : ""}">${markInvisible(text)}</span>` : markInvisible(text);

/** Draws the text of each of a hunk's rows, in colour if there are `highlighters`. */
export function drawCode(highlighters, path, rows) {
  const pieces = highlighters ? highlight(highlighters, path, rows) : rows.map(({ text }) => [{ text }]);
  return pieces.map((each) => html`<span class="exact">${each.map(piece)}</span>`);
}

function line({ kind, sign, text, before, after, note, firstChange }, code) {
  if (kind === "file") return html`<div class="file"><${Linked} text=${text} whole line=${firstChange} draw=${markInvisible} />${note}</div>`;
  if (!sign) return html`<div class=${kind}>${markInvisible(text)}</div>`;
  return html`<div class="line ${kind}">
    <span class="number before" aria-hidden="true">${before}</span>
    <span class="number after" aria-hidden="true">${after}</span>
    <span class="sign">${sign}</span>
    ${code}
  </div>`;
}

/** Splits rows where a file or a hunk starts, and where the colours end. */
function partsOf(rows) {
  const parts = [];
  let path = "";
  rows.forEach((row, index) => {
    if (row.kind === "file") path = row.text;
    const starts = !index || index === COLOURED_ROWS || (!row.sign && !row.text.startsWith("\\"));
    if (starts) parts.push({ path, rows: [], coloured: index < COLOURED_ROWS });
    parts.at(-1).rows.push(row);
  });
  return parts;
}

export function Diff({ text }) {
  const highlighters = useHighlighters();
  function draw({ path, rows, coloured }) {
    const code = drawCode(coloured && highlighters, path, rows);
    return rows.map((row, index) => line(row, code[index]));
  }
  return useMemo(() => html`<div class="diff" role="group" aria-label="Diff">${partsOf(parse(text)).flatMap(draw)}</div>`, [text, highlighters]);
}
