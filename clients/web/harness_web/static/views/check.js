// The offer to keep the command that the model tested with as the project's check.
import { html, useState } from "../vendor/htm-preact.mjs";
import { useAction } from "./hooks.js";
import { Button, ErrorMessage, markInvisible } from "./parts.js";

export function KeepCheck({ connection, session_id, command }) {
  const action = useAction();
  const [added, setAdded] = useState(null);
  const keep = () => action.run(async () => setAdded(await connection.call("check/add", { session_id, command })));
  if (added) return html`<p class="notice good" role="status">Kept as the check “${added.name}”, in ${markInvisible(added.path)}.</p>`;
  return html`<div class="row"><${Button} off=${action.busy} onClick=${keep}>Keep as the project's check<//></div>
    <${ErrorMessage} text=${action.error} />`;
}
