// Finds the characters that could hide something in text. Python's `harness/formatting.py` has the same two rules.

// The tools whose text is written for a person to read. Python's `formatting.escape_preview` has the same list.
export const PROSE_TOOLS = ["question", "plan", "delegate"];

// Characters that take no room, look like a space or reorder their neighbours.
const INVISIBLE = String.raw`(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]`;
// Those of them that ordinary writing needs, where it needs them. A run of them could carry a message, and is not spared.
const WRITING = [
  String.raw`[\p{Zs}\p{Extended_Pictographic}\u0600-\u0605\u06dd]|\r(?=\n)`,
  String.raw`(?<=\p{Emoji})[\ufe0e\ufe0f]`,
  // Joiners and word breaks: in emoji, and in scripts such as Persian, Hindi and Thai.
  String.raw`(?<=(?![\0-\x7f])[\p{L}\p{M}\p{Emoji}])[\u200b-\u200d]`,
  // A direction mark, which unlike an override cannot reverse letters.
  String.raw`(?<![\u200b-\u200f\u061c])[\u200e\u200f\u061c]`,
].join("|");
// The only emoji that are spelled with tag characters.
const tags = (code) => [...code].map((letter) => String.fromCodePoint(0xe0000 + letter.charCodeAt(0))).join("");
const FLAGS = `\u{1f3f4}(?:${["gbeng", "gbsct", "gbwls"].map(tags).join("|")})\u{e007f}`;

// From a line's first right-to-left letter to its last, with the punctuation that ends them.
const RTL = String.raw`[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]`;
export const RIGHT_TO_LEFT = new RegExp(`(${RTL}(?:.*${RTL})?[?!.؟]*)`, "u");

const IN_CODE = new RegExp(`(${INVISIBLE})`, "gu");
const IN_PROSE = new RegExp(`${FLAGS}|(?=${INVISIBLE})(?!${WRITING})([^])`, "gu");

function escapeCharacter(character) {
  const hex = character.codePointAt(0).toString(16);
  if (hex === "d") return "\\r";
  if (hex.length <= 2) return `\\x${hex.padStart(2, "0")}`;
  return hex.length <= 4 ? `\\u${hex.padStart(4, "0")}` : `\\U${hex.padStart(8, "0")}`;
}

function split(pattern, text, mark) {
  const parts = [];
  let from = 0;
  for (const { 1: hidden, index } of text.matchAll(pattern)) {
    if (!hidden) continue;
    parts.push(text.slice(from, index), mark(escapeCharacter(hidden)));
    from = index + hidden.length;
  }
  return [...parts, text.slice(from)];
}

/** Splits a command, path or diff into plain text and `mark(escape)` for every invisible character. */
export const splitCode = (text, mark) => split(IN_CODE, text, mark);
/** Does the same for prose, where emoji, no-break spaces and the marks of right-to-left writing stay as they are. */
export const splitProse = (text, mark) => split(IN_PROSE, text, mark);
