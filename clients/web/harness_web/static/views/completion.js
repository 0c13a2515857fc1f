// The menu above the message box, which completes a command, a command's argument or an @mention.
import { choicesOf, menuOf } from "../commands/table.js";
import { mentionAt, mentionOf } from "../mentions.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { useRequest } from "./hooks.js";
import { markInvisible } from "./parts.js";

// An item has a `label`, and either the `text` and `caret` that the box gets or a `command` to run.
// It is `complete` if it is typed out already, so that Enter sends.

function useCommands({ store, info: { session_id } }, text) {
  const open = /^\/[^\s/]*$/.test(text);
  // They are listed afresh each time, since files come and go. If that fails, a skill can still be typed.
  const listed = useRequest(store.connection, "session/commands", { session_id }, session_id, open);
  if (!open) return null;
  const typed = text.slice(1).toLowerCase();
  // A skill that a built-in command hides is listed as `skill:NAME`.
  const fits = ({ name }) => [typed, `skill:${typed}`].some((start) => name.toLowerCase().startsWith(start));
  const items = menuOf(listed).filter(fits).map(({ name, description, hint }) => {
    return { label: `/${name}`, description, hint, text: `/${name} `, complete: name === typed };
  });
  return { label: "Commands", items: items.sort((a, b) => b.complete - a.complete) };
}

/** The values of the argument that is being typed, or of the command that is `offered` by a button. */
function useChoices(context, text, offered) {
  const [, name, typed] = offered ? [, offered, ""] : (/^\/(\w+) (\S*)$/.exec(text) ?? []);
  const list = choicesOf(name);
  const [listed, setListed] = useState({});
  useEffect(() => {
    let current = true;
    if (list) Promise.resolve(list(context)).then((choices) => current && setListed({ name, choices }));
    return () => (current = false);
  }, [list]);
  if (!list || listed.name !== name) return null;
  const choices = listed.choices.filter(({ value }) => value.toLowerCase().includes(typed.toLowerCase()));
  // A model's whole name means that model, though it may be part of a listed one's.
  if (/.\/./.test(typed) && !choices.some(({ value }) => value === typed)) choices.unshift({ value: typed });
  const items = choices.map(({ value, description }) => {
    return { label: value, description, command: `/${name} ${value}`, current: value === context.info[name] };
  });
  const start = items.findIndex(({ label, current }) => (typed ? label === typed : current));
  // Until an effort is chosen there is none, and Enter must not set one.
  return { label: `Choices of ${name}`, items, start: typed ? Math.max(start, 0) : start };
}

function hasInOrder(path, query) {
  let at = 0;
  return [...query.toLowerCase()].every((letter) => (at = path.toLowerCase().indexOf(letter, at) + 1));
}

function useFiles({ store, info: { session_id, folder } }, text, caret) {
  const mention = folder ? mentionAt(text, caret) : null;
  const query = mention?.query;
  const { paths = [], partial } = useRequest(store.connection, "session/files", { session_id, query }, query, Boolean(mention));
  if (!mention) return null;
  // The last answer serves until the next one comes.
  const items = paths.filter((path) => hasInOrder(path, query)).map((path) => {
    const before = `${text.slice(0, mention.start)}${mentionOf(path)} `;
    const complete = mentionOf(path) === text.slice(mention.start, caret);
    return { label: path, text: before + text.slice(caret).replace(/^ /, ""), caret: before.length, complete };
  });
  return { label: "Files", partial, items: items.sort((a, b) => b.complete - a.complete) };
}

/** Gives the menu for the box's text: its `items`, the `active` one's index, `move(steps)` and `close()`. */
export function useCompletion(context, { text, caret, offered, quiet }) {
  const [choices, commands, files] = [useChoices(context, text, offered), useCommands(context, text), useFiles(context, text, caret)];
  const { label, partial, items = [], start = 0 } = (offered ? choices : !quiet && (choices ?? commands ?? files)) || {};
  // What the keys have done to the menu holds until the text changes. The mark follows its item if the list does.
  const state = useRef({});
  const [, redraw] = useState();
  const key = `${offered} ${text}`;
  if (state.current.key !== key) state.current = { key };
  const change = (fields) => redraw((state.current = { key, ...fields }));
  const marked = items.findIndex((each) => each.label === state.current.marked);
  const active = marked < 0 ? start : marked;
  return {
    label,
    partial: partial && !state.current.closed,
    items: state.current.closed ? [] : items,
    active,
    move: (steps) => change({ marked: items.at((active + steps) % items.length).label }),
    close: () => change({ closed: true }),
  };
}

export function Menu({ menu, onPick }) {
  return html`<${Items} menu=${menu} onPick=${onPick} />
    ${menu.partial && html`<p class="menu-note quiet" role="status">Too many files to offer them all. Start with a folder, as in @src/</p>`}`;
}

function Items({ menu: { label, items, active }, onPick }) {
  const list = useRef();
  useLayoutEffect(() => void list.current?.children[active]?.scrollIntoView({ block: "nearest" }), [active, items.length]);
  if (!items.length) return null;
  // A press leaves the focus in the box, and so a phone's keyboard where it is.
  return html`<ul class="menu" id="completions" role="listbox" aria-label=${label} tabindex="-1" ref=${list}
    onMouseDown=${(event) => event.preventDefault()}>
    ${items.map(
      (item, index) => html`<li key=${item.label} id="completion-${index}" role="option" aria-selected=${String(index === active)}
        onClick=${() => onPick(item)}>
        <code>${markInvisible(item.label)}${item.current && " ✓"}</code>${" "}
        <span class="quiet clip" title=${item.description}>${item.description} ${item.hint && html`<i>· ${item.hint}</i>`}</span>
      </li>`,
    )}
  </ul>`;
}
