// The folders outside its project that a session may use, with the controls that add and remove one.
import { html } from "../vendor/htm-preact.mjs";
import { UNDO_IN_ADDED_FOLDER } from "../notices.js";
import { useForm } from "./fields.js";
import { useAction } from "./hooks.js";
import { Button, ErrorMessage, formHandler, markInvisible } from "./parts.js";

export function AddedFolders({ store, info: { session_id, added_folders = [] }, input }) {
  const action = useAction();
  const form = useForm(store.connection, `folder:${session_id}`, { added: "" });
  const configure = (params) => store.connection.call("session/configure", { session_id, ...params });
  const change = (params) => action.run(() => configure(params));
  const add = formHandler(({ added }) => action.run(() => configure({ add_folders: [added.trim()] }).then(form.clear)));
  return html`<form class="page stack" aria-label="Added folders" onSubmit=${add}>
    <h2>Added folders</h2>
    <p class="quiet">The session uses these as it does the project. ${UNDO_IN_ADDED_FOLDER}</p>
    ${added_folders.map(
      (folder) => html`<div class="row" key=${folder}>
        <span class="grow path exact">${markInvisible(folder)}</span>
        <${Button} off=${action.busy} onClick=${() => change({ remove_folders: [folder] })}>Remove<//>
      </div>`,
    )}
    <label>Another path<input name="added" required ...${input} ...${form.field("added")} /></label>
    <${ErrorMessage} text=${action.error} />
    <${Button} type="submit" off=${action.busy}>Add<//>
  </form>`;
}
