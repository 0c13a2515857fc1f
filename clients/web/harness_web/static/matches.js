// Finds a search's words in the page. The daemon's `store/event_text.py` reads a query in the same way.

const foldCharacter = (character) => {
  const plain = character.normalize("NFD").replace(/[\u0300-\u036f]/g, "").normalize("NFC").toLowerCase().replace("ς", "σ");
  return plain.length === character.length ? plain : character;
};

/** Drops case and accents, and keeps the text's length, so that an offset fits the original too. */
const fold = (text) => text.replace(/[A-Z]|[^\0-\x7f]/gu, foldCharacter);

function patternOf(query) {
  const words = [...fold(query.normalize("NFC")).matchAll(/["“]([^"“”]+)["”](?!\S)|(\S+)/g)];
  const terms = words.map(([all, phrase, word]) => phrase?.trim() ?? (word.replace(/^["“”]+|["“”]+$/g, "").replace(/[*?,]+$/, "") || all));
  const source = (term) => (/^[a-z0-9]/.test(term) ? "(?<![a-z0-9])" : "") + term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return new RegExp(terms.filter(Boolean).sort((a, b) => b.length - a.length).map(source).join("|") || "(?!)", "g");
}

export const hasMatch = (text, query) => patternOf(query).test(fold(text));

/** Gives a range for each of the query's words in an element's text. */
export function rangesOf(element, query) {
  const pattern = patternOf(query);
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const ranges = [];
  for (let node; (node = walker.nextNode()); ) {
    for (const { index, 0: text } of fold(node.data).matchAll(pattern)) {
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + text.length);
      ranges.push(range);
    }
  }
  return ranges;
}
