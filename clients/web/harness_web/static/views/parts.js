// Small views that several screens use.
import { toHtml } from "../markdown.js";
import { html, useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/htm-preact.mjs";
import { relativePath, sessionState } from "../labels.js";
import { Files, linkMarkdown } from "./links.js";

// Characters that take no room, look like a space or reorder their neighbours.
const HIDDEN = /((?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

function escapeCharacter(character) {
  const hex = character.codePointAt(0).toString(16);
  if (hex === "d") return "\\r";
  if (hex.length <= 2) return `\\x${hex.padStart(2, "0")}`;
  return hex.length <= 4 ? `\\u${hex.padStart(4, "0")}` : `\\U${hex.padStart(8, "0")}`;
}

/** Shows invisible characters as marked escapes, so that nothing can hide in text that a person approves. */
export function markInvisible(text) {
  return text.split(HIDDEN).map((part, index) => (index % 2 ? html`<mark>${escapeCharacter(part)}</mark>` : part));
}

/** Files are not looked for while the text is `streaming`. */
export function Markdown({ text, streaming = false }) {
  const __html = useMemo(() => toHtml(text), [text]);
  const files = useContext(Files);
  const root = useRef();
  useEffect(() => void (files && !streaming && linkMarkdown(files, root.current)), [__html, streaming]);
  return html`<div class="markdown" ref=${root} dangerouslySetInnerHTML=${{ __html }}></div>`;
}

export function FileList({ paths, folder }) {
  return html`<ul>${paths.map((path) => html`<li><code>${markInvisible(relativePath(path, folder))}</code></li>`)}</ul>`;
}

export function Badge({ tone = "plain", children }) {
  return html`<span class="badge ${tone}">${children}</span>`;
}

export function StateBadge({ info }) {
  const [label, tone] = sessionState(info);
  return html`<${Badge} tone=${tone}>${label}<//>`;
}

export function ErrorMessage({ text }) {
  return text ? html`<p class="notice bad" role="alert">${text}</p>` : null;
}

/** A screen's heading. It takes the focus, so that a screen reader says where a link has led. */
export function Heading({ children }) {
  const heading = useRef();
  // In an editor's panel, it must not take the focus from the file being typed in.
  useLayoutEffect(() => void (document.hasFocus() && heading.current.focus({ preventScroll: true })), []);
  return html`<h1 tabindex="-1" ref=${heading}>${children}</h1>`;
}

/** A collapsible section, whose content is drawn only while it is open. */
export function Collapsible({ summary, kind = "", children }) {
  const [open, setOpen] = useState(false);
  return html`<details class="fold ${kind}" onToggle=${(event) => setOpen(event.target.open)}>
    <summary>${summary}</summary>
    ${open && children}
  </details>`;
}

/**
 * A button that ignores clicks while `off`, and then says `why`. Unlike a disabled one, it keeps the keyboard's focus.
 * `guard` names what it would approve or destroy, such as a version: `taps.js` holds it for a moment when that changes.
 */
export function Button({ off = false, why, guard, kind = "", type = "button", onClick, children, ...rest }) {
  const click = (event) => (off ? event.preventDefault() : onClick?.(event));
  return html`<button type=${type} class=${kind} aria-disabled=${String(Boolean(off))} data-off=${String(Boolean(off))}
    data-why=${why || null} data-guard=${guard} onClick=${click} ...${rest}>
    ${children}
  </button>`;
}

export function formHandler(handler) {
  return (event) => {
    event.preventDefault();
    handler(Object.fromEntries(new FormData(event.target)));
  };
}
