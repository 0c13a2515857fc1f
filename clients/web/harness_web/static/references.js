// Finds what may be a file's name, with its line, in a model's text or a command's output.

// A Python traceback's frame, or a word and then a position as compilers and links write it.
const POSITION = String.raw`(?::(?<line>\d+)(?::(?<column>\d+)|-\d+)?|\((?<line2>\d+), ?(?<column2>\d+)\)|#L(?<line3>\d+)(?:-L?\d+)?)?`;
const WORD = String.raw`[\p{L}\p{M}\p{N}_@+~/-]`;
const IN_TEXT = new RegExp(String.raw`"(?<quoted>[^"\n]{1,500})", line (?<line4>\d+)|(?<path>(?:\.{0,2}${WORD})+)${POSITION}`, "gu");
const WHOLE = new RegExp(String.raw`^(?<path>[^\n]{1,500}?)${POSITION}$`, "u");
const MAX_REFERENCES = 300;
const MAX_SEARCHED = 100_000;

function referenceOf({ groups, index, 0: written }) {
  const { path, quoted, line, line2, line3, line4, column, column2 } = groups;
  const number = (digits) => (digits ? Number(digits) : undefined);
  return { path: path ?? quoted, line: number(line ?? line2 ?? line3 ?? line4), column: number(column ?? column2), start: index, end: index + written.length };
}

/** Reads all of a text as one reference, so that its name may have spaces. */
export function wholeReference(text) {
  const match = WHOLE.exec(text);
  return match && referenceOf(match);
}

/** Lists the words that look like paths, each with its `path`, `line`, `column`, `start` and `end`. */
export function findReferences(text) {
  const all = [...text.slice(0, MAX_SEARCHED).matchAll(IN_TEXT)].map(referenceOf);
  return all.filter(({ path, line }) => /\p{L}/u.test(path) && (line || /[./]/.test(path))).slice(0, MAX_REFERENCES);
}

/** The line at which a unified diff first changes the new file. */
export function firstChangedLine(diff) {
  const [, start, context] = /^@@ -\S+ \+(\d+).*\n((?: .*\n)*)/m.exec(diff) ?? [];
  return start && Number(start) + context.split("\n").length - 1;
}
