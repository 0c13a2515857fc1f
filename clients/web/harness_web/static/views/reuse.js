// The button that returns a withdrawn message, such as one that a cancel dropped, to the message box.
import { html } from "../vendor/htm-preact.mjs";
import { useAction, useWatch } from "./hooks.js";
import { Button, ErrorMessage } from "./parts.js";

export function Reuse({ draft, message }) {
  useWatch(draft);
  const action = useAction();
  const inBox = message.text ? `\n\n${draft.message.text}\n\n`.includes(`\n\n${message.text}\n\n`) : draft.message.attachments.length > 0;
  return html`<${Button} kind="link" off=${action.busy || inBox} onClick=${() => action.run(() => draft.reuse(message))}>
      ${inBox ? "In the message box" : "Edit and resend"}
    <//>
    <${ErrorMessage} text=${action.error} />`;
}
