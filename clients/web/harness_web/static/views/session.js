// A session's screen: its header, and the selected tab below it.
import { Feed } from "../feed.js";
import { formatCost } from "../figures.js";
import { linkTo } from "../routes.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../vendor/htm-preact.mjs";
import { basename, titleOf } from "../labels.js";
import { Changes } from "./changes.js";
import { Composer } from "./composer.js";
import { useAction, useWatch } from "./hooks.js";
import { isRunning, Jobs } from "./jobs.js";
import { Files } from "./links.js";
import { MachineBadge } from "./machine.js";
import { ManageSession } from "./manage.js";
import { Mcp } from "./mcp.js";
import { Memory } from "./memory.js";
import { Button, Heading, ErrorMessage, Prose, StateBadge } from "./parts.js";
import { Rewind } from "./rewind.js";
import { Settings } from "./setup.js";
import { Ship, SHIP_SCREENS } from "./ship.js";
import { Timeline } from "./trace.js";
import { Transcript } from "./transcript.js";
import { Worktree } from "./worktree.js";

// These pauses end with an answer, or by themselves.
const NOT_RESUMABLE = ["awaiting_human", "awaiting_child"];
// The tab to mark on a screen that has none.
const PARENT_TABS = { rewind: "changes", commit: "changes", push: "changes", branch: "worktree", mcp: "settings" };

function Header({ store, feed, info }) {
  const { connection, route } = store;
  const { session_id, status } = info;
  const action = useAction();
  const [managing, setManaging] = useState(false);
  const more = useRef();
  const nav = useRef();
  useLayoutEffect(() => void nav.current.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" }), [route.screen]);
  const tabs = { session: "Transcript", changes: "Changes", ...(info.worktree && { worktree: "Worktree" }), timeline: "Timeline" };
  const ran = feed.events.findLast(({ type }) => type === "turn_started" || type === "turn_ended")?.ran;
  const running = feed.jobs?.filter(isRunning).length;
  if (feed.jobs?.length || route.screen === "jobs") tabs.jobs = running ? `Jobs (${running})` : "Jobs";
  if (info.folder && connection.may("memory/list")) tabs.memory = "Memory";
  if (connection.may("session/configure")) tabs.settings = "Settings";
  const control = (method, label) =>
    connection.may(method) &&
    html`<${Button} off=${action.busy || !connection.online}
      onClick=${() => action.run(() => connection.call(method, { session_id }))}>${label}<//>`;
  const current = PARENT_TABS[route.screen] ?? route.screen;
  const tab = ([screen, label]) =>
    html`<a href=${linkTo(connection, screen, session_id)} aria-current=${screen === current ? "page" : null}>${label}</a>`;
  return html`<header class="session-header">
    <div class="row">
      <div class="grow">
        <${Heading}><${Prose} kind="clip title" text=${titleOf(info)} /><//>
      </div>
      ${status === "paused" && !NOT_RESUMABLE.includes(info.stop_reason) && control("session/resume", "Resume")}
      ${status !== "idle" && control("session/cancel", "Cancel turn")}
      ${connection.may("session/delete") &&
      html`<button class="more" ref=${more} aria-label="More actions" title="Fork, compact or delete" aria-expanded=${String(managing)}
        onClick=${() => setManaging(!managing)}>⋯</button>`}
    </div>
    ${managing && html`<${ManageSession} store=${store} feed=${feed} info=${info} onDone=${() => (setManaging(false), more.current.focus())} />`}
    <p class="quiet facts" title=${info.folder}>
      <${MachineBadge} connection=${connection} />
      <span role="status"><${StateBadge} info=${{ ...info, ran }} /></span>
      <span class="long">${[formatCost(info.cost), info.model, info.mode, info.folder].filter(Boolean).join(" · ")}</span>
      <span class="short">${[info.folder && basename(info.folder), formatCost(info.cost), info.model].filter(Boolean).join(" · ")}</span>
    </p>
    ${info.parent_id && html`<p class="quiet">A subagent. <a href=${linkTo(connection, "session", info.parent_id)}>Open its parent</a></p>`}
    <${ErrorMessage} text=${action.error} />
    <nav class="tabs" aria-label="This session" ref=${nav}>${Object.entries(tabs).map(tab)}</nav>
  </header>`;
}

export function Session({ store, id }) {
  const { connection, route } = store;
  const feed = useMemo(() => new Feed(connection, id), []);
  const files = useMemo(() => connection.editor?.filesOf(id), []);
  // The turn that the Rewind screen has open.
  const [rewindTo, setRewindTo] = useState(null);
  useLayoutEffect(() => void (route.screen !== "rewind" && setRewindTo(null)), [route.screen]);
  useWatch(feed);
  useLayoutEffect(() => feed.open(), []);
  useLayoutEffect(() => {
    // The session may be too old for the list's first page. If it does not exist, the feed says so.
    if (connection.online) store.fetchSession(id).catch(() => {});
  }, [connection.online]);

  const info = store.sessions.get(id);
  if (feed.deleted) return html`<div class="page stack"><${Heading}>This session was deleted.<//><a href="#sessions">See the other sessions</a></div>`;
  if (feed.failure) return html`<div class="page stack"><${Heading}>Session<//><${ErrorMessage} text=${feed.failure} /></div>`;
  if (!info || !feed.loaded) return html`<p class="empty">Loading…</p>`;

  function body() {
    if (route.screen === "changes") return html`<${Changes} store=${store} feed=${feed} info=${info} />`;
    if (route.screen === "rewind" && connection.may("session/rewind")) {
      return html`<${Rewind} store=${store} feed=${feed} info=${info} chosen=${rewindTo} onChoose=${setRewindTo} />`;
    }
    if (route.screen === "worktree" && info.worktree) {
      return html`<${Worktree} store=${store} feed=${feed} info=${info} />`;
    }
    if (SHIP_SCREENS.includes(route.screen) && connection.may("git/commit")) return html`<${Ship} store=${store} feed=${feed} info=${info} />`;
    if (route.screen === "timeline") return html`<${Timeline} store=${store} feed=${feed} info=${info} />`;
    if (route.screen === "jobs") return html`<${Jobs} connection=${connection} feed=${feed} />`;
    if (route.screen === "memory" && info.folder && connection.may("memory/list")) {
      return html`<${Memory} store=${store} feed=${feed} info=${info} />`;
    }
    if (route.screen === "mcp" && connection.may("mcp/list")) return html`<${Mcp} connection=${connection} info=${info} />`;
    if (route.screen === "settings" && connection.may("session/configure")) {
      return html`<${Settings} store=${store} info=${info} />`;
    }
    return html`
      <${Transcript} key=${route.entry} store=${store} feed=${feed} info=${info} onRewind=${(turn_id) => (setRewindTo(turn_id), store.go("rewind", id))} />
      ${connection.may("session/send") && html`<${Composer} store=${store} feed=${feed} info=${info} />`}
    `;
  }
  return html`<${Files.Provider} value=${files}><${Header} store=${store} feed=${feed} info=${info} />${body()}<//>`;
}
