// Finds and writes @mentions, which attach the project's files to a message, as the chat's `input/paths.py` does.
const MENTION = /(?<!\S)@(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\.|[^ \t\n])+))/g;
const BEING_TYPED = /(?<!\S)@(?:"([^"\n]{0,200})|([^\s"]{0,200}))$/;
const MAX_PATH = 1000;

export const mentionOf = (path) => (/^[^\s'"\\]+$/.test(path) ? `@${path}` : path.includes('"') ? `@'${path}'` : `@"${path}"`);

/** Lists each mention's name, with repeats. A bare one comes with and without its closing punctuation. */
export function findMentions(text) {
  const names = [...text.matchAll(MENTION)].flatMap(([, double, single, bare]) => {
    if (!bare) return [double ?? single];
    const name = bare.replace(/\\(.)/g, "$1");
    return name.length < MAX_PATH ? [...new Set([name, name.replace(/[.,;:!?)]+$/, "")])] : [];
  });
  return names.filter((name) => name && name.length < MAX_PATH);
}

/** The names to attach: the text's mentions, less one for each time that a name is in `ignored`. */
export function filesToAttach(text, ignored) {
  const left = new Map();
  for (const name of findMentions(text)) left.set(name, (left.get(name) ?? 0) + 1);
  for (const name of ignored) left.set(name, (left.get(name) ?? 0) - 1);
  return [...left].filter(([, count]) => count > 0).map(([name]) => name);
}

/** The mention that ends at the caret, as its `query` and `start`, or null. */
export function mentionAt(text, caret) {
  const match = BEING_TYPED.exec(text.slice(Math.max(0, caret - 300), caret));
  return match && { query: match[1] ?? match[2], start: caret - match[0].length };
}
