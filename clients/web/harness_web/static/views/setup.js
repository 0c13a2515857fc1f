// The forms that set a session's folder, model and mode: New session, and the Settings tab.
import { newKey } from "../storage.js";
import { linkTo } from "../routes.js";
import { html, useMemo } from "../vendor/htm-preact.mjs";
import { MODES } from "../labels.js";
import { useForm } from "./fields.js";
import { AddedFolders } from "./folders.js";
import { useAction, useRequest } from "./hooks.js";
import { Button, Heading, ErrorMessage, formHandler } from "./parts.js";

const VERBATIM = { autocapitalize: "none", autocomplete: "off", autocorrect: "off", spellcheck: false };

function SuggestingInput({ label, name, options, ...input }) {
  return html`
    <label>${label}<input list=${name} ...${VERBATIM} ...${input} /></label>
    <datalist id=${name}>${[...new Set(options)].map((each) => html`<option value=${each} />`)}</datalist>
  `;
}

function Model({ store, provider, ...input }) {
  // These are only suggestions: a name can be typed when the provider lists none.
  const { models = [] } = useRequest(store.connection, "model/list", { provider });
  const options = [...store.recentSessions, ...models].map(({ model }) => model);
  return html`<${SuggestingInput} label="Model" name="models" options=${options} ...${input} />`;
}

function Mode({ value, onInput, optional = false }) {
  return html`<fieldset>
    <legend>Mode</legend>
    ${Object.entries({ ...(optional && { "": "As in your settings" }), ...MODES }).map(
      ([mode, meaning]) => html`<label class="choice">
        <input type="radio" name="mode" value=${mode} checked=${mode === value} onChange=${onInput} />
        <span><strong>${mode || "default"}</strong> <span class="quiet">${meaning}</span></span>
      </label>`,
    )}
  </fieldset>`;
}

export function NewSession({ store }) {
  const folders = store.recentSessions.map(({ folder }) => folder).filter(Boolean);
  const form = useForm(store.connection, "new", { folder: folders[0] ?? "", model: "", mode: "", worktree: false });
  const { field } = form;
  const { worktree, ...values } = form.values;
  const key = useMemo(newKey, [JSON.stringify(form.values)]);
  const action = useAction();
  async function create() {
    const chosen = Object.entries(values).map(([name, value]) => [name, value.trim() || null]);
    const params = { ...Object.fromEntries(chosen), worktree, key };
    const { session_id } = await store.connection.call("session/create", params);
    form.clear();
    location.replace(linkTo(store.connection, "session", session_id));
  }
  return html`<div class="scroll">
    <form class="page stack" onSubmit=${formHandler(() => action.run(create))}>
      <${Heading}>New session<//>
      <${SuggestingInput} label="Folder" name="folders" options=${folders} ...${field("folder")}
        placeholder="An absolute path on the daemon's machine" />
      <label class="choice">
        <input type="checkbox" checked=${worktree} onChange=${({ target }) => form.set({ worktree: target.checked })} />
        <span><strong>Use a git worktree</strong> <span class="quiet">Changes wait there until you accept them</span></span>
      </label>
      <${Model} store=${store} placeholder="As in your settings" ...${field("model")} />
      <${Mode} optional ...${field("mode")} />
      <${ErrorMessage} text=${action.error} />
      <${Button} type="submit" kind="primary" off=${action.busy}>Start<//>
    </form>
  </div>`;
}

export function Settings({ store, info }) {
  const initial = { title: info.title ?? "", model: info.model, mode: info.mode, folder: info.folder };
  const { values, field, clear } = useForm(store.connection, `settings:${info.session_id}`, initial);
  const action = useAction();
  async function configure() {
    if (values.title !== initial.title && !values.title.trim()) throw new Error("A title cannot be blank. Give it a word or two.");
    // Only what was edited is sent, so that a change made elsewhere meanwhile stands.
    const edited = Object.entries(values).filter(([name, value]) => value && value !== initial[name]);
    const params = { session_id: info.session_id, ...Object.fromEntries(edited) };
    if (edited.length) await store.connection.call("session/configure", params);
    clear();
    store.go("session", info.session_id);
  }
  return html`<div class="scroll">
    <form class="page stack" onSubmit=${formHandler(() => action.run(configure))}>
      <label>Title<input maxlength="256" ...${field("title")} /></label>
      <${Model} store=${store} provider=${info.model.split("/")[0]} required ...${field("model")} />
      <${Mode} ...${field("mode")} />
      ${info.folder && !info.parent_id &&
      html`<label>Folder, if it has moved<input ...${VERBATIM} ...${field("folder")} /></label>`}
      <${ErrorMessage} text=${action.error} />
      <${Button} type="submit" kind="primary" off=${action.busy}>Save<//>
      <a href=${linkTo(store.connection, "mcp", info.session_id)}>MCP servers</a>
    </form>
    ${!info.parent_id && html`<${AddedFolders} store=${store} info=${info} input=${VERBATIM} />`}
  </div>`;
}
