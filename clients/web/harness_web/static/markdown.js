// Renders a model's Markdown as HTML that can neither run nor load anything.
import { splitProse } from "./prose.js";
import DOMPurify from "./vendor/dompurify.mjs";
import { Marked } from "./vendor/marked.mjs";

const LINKABLE = /^(https?:\/\/|mailto:)/i;

const escapeHtml = (text) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

function anchor(href, inner) {
  // `views/links.js` makes a link of the first span, if its address is a file's.
  if (!LINKABLE.test(href)) return `<span title="${escapeHtml(href)}">${inner}</span><span> (${escapeHtml(href)})</span>`;
  return `<a href="${escapeHtml(href)}" title="${escapeHtml(href)}">${inner}</a>`;
}

const marked = new Marked({
  // HTML is never recognised, so it is escaped like any other text.
  tokenizer: { html() {}, tag() {} },
  renderer: {
    link({ href, tokens }) {
      return anchor(href, this.parser.parseInline(tokens));
    },
    // Loading an image would send its host whatever the model put in the URL.
    image: ({ href, text }) => `[image: ${escapeHtml(text)}] (${escapeHtml(href)})`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

// DOMPurify's allowlist is the second line of defence, and the content security policy the third.
const ALLOWED = {
  ALLOWED_TAGS: "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["href", "title", "start", "align"],
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
};

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  if (node.tagName === "A") Object.assign(node, { target: "_blank", rel: "noopener noreferrer" });
});

const mark = (textContent) => Object.assign(document.createElement("mark"), { textContent, dir: "ltr" });

export function toHtml(text) {
  const body = DOMPurify.sanitize(marked.parse(text), { ...ALLOWED, RETURN_DOM: true });
  // Only now has an entity such as &#x202e; become a character.
  for (const node of [...body.querySelectorAll("*")].flatMap((each) => [...each.childNodes])) {
    const parts = node.nodeType === Node.TEXT_NODE ? splitProse(node.data, mark) : [];
    if (parts.length < 2) continue;
    const marks = document.createDocumentFragment();
    for (const part of parts) marks.append(part);
    node.replaceWith(marks);
  }
  for (const block of body.children) block.dir = block.tagName === "PRE" ? "ltr" : "auto";
  // Code has a direction of its own, so it does not decide that of a sentence which starts with it.
  for (const code of body.querySelectorAll("code")) code.dir = "ltr";
  // The keyboard must be able to scroll these sideways.
  for (const box of body.querySelectorAll("pre, table")) box.tabIndex = 0;
  return body.innerHTML;
}
