// The screens that commit a session's changes, make a branch of its worktree, and push.
import { plural } from "../labels.js";
import { linkTo } from "../routes.js";
import { load, nameOn, newKey, save } from "../storage.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { Diff } from "./diff.js";
import { useAction, useRequest } from "./hooks.js";
import { Button, ErrorMessage, markInvisible } from "./parts.js";

export const SHIP_SCREENS = ["commit", "branch", "push"];
const MANY_FILES = 5;
const LIVE_LINES = 12;
// After these events, a preview may be out of date.
const CHANGING = ["git_result", "turn_ended", "turn_paused", "undone", "redone", "rewound", "worktree_changed", "user_command"];

/** The links from Changes and Worktree. `first` is `commit` or `branch`. */
export function ShipLinks({ connection, info: { session_id, folder }, first }) {
  if (!folder || !connection.may("git/commit")) return null;
  return html`<a class="button" href=${linkTo(connection, first, session_id)}>${first === "branch" ? "Make a branch…" : "Commit…"}</a>
    <a class="button" href=${linkTo(connection, "push", session_id)}>Push…</a>`;
}

/** Text that is kept across screens and reloads. */
function useKept(name) {
  const [text, setText] = useState(() => load(name) ?? "");
  return [text, (value) => (save(name, value || null), setText(value))];
}

/**
 * Fetches a preview, and runs its action. The outcome is read from the session's log, so that it also shows after a
 * lost connection. `onDone` is called when the action has succeeded.
 */
function useGit({ store: { connection }, feed, info: { session_id, status } }, verb, params, onDone) {
  const [tries, setTries] = useState(0);
  const [since, setSince] = useState(() => feed.events.at(-1)?.seq ?? 0);
  const [allowed, setAllowed] = useState(null);
  const action = useAction();
  const changed = feed.events.findLast(({ type }) => CHANGING.includes(type))?.seq;
  const asked = JSON.stringify([params, changed, tries]);
  const preview = useRequest(connection, `git/preview_${verb}`, { session_id, ...params }, asked, !action.busy);
  const result = feed.events.findLast(({ type, seq, action }) => type === "git_result" && seq > since && (action === "push") === (verb === "push"));
  useEffect(() => void (result?.status === "ok" && onDone?.()), [result?.seq]);
  // A call that got no answer is repeated with its key, so that it cannot act twice.
  const key = useRef();
  useLayoutEffect(() => void (key.current = newKey()), [result?.seq, preview.version]);
  const consent = preview.unsandboxed && JSON.stringify(preview.unsandboxed);
  const run = (more) =>
    action.run(async () => {
      setSince(feed.events.at(-1).seq);
      const agreed = { version: preview.version, allow_unsandboxed: Boolean(consent), key: key.current };
      try {
        await connection.call(`git/${verb}`, { session_id, ...agreed, ...more });
      } finally {
        setTries((count) => count + 1);
      }
    });
  return {
    preview,
    result,
    run,
    error: result ? "" : action.error,
    running: action.busy || preview.errorKind === "git_running",
    output: feed.live.get("git")?.tool_output,
    working: status === "running",
    off: action.busy || preview.outdated || !connection.online || status === "running" || Boolean(consent && allowed !== consent),
    why: consent && allowed !== consent ? "First let git run that outside the sandbox." : null,
    allowed: allowed === consent,
    allow: (yes) => setAllowed(yes ? consent : null),
    stop: () => connection.call("git/stop", { session_id }).catch(() => {}),
    retry: () => setTries(tries + 1),
  };
}

/** What git is doing or has done. It takes the focus, since the button that led to it may be gone or far below. */
function Outcome({ git: { result, error, running, output, stop }, children }) {
  const box = useRef();
  useLayoutEffect(() => void ((result || error || running) && box.current.focus()), [result?.seq, error, running]);
  return html`<div class="stack ship-outcome" tabindex="-1" ref=${box}>
    ${running &&
    html`<div class="notice busy row spread" role="status">
      <span>Git is running, with the project's hooks…</span><${Button} guard="stop" onClick=${stop}>Stop<//>
    </div>
    ${output && html`<pre>${output.trimEnd().split("\n").slice(-LIVE_LINES).join("\n")}</pre>`}`}
    <${ErrorMessage} text=${error} />
    ${result &&
    html`<p class="notice ${result.status === "ok" ? "good" : "bad"}" role=${result.status === "ok" ? "status" : "alert"}>${result.message}</p>
      ${result.output && html`<pre>${result.output}</pre>`} ${result.status === "ok" && children}`}
  </div>`;
}

function Unavailable({ git: { preview, running, retry } }) {
  if (running) return null;
  if (!preview.error) return html`<p class="quiet">Loading…</p>`;
  return html`<${ErrorMessage} text=${preview.error} /><div class="row"><${Button} onClick=${retry}>Try again<//></div>`;
}

/** What must be true before git runs: the turn is over, and code that a model may have written is allowed. */
function Conditions({ git: { preview: { unsandboxed }, allowed, allow, working } }) {
  return html`${unsandboxed &&
    html`<p class="notice warn">${markInvisible(unsandboxed.reason)}</p>
      ${unsandboxed.diff && html`<${Diff} text=${unsandboxed.diff} />`}
      <label class="choice">
        <input type="checkbox" checked=${allowed} onChange=${(event) => allow(event.target.checked)} />
        Let git run that outside the sandbox
      </label>`}
    ${working && html`<p class="notice">The session is working. Wait for its turn to end, or cancel it.</p>`}`;
}

function Files({ files, chosen, onChoose }) {
  const toggle = (path) => onChoose(chosen.includes(path) ? chosen.filter((each) => each !== path) : [...chosen, path]);
  return html`<fieldset>
    <legend>Files: ${chosen.length} of ${files.length} chosen</legend>
    <div class="card ship-files">
      ${files.map(
        ({ path, status, note }) => html`<label class="choice" key=${path}>
          <input type="checkbox" checked=${chosen.includes(path)} onChange=${() => toggle(path)} />
          <span class="grow">
            <code class="exact">${markInvisible(path)}</code> <span class="quiet">${status}</span>
            ${note && html`<span class="ship-note ${chosen.includes(path) ? "chosen" : ""}">${note}</span>`}
          </span>
        </label>`,
      )}
    </div>
    ${files.length > MANY_FILES &&
    html`<div class="row wrap ship-choices">
      <${Button} onClick=${() => onChoose([])}>Choose none<//>
      <${Button} onClick=${() => onChoose(null)}>Choose the session's<//>
    </div>`}
  </fieldset>`;
}

function Commit({ new_branch, ...context }) {
  const { connection } = context.store;
  const { session_id, worktree } = context.info;
  const [paths, setPaths] = useState(null);
  const [message, setMessage] = useKept(nameOn(connection, `commit:${session_id}`));
  const [name, setName] = useKept(nameOn(connection, `branch:${session_id}`));
  const git = useGit(context, "commit", { paths, new_branch }, () => (setMessage(""), setName(""), setPaths(null)));
  const { files, diff, left_out, warnings, branch, outdated } = git.preview;
  const chosen = (outdated && paths) || files?.filter((each) => each.chosen).map((each) => each.path) || [];

  const proposing = useAction();
  const latest = useRef();
  latest.current = message;
  const propose = () =>
    proposing.run(async () => {
      const proposed = await connection.call("git/propose_message", { session_id, paths: chosen, new_branch });
      // What the user has typed meanwhile stays.
      if (latest.current === message && latest.open) setMessage(proposed.message);
    });
  useEffect(() => ((latest.open = true), () => (latest.open = false)), []);
  useEffect(() => {
    if (!files || latest.asked) return;
    latest.asked = true;
    if (!message && git.preview.message) setMessage(git.preview.message);
    else if (!message && chosen.length) propose();
  }, [files]);

  const outcome = html`<${Outcome} git=${git}><div class="row"><a class="button" href=${linkTo(connection, "push", session_id)}>Push…</a></div><//>`;
  if (!files) return html`${outcome}<${Unavailable} git=${git} />`;
  const where = new_branch ? "a new branch" : (branch ?? "a detached HEAD");
  const hint = worktree && !new_branch && html`<p class="quiet">These are the project's changes. The worktree's are among them once accepted.</p>`;
  if (!files.length) return html`${outcome}${hint}<p class="quiet">There is nothing to commit.</p>`;
  const missing = (!chosen.length && "Choose a file.") || (new_branch && !name.trim() && "Name the branch.") || (!message.trim() && "Write a message.");
  return html`${outcome}${hint}
    <${Files} files=${files} chosen=${chosen} onChoose=${setPaths} />
    ${warnings.map((text) => html`<p class="notice warn">${markInvisible(text)}</p>`)}
    ${new_branch &&
    html`<label>New branch
      <input value=${name} maxlength="256" autocapitalize="off" spellcheck=${false} onInput=${(event) => setName(event.target.value)} />
    </label>`}
    <label>Commit message
      <textarea rows="4" dir="auto" maxlength="20000" value=${message} placeholder=${proposing.busy ? "The model is writing one…" : ""}
        onInput=${(event) => setMessage(event.target.value)} />
    </label>
    ${proposing.error && html`<p class="notice warn" role="status">${proposing.error}</p>`}
    <${Conditions} git=${git} />
    <div class="row wrap ship-actions">
      <${Button} kind="primary" off=${git.off || Boolean(missing)} why=${missing || git.why} guard=${git.preview.version}
        onClick=${() => git.run({ paths: chosen, message, branch: new_branch ? name.trim() : null })}>
        Commit ${plural(chosen.length, "file")} to ${where}
      <//>
      <${Button} off=${proposing.busy || git.running || !chosen.length || !connection.online} onClick=${propose}>Propose a message<//>
    </div>
    ${chosen.length > 0 && html`<h2>What will be committed</h2>`}
    ${Object.entries(left_out).map(([path, why]) => html`<p class="notice warn">${markInvisible(path)} is in the commit, but not shown: ${why}.</p>`)}
    ${diff && html`<${Diff} text=${diff} />`}`;
}

function Push(context) {
  const [wanted, setWanted] = useState(null);
  const git = useGit(context, "push", { remote: wanted });
  const { remote, remotes, url, branch, commits, total, is_new } = git.preview;
  if (!commits) return html`<${Outcome} git=${git} /><${Unavailable} git=${git} />`;
  const choice = (name) => html`<label class="choice">
    <input type="radio" name="remote" checked=${name === (wanted ?? remote)} onChange=${() => setWanted(name)} />${name}
  </label>`;
  return html`<${Outcome} git=${git} />
    ${remotes.length > 1 && html`<fieldset><legend>Push to</legend>${remotes.map(choice)}</fieldset>`}
    <dl class="card ship-target">
      <dt>Remote</dt><dd>${markInvisible(remote)}</dd>
      <dt>Address</dt><dd><code class="exact">${markInvisible(url)}</code></dd>
      <dt>Branch</dt><dd>${markInvisible(branch)}${is_new && " (new there)"}</dd>
    </dl>
    ${total || is_new
      ? html`<h2>${plural(total, "commit")}</h2>
          <ul class="ship-commits">
            ${commits.map((each) => html`<li><code>${markInvisible(each)}</code></li>`)}
            ${total > commits.length && html`<li>and ${total - commits.length} earlier</li>`}
          </ul>
          <${Conditions} git=${git} />
          <div class="row ship-actions">
            <${Button} kind="primary" off=${git.off} why=${git.why} guard=${git.preview.version}
              onClick=${() => git.run({ branch, remote })}>Push ${plural(total, "commit")} to ${remote}<//>
          </div>`
      : html`<p class="quiet">There is nothing to push.</p>`}`;
}

export function Ship(context) {
  const { session_id, worktree } = context.info;
  const { connection, route: { screen } } = context.store;
  const tabs = { ...(worktree && { branch: "Make a branch" }), commit: "Commit", push: "Push" };
  const tab = ([name, label]) => html`<a href=${linkTo(connection, name, session_id)} aria-current=${name === screen ? "page" : null}>${label}</a>`;
  return html`<div class="scroll">
    <div class="page stack">
      <nav class="tabs" aria-label="Commit and push">${Object.entries(tabs).map(tab)}</nav>
      ${screen === "push" ? html`<${Push} ...${context} />` : html`<${Commit} key=${screen} new_branch=${screen === "branch"} ...${context} />`}
    </div>
  </div>`;
}
