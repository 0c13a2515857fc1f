// Works out the syntax colours and changed words of a diff's rows. The result is text and class names, never HTML.
import { basename } from "./labels.js";

// A grammar's patterns can take very long on minified code.
const MAX_LINE = 1000;
const MAX_WORD_EDITS = 100;
// Below this share of common text, two lines are not versions of each other, and marks would be noise.
const MIN_COMMON = 0.4;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };
const LANGUAGES = { "cargo.lock": "toml", "uv.lock": "toml", "poetry.lock": "toml", pyi: "python", vue: "xml", svelte: "xml" };

let loading;
export let loadedHighlighters = null;

/** Loads highlight.js and jsdiff. Gives null if that fails, and the diff then stays plain. */
export function loadHighlighters() {
  loading ??= Promise.all([import("./vendor/highlight.mjs"), import("./vendor/jsdiff.js")]).then(
    // A browser runs jsdiff's build as a script, and a bundler takes it for CommonJS.
    ([hljs, jsdiff]) => (loadedHighlighters = { hljs: hljs.default, jsdiff: jsdiff.default ?? globalThis.Diff }),
    () => (loading = null),
  );
  return loading;
}

/** Gives the scope, such as "keyword", of each character of each line. */
function scopesOf(hljs, language, lines) {
  const source = lines.map((line) => (line.length > MAX_LINE ? "" : line)).join("\n");
  const { value } = hljs.highlight(source, { language, ignoreIllegals: true });
  const [open, found] = [[], [[]]];
  for (const [whole, scope, text] of value.matchAll(/<span class="([^"]*)">|<\/span>|([^<]+)/g)) {
    if (whole === "</span>") open.pop();
    else if (text === undefined) open.push(/^hljs-([\w-]+)/.exec(scope)?.[1]);
    else {
      for (const character of text.replace(/&[#\w]+;/g, (entity) => ENTITIES[entity]).split("")) {
        if (character === "\n") found.push([]);
        else found.at(-1).push(open.at(-1));
      }
    }
  }
  return found;
}

/** Gives, for two versions of a line, whether each character is in a changed word. */
function changedWords(jsdiff, before, after) {
  const short = before.length <= MAX_LINE && after.length <= MAX_LINE;
  const parts = (short && jsdiff.diffWordsWithSpace(before, after, { maxEditLength: MAX_WORD_EDITS })) || [];
  const common = parts.reduce((sum, { added, removed, value }) => sum + (added || removed ? 0 : value.trim().length), 0);
  if (common < MIN_COMMON * Math.min(before.trim().length, after.trim().length)) return [[], []];
  const side = (own, other) => parts.filter((part) => !part[other]).flatMap((part) => Array(part.value.length).fill(part[own]));
  return [side("removed", "added"), side("added", "removed")];
}

/** Pairs each run of removed rows, line by line, with the added rows that follow it. */
function* pairsOf(rows) {
  let [removed, next] = [[], 0];
  for (const row of rows) {
    if (row.kind === "same" || (row.kind === "removed" && next)) [removed, next] = [[], 0];
    if (row.kind === "removed") removed.push(row);
    else if (row.kind === "added" && next++ < removed.length) yield [removed[next - 1], row];
  }
}

/** Splits the text of each of a hunk's rows into pieces, as `{ text, scope, changed }`. */
export function highlight({ hljs, jsdiff }, path, rows) {
  const name = basename(path).toLowerCase();
  const language = [name, name.split(".").at(-1)].map((each) => (Object.hasOwn(LANGUAGES, each) ? LANGUAGES[each] : each)).find(hljs.getLanguage);
  const [scopes, words] = [new Map(), new Map()];
  for (const other of language ? ["added", "removed"] : []) {
    const side = rows.filter(({ kind, sign }) => sign && kind !== other);
    const found = scopesOf(hljs, language, side.map(({ text }) => text));
    side.forEach((row, index) => scopes.set(row, found[index]));
  }
  for (const pair of pairsOf(rows)) changedWords(jsdiff, pair[0].text, pair[1].text).forEach((marks, side) => words.set(pair[side], marks));
  return rows.map((row) => {
    if (row.text.length > MAX_LINE) return [{ text: row.text }];
    const pieces = [];
    let index = 0;
    for (const character of row.text) {
      const [scope, changed, last] = [scopes.get(row)?.[index], Boolean(words.get(row)?.[index]), pieces.at(-1)];
      if (last && last.scope === scope && last.changed === changed) last.text += character;
      else pieces.push({ text: character, scope, changed });
      index += character.length;
    }
    return pieces;
  });
}
