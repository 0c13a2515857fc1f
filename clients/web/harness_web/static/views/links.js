// Turns the names of files that exist into links, where a host can open them. A link has no address: it can only open a file.
import { findReferences, wholeReference } from "../references.js";
import { createContext, html, useContext, useEffect, useState } from "../vendor/htm-preact.mjs";

/** A session's files in an editor, as `existing(paths)` and `open({ path, line, column })`. The web app has none. */
export const Files = createContext(null);

/** Finds the references to files that exist. With `whole`, all of the text is first tried as one name. */
async function resolve(files, text, whole) {
  const entire = whole && wholeReference(text);
  const parts = findReferences(text);
  const names = [entire, ...parts].filter(Boolean).map(({ path }) => path);
  const existing = new Set(names.length ? await files.existing(names) : []);
  return existing.has(entire?.path) ? [entire] : parts.filter(({ path }) => existing.has(path));
}

function linkProperties(files, { path, line, column }) {
  function open(event) {
    // A click that ends a selection is for copying.
    if (event.type === "click" && !getSelection().isCollapsed && getSelection().containsNode(event.target, true)) return;
    // The link may be in the summary of a section, which must not open too.
    event.preventDefault();
    files.open({ path, line, column });
  }
  const title = `Open ${path}${line ? ` at line ${line}` : ""}`;
  return { className: "file-link", role: "link", tabIndex: 0, title, onclick: open, onkeydown: (event) => void (event.key === "Enter" && open(event)) };
}

/** Splits a text at its references, and draws the pieces with `plain` and `link`. */
function pieces(text, references, plain, link) {
  const drawn = references.flatMap((each, index) => [
    plain(text.slice(references[index - 1]?.end ?? 0, each.start)),
    link(each, plain(text.slice(each.start, each.end))),
  ]);
  return [...drawn, plain(text.slice(references.at(-1)?.end ?? 0))];
}

/** Plain text with links. `line` serves for a name that has none, and the files are looked for again when `version` changes. */
export function Linked({ text, whole = false, line, version, draw = (piece) => piece }) {
  const files = useContext(Files);
  const [found, setFound] = useState(null);
  useEffect(() => {
    let current = true;
    if (files) resolve(files, text, whole).then((references) => current && setFound({ text, references }));
    return () => (current = false);
  }, [files, text, version]);
  const link = (reference, label) => html`<span ...${linkProperties(files, { ...reference, line: reference.line ?? line })}>${label}</span>`;
  return pieces(text, found?.text === text ? found.references : [], draw, link);
}

function decoded(address) {
  try {
    return decodeURIComponent(address.replace(/^file:\/\//, ""));
  } catch {
    return address;
  }
}

/** Adds links to rendered Markdown: for its own links to files, then for code spans and prose. */
export async function linkMarkdown(files, root) {
  const targets = [...root.querySelectorAll("span[title]")].map(async (label) => {
    const reference = wholeReference(decoded(label.title));
    if (!reference || label.closest("a") || !(await files.existing([reference.path])).length) return;
    // The address that follows the label is no longer needed.
    label.nextSibling.remove();
    Object.assign(label, linkProperties(files, reference));
  });
  await Promise.all(targets);
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.parentElement.closest("a, .file-link")) continue;
    const link = (reference, textContent) => Object.assign(document.createElement("span"), linkProperties(files, reference), { textContent });
    resolve(files, node.data, node.parentElement.matches("code")).then(
      (references) => references.length && node.replaceWith(...pieces(node.data, references, String, link)),
    );
  }
}
