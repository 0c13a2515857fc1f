// The message box, with its keys, its Send, Queue and Steer buttons, and the session's mode and model.
import { findCommand } from "../commands/table.js";
import { findMentions } from "../mentions.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { Chips, Outbox } from "./chips.js";
import { Menu, useCompletion } from "./completion.js";
import { useWatch } from "./hooks.js";
import { Button, ErrorMessage } from "./parts.js";
import { useRestore } from "./restore.js";
import { paste, useDrop } from "./transfers.js";

// A touch keyboard has no Shift+Enter, so there Enter makes a new line.
const touch = matchMedia("(pointer: coarse)");
// The key code of a key that an input method has taken. Safari gives only this for the Enter that ends a composition.
const IME_KEY = 229;

/** Steps through the session's earlier messages, from an empty box and for as long as the recalled one is not edited. */
function useHistory(feed, draft) {
  const shown = useRef(null);
  const browsing = shown.current?.text === draft.message.text;
  function recall(steps) {
    if (!browsing && (draft.message.text || steps > 0)) return false;
    const all = feed.events.filter(({ type, by, text }) => type === "user_message" && by && text);
    const messages = all.filter(({ text }, index) => text !== all[index + 1]?.text);
    const at = browsing ? messages.findIndex(({ seq }) => seq >= shown.current.seq) : messages.length;
    if (at + steps < 0) return false;
    shown.current = messages[at + steps] ?? null;
    const { text = "", attachments = [] } = shown.current ?? {};
    // It attaches what it did the first time, and no more.
    draft.edit({ text, ignored: findMentions(text).filter((name) => !attachments.some(({ path }) => path === name)) });
    return true;
  }
  return { browsing, recall };
}

function Options({ info, draft, offered, onOffer }) {
  const picker = useRef();
  function picked({ target }) {
    draft.attach([...target.files]);
    target.value = "";
  }
  const choice = (name, label) =>
    html`<button type="button" class=${name} aria-label="Change the ${name}: ${info[name]}" title=${info[name]} aria-haspopup="listbox"
      aria-expanded=${String(offered === name)} onMouseDown=${(event) => event.preventDefault()}
      onClick=${() => onOffer(offered === name ? null : name)}><span class="clip">${label}</span></button>`;
  return html`<div class="options" data-mode=${info.mode}>
    <input type="file" multiple hidden ref=${picker} onChange=${picked} />
    <button type="button" title="Attach images or text files" onClick=${() => picker.current.click()}>+ Attach</button>
    ${choice("mode", info.mode)} ${choice("model", info.model.slice(info.model.indexOf("/") + 1))}
  </div>`;
}

export function Composer({ store, feed, info }) {
  const { session_id, status, stop_reason } = info;
  const { connection } = store;
  const draft = store.draftOf(session_id);
  useWatch(draft);
  const { text } = draft.message;
  const input = useRef();
  const [caret, setCaret] = useState(0);
  // The command whose choices a button has opened, such as "mode".
  const [offered, setOffered] = useState(null);
  // While /new or /fork runs, a message would go to the session that is being left.
  const [switching, setSwitching] = useState(false);
  const history = useHistory(feed, draft);
  const menu = useCompletion({ store, info }, { text, caret, offered, quiet: history.browsing });
  const dragging = useDrop(draft, info);
  const nothingToDo = () => draft.show({ output: "There is nothing to take back." });
  const restore = useRestore({ connection, feed, info, onDone: (event) => event || nothingToDo() });
  // The error of an undo shows until something else is sent.
  const [restoring, setRestoring] = useState(false);
  const runRestore = (method, params) => (setRestoring(true), restore.run(method, params));
  const chips = store.hostChips(info);
  const working = status === "running" || (status === "paused" && stop_reason?.startsWith("awaiting_"));
  const blocked = switching || !connection.online;
  const off = blocked || draft.empty;

  useLayoutEffect(() => {
    input.current.style.height = "auto";
    input.current.style.height = `${input.current.scrollHeight + 2}px`;
  }, [text]);

  // On a touch screen, the keyboard would cover what has just appeared.
  const focus = () => touch.matches || input.current?.focus();
  useLayoutEffect(() => {
    if (draft.wantsFocus && document.hasFocus()) focus();
    draft.wantsFocus = false;
  }, []);

  // A rewound message goes in above the draft.
  const returned = store.returned.get(session_id);
  useLayoutEffect(() => {
    if (!store.returned.delete(session_id)) return;
    if (!`\n\n${text}\n\n`.includes(`\n\n${returned}\n\n`)) draft.put({ text: returned });
    focus();
  }, [returned]);

  function offer(name) {
    setOffered(name);
    focus();
  }

  async function runCommand(command, typed) {
    if (command.switches) setSwitching(true);
    await draft.run(typed, () => command.run({ store, feed, info: store.sessions.get(session_id), offer, restore: runRestore }));
    if (command.switches) setSwitching(false);
  }

  /** Empties the box at once, so that what is typed next is another message. */
  function send(delivery) {
    if (blocked || draft.empty) return;
    // The next key may come before the next drawing.
    input.current.value = "";
    setRestoring(false);
    const typed = draft.message.text;
    const command = findCommand(typed);
    if (command) {
      draft.edit({ text: "" });
      return runCommand(command, typed);
    }
    const params = Object.assign({ delivery }, ...chips.map((chip) => chip.params));
    draft.send({ ...draft.take(), params }, () => chips.forEach((chip) => chip.sent?.()));
  }

  function pick(item) {
    if (item.command) {
      if (!offered) draft.edit({ text: (input.current.value = "") });
      setOffered(null);
      return runCommand(findCommand(item.command), "");
    }
    const end = item.caret ?? item.text.length;
    input.current.value = item.text;
    input.current.setSelectionRange(end, end);
    input.current.focus();
    onInput();
  }

  function onInput() {
    setOffered(null);
    setCaret(input.current.selectionStart);
    draft.edit({ text: input.current.value });
  }

  /** Returns whether the menu has used the key. */
  function menuKey(key) {
    const item = menu.items[menu.active];
    if (key === "Escape" && offered) setOffered(null);
    else if (!menu.items.length) return false;
    else if (key === "Escape") menu.close();
    else if (key === "ArrowDown" || key === "ArrowUp") menu.move(key === "ArrowUp" ? -1 : 1);
    else if (key === "Tab" && item && !item.command) pick(item);
    else if (key === "Enter" && item && !item.complete) pick(item);
    else return key === "Enter" && Boolean(offered);
    return true;
  }

  /** Returns whether the box has used the key. */
  function boxKey(key) {
    const { value, selectionStart } = input.current;
    if (key === "ArrowUp") return !value.slice(0, selectionStart).includes("\n") && history.recall(-1);
    if (key === "ArrowDown") return !value.slice(selectionStart).includes("\n") && history.recall(1);
    if (key === "Enter" && !touch.matches) send("queue");
    else if (key === "Escape" && working) connection.call("session/cancel", { session_id }).catch(({ message }) => draft.show({ error: message }));
    else return false;
    return true;
  }

  function onKeyDown(event) {
    const { key, shiftKey, altKey, isComposing, keyCode, repeat } = event;
    if (shiftKey || altKey || isComposing || keyCode === IME_KEY) return;
    // A held key must not go on from closing the menu to stopping the turn, or from completing to sending.
    const held = repeat && (key === "Escape" || (key === "Enter" && !touch.matches));
    if (held || menuKey(key) || boxKey(key)) event.preventDefault();
  }

  const trackCaret = () => setCaret(input.current.selectionStart);
  return html`<div class="composer ${dragging ? "dragging" : ""}">
    <${ErrorMessage} text=${draft.error} />
    ${restoring && html`<div class="restoring">${restore.view}</div>`}
    ${draft.output &&
    html`<div class="command-output row">
      <pre class="grow" role="status" tabindex="0">${draft.output}</pre>
      <${Button} onClick=${() => draft.show({})}>Close<//>
    </div>`}
    <${Outbox} draft=${draft} online=${connection.online} />
    <${Menu} menu=${menu} onPick=${pick} />
    <${Chips} chips=${chips} draft=${draft} />
    <div class="row">
      <textarea class="grow" rows="1" aria-label="Message" placeholder="Message, / or @" ref=${input} value=${text}
        aria-autocomplete="list" aria-controls=${menu.items.length ? "completions" : null}
        aria-activedescendant=${menu.items[menu.active] ? `completion-${menu.active}` : null}
        onInput=${onInput} onKeyDown=${onKeyDown} onKeyUp=${trackCaret} onClick=${trackCaret}
        onPaste=${(event) => paste(draft, event)}></textarea>
      ${working &&
      html`<${Button} off=${off} onClick=${() => send("steer")} title="The model reads it after its current calls">
        Steer
      <//>`}
      <${Button} kind="primary" off=${off} onClick=${() => send("queue")} title=${working ? "It starts the next turn" : ""}>
        ${working ? "Queue" : "Send"}
      <//>
    </div>
    <${Options} info=${info} draft=${draft} offered=${offered} onOffer=${offer} />
  </div>`;
}
