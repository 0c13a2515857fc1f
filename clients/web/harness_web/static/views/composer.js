// The message box, with its Send, Queue and Steer buttons.
import { findCommand } from "../commands.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { Chips } from "./chips.js";
import { useSettled } from "./guards.js";
import { useAction, useDraft } from "./hooks.js";
import { Button, ErrorMessage } from "./parts.js";
import { SlashMenu, useSlashCommands } from "./slash.js";

// A touch keyboard has no Shift+Enter, so there Enter makes a new line.
const touch = matchMedia("(pointer: coarse)");

export function Composer({ store, feed, info }) {
  const { session_id, status, stop_reason } = info;
  const { connection } = store;
  const draft = useDraft(session_id);
  const action = useAction();
  const input = useRef();
  // What a command such as /status has to say.
  const [output, setOutput] = useState("");
  const commands = useSlashCommands(connection, session_id, draft.text);
  const chips = store.hostChips(info);
  const working = status === "running" || (status === "paused" && stop_reason?.startsWith("awaiting_"));
  // The second half of a double tap on Rewind must not send the message that it has just returned.
  const [returns, setReturns] = useState(0);
  const settled = useSettled(returns) || !returns;
  const off = action.busy || !connection.online || !draft.text.trim() || !settled;

  useLayoutEffect(() => {
    input.current.style.height = "auto";
    input.current.style.height = `${input.current.scrollHeight + 2}px`;
  }, [draft.text]);

  // A rewound message goes in above the draft.
  const returned = store.returned.get(session_id);
  useLayoutEffect(() => {
    if (!store.returned.delete(session_id)) return;
    if (!`\n\n${draft.text}\n\n`.includes(`\n\n${returned}\n\n`)) draft.write([returned, draft.text].filter(Boolean).join("\n\n"));
    setReturns(returns + 1);
    // On a touch screen, the keyboard would cover the report of the rewind.
    if (!touch.matches) input.current.focus();
  }, [returned]);

  const send = (delivery) =>
    action.run(async () => {
      const command = findCommand(draft.text);
      setOutput("");
      if (command) setOutput(await command({ store, feed, info }));
      else {
        const extra = Object.assign({}, ...chips.map(({ params }) => params));
        await connection.call("session/send", { ...extra, session_id, text: draft.text, delivery, key: draft.key, expand: true });
        for (const chip of chips) chip.sent?.();
      }
      draft.sent(draft.key);
    });

  function pick({ name }) {
    draft.write(`/${name} `);
    input.current.focus();
  }

  function onKeyDown(event) {
    if (event.key === "Tab" && !event.shiftKey && commands.length) {
      event.preventDefault();
      pick(commands[0]);
    }
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || touch.matches) return;
    event.preventDefault();
    if (!off) send("queue");
  }

  return html`<div class="composer">
    <${ErrorMessage} text=${action.error} />
    ${output &&
    html`<div class="command-output row">
      <pre class="grow" role="status" tabindex="0">${output}</pre>
      <${Button} onClick=${() => setOutput("")}>Close<//>
    </div>`}
    <${SlashMenu} commands=${commands} onPick=${pick} />
    <${Chips} chips=${chips} />
    <div class="row">
      <textarea class="grow" rows="1" aria-label="Message" placeholder="Message" ref=${input} value=${draft.text}
        onInput=${({ target }) => draft.write(target.value)} onKeyDown=${onKeyDown}></textarea>
      ${working &&
      html`<${Button} off=${off} onClick=${() => send("steer")} title="The model reads it after its current calls">
        Steer
      <//>`}
      <${Button} kind="primary" off=${off} onClick=${() => send("queue")} title=${working ? "It starts the next turn" : ""}>
        ${working ? "Queue" : "Send"}
      <//>
    </div>
  </div>`;
}
