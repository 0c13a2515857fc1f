// Small views that several screens use.
import { toHtml } from "../markdown.js";
import { RIGHT_TO_LEFT, splitCode, splitProse } from "../prose.js";
import { html, useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/htm-preact.mjs";
import { relativePath, sessionState } from "../labels.js";
import { Files, linkMarkdown } from "./links.js";

const mark = (escape) => html`<mark dir="ltr">${escape}</mark>`;

/** Shows invisible characters as marked escapes, so that nothing can hide in a command, a path or a diff. */
export const markInvisible = (text) => splitCode(text, mark);

/** Shows what a reason quotes as code. With more backticks, some may be the command's own, so all stay. */
export function markReason(text) {
  const parts = text.split("`").map(markInvisible);
  return parts.length === 3 ? html`${parts[0]}<code>${parts[1]}</code>${parts[2]}` : markInvisible(text);
}

/** Does the same for prose, where only what could hide or reverse text is marked. */
export const markProse = (text) => splitProse(text, mark);

/** Shows what a person or a model wrote. Each paragraph runs in its own direction, apart from its surroundings. */
export function Prose({ text, as = "span", kind = "" }) {
  return html`<${as} class="prose ${kind}" dir="auto">${markProse(text ?? "")}<//>`;
}

/** Shows a sentence of Harness's own, which may quote a title, a reason or an answer in a right-to-left script. */
export function markSentence(text) {
  return text.split(RIGHT_TO_LEFT).map((part, index) => (index % 2 ? html`<bdi>${markProse(part)}</bdi>` : markProse(part)));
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
  return text ? html`<p class="notice bad" role="alert">${markSentence(text)}</p>` : null;
}

/** A screen's heading. It takes the focus, so that a screen reader says where a link has led. */
export function Heading({ children }) {
  const heading = useRef();
  // In an editor's panel, it must not take the focus from the file being typed in.
  useLayoutEffect(() => void (document.hasFocus() && heading.current.focus({ preventScroll: true })), []);
  return html`<h1 tabindex="-1" ref=${heading}>${children}</h1>`;
}

/** A collapsible section, whose content is drawn only while it is open. */
export function Collapsible({ summary, kind = "", startOpen = false, children }) {
  const [toggled, setOpen] = useState(null);
  const open = toggled ?? startOpen;
  return html`<details class="fold ${kind}" open=${open} onToggle=${(event) => setOpen(event.target.open)}>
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
