// The Memory tab: reads, writes, deletes and searches the notes of a session's project.
import { linkTo } from "../routes.js";
import { html, useState } from "../vendor/htm-preact.mjs";
import { relativeTime } from "../labels.js";
import { typedIn, useForm } from "./fields.js";
import { Confirm } from "./guards.js";
import { useAction, useLoad } from "./hooks.js";
import { Button, Collapsible, Markdown, ErrorMessage, Prose, formHandler } from "./parts.js";

const formOf = (folder, name = "") => `note:${name}:${folder}`;

/** Edits `note`, or a new one. If another write came first, that text is shown, and saving again replaces it. */
function Editor({ connection, folder, call, note, onDone }) {
  const action = useAction();
  const form = useForm(connection, formOf(folder, note?.name), { name: "", ...note });
  // The version that this text is based on, which may no longer be the latest.
  const { name, text, version } = form.values;
  const [theirs, setTheirs] = useState(null);
  const done = () => (form.clear(), onDone());
  async function save() {
    try {
      await call("set", { name, text, version: note || theirs?.name === name ? version : null });
    } catch (error) {
      if (error.data?.kind !== "stale") throw error;
      const current = await call("get", { name }).catch(() => null);
      form.set({ version: current?.version ?? null });
      setTheirs(current && { ...current, name });
      throw new Error(`${error.message} Save again to ${current ? "replace the text below" : "bring it back"}.`);
    }
    done();
  }
  return html`<form class="stack" onSubmit=${formHandler(() => action.run(save))}>
    ${!note && html`<label>Name<input ...${form.field("name")} required maxlength="64" autocapitalize="off" /></label>`}
    <label>Text<textarea rows="8" required value=${text ?? ""} onInput=${({ target }) => form.set({ text: target.value, version })} /></label>
    <${ErrorMessage} text=${action.error} />
    ${theirs && html`<${Prose} as="pre" text=${theirs.text} />`}
    <div class="row">
      <${Button} type="submit" kind="primary" off=${action.busy}>Save<//>
      <${Button} onClick=${done}>Cancel<//>
    </div>
  </form>`;
}

function Note({ connection, folder, call, name, updated, onChange }) {
  const action = useAction();
  const [doing, setDoing] = useState(typedIn(connection, formOf(folder, name)) ? "editing" : "reading");
  // It is not read again during an edit or a confirmation, which are about the version that was shown.
  const [note, setNote] = useState(null);
  const { error } = useLoad(connection, () => call("get", { name }).then((found) => setNote({ ...found, name })), updated, doing === "reading" || !note);
  const read = () => setDoing("reading");
  const remove = () => action.run(() => call("delete", { name, version: note.version }).then(onChange));
  if (note && doing === "editing") {
    return html`<${Editor} connection=${connection} folder=${folder} call=${call} note=${note} onDone=${() => (read(), onChange())} />`;
  }
  return html`<div class="stack">
    <${ErrorMessage} text=${action.error || error} />
    ${note &&
    html`<${Markdown} text=${note.text} />
      ${doing === "deleting"
        ? html`<${Confirm} label="Delete for good" onKeep=${read} onConfirm=${remove} />`
        : html`<div class="row">
            <${Button} onClick=${() => setDoing("editing")}>Edit<//>
            <${Button} onClick=${() => setDoing("deleting")}>Delete<//>
          </div>`}`}
  </div>`;
}

function Search({ connection, call }) {
  const action = useAction();
  const [hits, setHits] = useState(null);
  const search = ({ query }) =>
    action.run(async () => setHits(query.trim() ? (await call("search", { query })).hits : null));
  const hit = ({ note, session_id, author, time, text, reply }) =>
    html`<li>
      <p class="quiet">
        ${note ? `Note ${note}` : html`<a href=${linkTo(connection, "session", session_id)}>The ${author}, in a session</a>`}
        ${` · ${relativeTime(time)}`}
      </p>
      <${Prose} as="p" text=${text} />
      ${reply && html`<p class="quiet">→ <${Prose} text=${reply} /></p>`}
    </li>`;
  return html`
    <form class="row" role="search" onSubmit=${formHandler(search)}>
      <input class="grow" type="search" name="query" aria-label="Words" placeholder="Search notes and sessions" />
      <${Button} type="submit" off=${action.busy}>Search<//>
    </form>
    <${ErrorMessage} text=${action.error} />
    ${hits?.length === 0 && html`<p class="quiet" role="status">Nothing has those words.</p>`}
    ${hits?.length > 0 && html`<ul class="card list hits" aria-label="Found">${hits.map(hit)}</ul>`}
  `;
}

export function Memory({ store: { connection }, feed, info: { folder } }) {
  const call = (verb, params) => connection.call(`memory/${verb}`, { folder, ...params });
  const [adding, setAdding] = useState(Boolean(typedIn(connection, formOf(folder))));
  // Any call may have changed the notes.
  const lastResult = feed.events.findLast(({ type }) => type === "tool_result")?.seq;
  const { notes, error, reload } = useLoad(connection, () => call("list"), lastResult);
  const shared = { connection, folder, call };

  function row({ name, first_line, updated }) {
    const summary = html`<strong class="clip">${name}</strong><${Prose} kind="grow clip" text=${first_line} />`;
    return html`<div class="call" key=${name}>
      <${Collapsible} summary=${summary} startOpen=${Boolean(typedIn(connection, formOf(folder, name)))}>
        <${Note} ...${shared} name=${name} updated=${updated} onChange=${reload} />
      <//>
    </div>`;
  }

  return html`<div class="scroll">
    <div class="page stack memory">
      <${Search} connection=${connection} call=${call} />
      <div class="row spread">
        <h2>This project's notes</h2>
        ${!adding && html`<${Button} onClick=${() => setAdding(true)}>New note<//>`}
      </div>
      <${ErrorMessage} text=${error} />
      ${adding && html`<${Editor} ...${shared} onDone=${() => (setAdding(false), reload())} />`}
      ${notes?.length === 0 && html`<p class="quiet">None yet. Ask the model to remember something, or write one.</p>`}
      ${notes?.map(row)}
    </div>
  </div>`;
}
