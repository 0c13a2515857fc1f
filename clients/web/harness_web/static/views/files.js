// The list of changed files that Changes and Worktree open on. Each file's diff is fetched when it is opened.
import { diffOf } from "../comments.js";
import { plural } from "../labels.js";
import { html, useEffect, useMemo, useRef, useState } from "../vendor/htm-preact.mjs";
import { FileDiff } from "./file-diff.js";
import { Linked } from "./links.js";
import { Badge, Button, markInvisible } from "./parts.js";

const POLL_MS = 3000;
const STATUSES = { added: ["new", "good"], deleted: ["deleted", "bad"], renamed: ["renamed", "busy"] };
const LINK_MODE = "120000";

// The files that are open, so that Back finds them so.
const opened = new Set();

/** Fetches every page of `changes/list`, and starts again if the files change in between. */
export async function fetchChanges(connection, params) {
  let list = await connection.call("changes/list", params);
  while (list.next_offset !== null) {
    const page = await connection.call("changes/list", { ...params, offset: list.next_offset });
    list = page.version === list.version ? { ...page, files: [...list.files, ...page.files] } : await connection.call("changes/list", params);
  }
  return list;
}

const stateOf = (list) => JSON.stringify([list.version, list.conflicts, list.restorable_until, list.reverted]);

/**
 * Gives the whole list, or an `error`, and a way to `refresh` it. It is `outdated` from a change of `version` until the
 * new one is here. No event tells of an edit in the user's editor, so it also looks again on focus, and polls a worktree.
 */
export function useChanges(connection, params, version) {
  const [list, setList] = useState({});
  const [tries, setTries] = useState(0);
  const wanted = `${version} ${tries}`;
  const fetching = useRef(Promise.resolve());
  useEffect(() => {
    if (!connection.online) return;
    let [current, shown, timer] = [true, null, null];
    // One fetch at a time, so that a busy turn's events do not pile up requests.
    const look = () => (fetching.current = fetching.current.then(async () => {
      if (!current) return;
      clearTimeout(timer);
      const began = performance.now();
      try {
        if (!shown || (!document.hidden && stateOf(await connection.call("changes/list", { ...params, limit: 1 })) !== shown)) {
          const found = await fetchChanges(connection, params);
          shown = stateOf(found);
          setList({ ...found, fetchedFor: wanted });
        }
      } catch (error) {
        shown = null;
        if (current) setList((old) => ({ ...old, error: error.message }));
      }
      if (current && params.worktree) timer = setTimeout(look, POLL_MS + 2 * (performance.now() - began));
    }));
    look();
    const listening = new AbortController();
    for (const type of ["focus", "visibilitychange"]) addEventListener(type, look, { signal: listening.signal });
    return () => ((current = false), clearTimeout(timer), listening.abort());
  }, [wanted, connection.online]);
  return { ...list, outdated: list.fetchedFor !== wanted || Boolean(list.error), refresh: () => setTries((count) => count + 1) };
}

const absolute = ({ path }, root) => (path.startsWith("/") ? path : `${root}/${path}`);

function Counts({ added, removed }) {
  return html`<span class="counts"><span class="plus">+${added.toLocaleString()}</span> <span class="minus">−${removed.toLocaleString()}</span></span>`;
}

function ChangedFile({ review, root, file }) {
  const { connection, params, comments, takeBack, off, why, conflicts } = review;
  const { old_path, status, added, removed, old_mode, new_mode, note } = file;
  const path = absolute(file, root);
  const key = JSON.stringify([connection.machine, params, path]);
  const [open, setOpen] = useState(() => opened.has(key) || comments.all.some((each) => each.path === path && each.diff === diffOf(params)));
  // An open diff lags behind the list, and what is taken back must be what was read.
  const shown = useRef();
  const takeBackFile = () => takeBack({ ...file, version: (added + removed > 0 && shown.current) || file.version });
  function toggle({ currentTarget: name }) {
    // The name sticks to the top of a long diff, and closing that must not leave the list far further on.
    if (open && name.parentElement.getBoundingClientRect().top < name.getBoundingClientRect().top - 2) name.parentElement.scrollIntoView();
    if (open) opened.delete(key);
    else opened.add(key);
    setOpen(!open);
  }
  const badges = [
    Object.hasOwn(conflicts ?? {}, file.path) && ["conflict", "warn"],
    STATUSES[status],
    note?.startsWith("Binary") ? ["binary"] : note && ["not shown", "warn"],
    new_mode === LINK_MODE && ["link"],
    old_mode && new_mode && old_mode !== new_mode && [`mode ${old_mode.slice(-3)} → ${new_mode.slice(-3)}`],
  ];
  const body = () => html`<div class="row wrap file-actions">
      <span class="quiet grow">
        ${note ?? (!added && !removed && (status === "modified" || old_path ? "Its content is unchanged." : "It is empty."))}
        ${connection.editor && status !== "deleted" && html` <${Linked} text=${path} whole draw=${(text) => text && markInvisible(file.path)} />`}
      </span>
      ${takeBack && html`<${Button} kind="small" off=${off} why=${why} guard=${file.version} aria-label="Take back file ${file.path}" onClick=${takeBackFile}>Take back file<//>`}
    </div>
    ${added + removed > 0 && html`<${FileDiff} review=${review} file=${file} path=${path} shown=${shown} />`}`;
  return html`<li>
    <button type="button" class="file-name" aria-expanded=${String(open)} onClick=${toggle}>
      <span class="grow">
        <code class="exact">${markInvisible(old_path ? `${old_path} → ${file.path}` : file.path)}</code>
        ${badges.filter(Boolean).map(([label, tone]) => html` <${Badge} tone=${tone}>${label}<//>`)}
      </span>
      ${!note && html`<${Counts} added=${added} removed=${removed} />`}
    </button>
    ${open && body()}
  </li>`;
}

/**
 * `list` is from `useChanges`, for these `params`. `takeBack(file, hunk)` is absent if the user may not, and its buttons
 * may be `off`, for the reason `why`.
 */
export function ChangedFiles({ connection, params, list, comments, takeBack, off, why }) {
  const { files, root, conflicts, in_dependencies } = list;
  const latest = useRef();
  latest.current = takeBack;
  // A streaming reply redraws the screen many times a second, and must not redraw hundreds of files.
  const rows = useMemo(() => {
    const review = { connection, params, comments, conflicts, off, why, onStale: list.refresh, takeBack: takeBack && ((...args) => latest.current(...args)) };
    return files.map((file) => html`<${ChangedFile} key=${file.path} review=${review} root=${root} file=${file} />`);
  }, [files, off, why, Boolean(takeBack), connection.online]);
  useEffect(() => {
    const paths = new Set(files.map((file) => absolute(file, root)));
    const gone = comments.all.filter(({ diff, path, outdated }) => diff === diffOf(params) && !outdated && !paths.has(path));
    for (const { id } of gone) comments.move(id, { outdated: true });
  }, [files]);
  const sum = (field) => files.reduce((total, file) => total + file[field], 0);
  return html`${files.length > 0 &&
    html`<div class="card files">
      <p class="row spread"><strong>${plural(files.length, "file")}</strong><${Counts} added=${sum("added")} removed=${sum("removed")} /></p>
      <ul aria-label="Changed files">${rows}</ul>
    </div>`}
    ${in_dependencies > 0 && html`<p class="quiet">Not listed: ${plural(in_dependencies, "file")} of installed packages, as in node_modules.</p>`}`;
}
