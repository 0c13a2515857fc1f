// The folders outside its project that a session may use, with the controls that add and remove one.
import { html } from "../vendor/htm-preact.mjs";
import { UNDO_IN_ADDED_FOLDER } from "../notices.js";
import { useAction } from "./hooks.js";
import { Button, ErrorMessage, formHandler, markInvisible } from "./parts.js";

export function AddedFolders({ store, info: { session_id, added_folders = [] }, input }) {
  const action = useAction();
  const change = (params) => action.run(() => store.connection.call("session/configure", { session_id, ...params }));
  const add = formHandler(({ added }) => change({ add_folders: [added.trim()] }));
  // The key empties the field once its folder is in the list.
  return html`<form class="page stack" aria-label="Added folders" onSubmit=${add}>
    <h2>Added folders</h2>
    <p class="quiet">The session uses these as it does the project. ${UNDO_IN_ADDED_FOLDER}</p>
    ${added_folders.map(
      (folder) => html`<div class="row" key=${folder}>
        <span class="grow path exact">${markInvisible(folder)}</span>
        <${Button} off=${action.busy} onClick=${() => change({ remove_folders: [folder] })}>Remove<//>
      </div>`,
    )}
    <label key=${added_folders.length}>Another path<input name="added" required ...${input} /></label>
    <${ErrorMessage} text=${action.error} />
    <${Button} type="submit" off=${action.busy}>Add<//>
  </form>`;
}
