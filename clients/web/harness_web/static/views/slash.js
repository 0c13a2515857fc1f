// The menu that completes a slash command's name in the message box.
import { menuOf } from "../commands.js";
import { html } from "../vendor/htm-preact.mjs";
import { useRequest } from "./hooks.js";

/** Lists the commands that `text` is a prefix of. They are listed afresh each time, since files come and go. */
export function useSlashCommands(connection, session_id, text) {
  const open = /^\/[^\s/]*$/.test(text);
  // If the request fails there is no menu, but a command can still be typed.
  const listed = useRequest(connection, "session/commands", { session_id }, session_id, open);
  const typed = text.slice(1).toLowerCase();
  // A skill that a built-in command hides is listed as `skill:NAME`.
  const fits = ({ name }) => [typed, `skill:${typed}`].some((start) => name.toLowerCase().startsWith(start));
  return open ? menuOf(listed).filter(fits) : [];
}

export function SlashMenu({ commands, onPick }) {
  if (!commands.length) return null;
  return html`<ul class="slash-menu" aria-label="Commands">
    ${commands.map(
      (command) => html`<li key=${command.name}>
        <button type="button" onClick=${() => onPick(command)}>
          <code>/${command.name}</code>
          <span class="quiet">${command.description} ${command.hint && html`<i>· ${command.hint}</i>`}</span>
        </button>
      </li>`,
    )}
  </ul>`;
}
