// The Memory tab: reads, writes, deletes and searches the notes of a session's project.
import { linkTo } from "../routes.js";
import { html, useEffect, useState } from "../vendor/htm-preact.mjs";
import { relativeTime } from "../labels.js";
import { Confirm } from "./guards.js";
import { useAction } from "./hooks.js";
import { Button, Collapsible, Markdown, ErrorMessage, formHandler } from "./parts.js";

/** Edits `note`, or a new one. If another write came first, that text is shown, and saving again replaces it. */
function Editor({ call, note, onDone }) {
  const action = useAction();
  const [text, setText] = useState(note?.text ?? "");
  // The version that this text is based on, which may no longer be the latest.
  const [version, setVersion] = useState(note?.version);
  const [theirs, setTheirs] = useState(null);
  async function save({ name = note.name }) {
    try {
      await call("set", { name, text, version: note || theirs?.name === name ? version : null });
    } catch (error) {
      if (error.data?.kind !== "stale") throw error;
      const current = await call("get", { name }).catch(() => null);
      setVersion(current?.version);
      setTheirs(current && { ...current, name });
      throw new Error(`${error.message} Save again to ${current ? "replace the text below" : "bring it back"}.`);
    }
    onDone();
  }
  return html`<form class="stack" onSubmit=${formHandler((fields) => action.run(() => save(fields)))}>
    ${!note && html`<label>Name<input name="name" required maxlength="64" autocapitalize="off" /></label>`}
    <label>Text<textarea rows="8" required value=${text} onInput=${(event) => setText(event.target.value)} /></label>
    <${ErrorMessage} text=${action.error} />
    ${theirs && html`<pre class="exact">${theirs.text}</pre>`}
    <div class="row">
      <${Button} type="submit" kind="primary" off=${action.busy}>Save<//>
      <${Button} onClick=${onDone}>Cancel<//>
    </div>
  </form>`;
}

function Note({ call, name, updated, onChange }) {
  const action = useAction();
  const [note, setNote] = useState(null);
  const [doing, setDoing] = useState("reading");
  useEffect(() => {
    if (doing === "reading") action.run(async () => setNote(await call("get", { name })));
  }, [updated, doing]);
  const read = () => setDoing("reading");
  const remove = () => action.run(() => call("delete", { name, version: note.version }).then(onChange));
  if (doing === "editing") return html`<${Editor} call=${call} note=${note} onDone=${() => (read(), onChange())} />`;
  return html`<div class="stack">
    <${ErrorMessage} text=${action.error} />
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
      <p>${text}</p>
      ${reply && html`<p class="quiet">→ ${reply}</p>`}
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
  const [{ notes, error }, setList] = useState({});
  const [adding, setAdding] = useState(false);
  const load = () => call("list").then(setList, ({ message }) => setList({ notes, error: message }));
  // Any call may have changed the notes.
  const lastResult = feed.events.findLast(({ type }) => type === "tool_result")?.seq;
  useEffect(() => void (connection.online && load()), [lastResult, connection.online]);

  function row({ name, first_line, updated }) {
    const summary = html`<strong class="clip">${name}</strong><span class="grow clip">${first_line}</span>`;
    return html`<div class="call" key=${name}>
      <${Collapsible} summary=${summary}><${Note} call=${call} name=${name} updated=${updated} onChange=${load} /><//>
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
      ${adding && html`<${Editor} call=${call} onDone=${() => (setAdding(false), load())} />`}
      ${notes?.length === 0 && html`<p class="quiet">None yet. Ask the model to remember something, or write one.</p>`}
      ${notes?.map(row)}
    </div>
  </div>`;
}
