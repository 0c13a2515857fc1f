// The Rewind screen: a session's turns with what each changed, and the choice of what to take back.
import { plural, relativeTime, workingFolder } from "../labels.js";
import { describeChanges, SCOPES } from "../rewinding.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { lastChange } from "./changes.js";
import { useRequest } from "./hooks.js";
import { Button, ErrorMessage, FileList, Prose, markInvisible } from "./parts.js";
import { useRestore } from "./restore.js";

/** The scopes and the Rewind button. `turns` are the chosen turn and all later ones. */
function RewindForm({ store, feed, info, turns, outdated }) {
  const [scope, setScope] = useState("both");
  const [idle, setIdle] = useState(false);
  function onDone(event) {
    if (!event) return setIdle(true);
    if (event.restore !== "files") store.returnMessage(info.session_id, event.text ?? "");
    store.go("session", info.session_id);
  }
  const restore = useRestore({ connection: store.connection, feed, info, onDone });
  const form = useRef();
  useLayoutEffect(() => void form.current.parentElement.scrollIntoView({ block: "nearest" }), []);

  const [{ turn }] = turns;
  const changed = turns.filter(({ undone }) => !undone);
  const paths = [...new Set(changed.flatMap((each) => each.paths))];
  const more = changed.some((each) => each.files > each.paths.length);
  const choice = ([name, [label, description]]) =>
    html`<label class="choice">
      <input type="radio" name="scope" checked=${scope === name} onChange=${() => setScope(name)} />
      <span><strong>${label}</strong><span class="quiet">${description}</span></span>
    </label>`;
  return html`<div class="stack rewind-form" ref=${form}>
    <fieldset disabled=${restore.asking}>
      <legend>Go back ${plural(turns.length, "turn")}, to just before this message</legend>
      ${Object.entries(SCOPES).map(choice)}
    </fieldset>
    ${scope !== "conversation" && paths.length > 0 && !restore.asking &&
    html`<div class="quiet">Changed since${more ? ", among others" : ""}:<${FileList} paths=${paths} folder=${workingFolder(info)} /></div>`}
    ${restore.view}
    ${idle && html`<p class="notice" role="status">There are no changes to files to take back.</p>`}
    ${info.status === "running" && html`<p class="notice warn">A turn is running. Cancel it, or wait for its end.</p>`}
    ${!restore.asking &&
    html`<div class="answers">
      <${Button} onClick=${() => store.go("session", info.session_id)}>Back<//>
      <${Button} kind="danger" off=${restore.off || outdated} guard="${restore.lastMove} ${turns.length}"
        onClick=${() => (setIdle(false), restore.run("session/rewind", { turn, restore: scope }))}>Rewind<//>
    </div>`}
  </div>`;
}

/** `chosen` is the id of the turn whose form is open. */
export function Rewind({ store, feed, info, chosen, onChoose }) {
  const { session_id } = info;
  const version = `${lastChange(feed)} ${info.status}`;
  const { turns, error, outdated } = useRequest(store.connection, "session/turns", { session_id }, version);
  if (!turns) return html`<div class="page">${error ? html`<${ErrorMessage} text=${error} />` : "Loading…"}</div>`;
  if (!turns.length) return html`<p class="empty">This session has no turns to rewind.</p>`;

  function item(point, index) {
    const open = point.turn_id === chosen;
    return html`<li key=${point.turn_id}>
      <button type="button" aria-expanded=${String(open)} onClick=${() => onChoose(open ? null : point.turn_id)}>
        <span class="quiet">Turn ${point.turn} · ${relativeTime(point.time)}</span>
        <${Prose} kind=${open ? "text" : "clip"} text=${point.text} />
        <span class="path clip">${markInvisible(describeChanges(point))}</span>
      </button>
      ${open && html`<${RewindForm} store=${store} feed=${feed} info=${info} turns=${turns.slice(index)} outdated=${outdated} />`}
    </li>`;
  }
  return html`<div class="scroll">
    <div class="page stack">
      <h2>Rewind to just before…</h2>
      <ul class="list card turns" aria-label="Turns">${turns.map(item).reverse()}</ul>
    </div>
  </div>`;
}
