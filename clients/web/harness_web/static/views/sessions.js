// The list of sessions, with its search and filters: a screen of its own, and a sidebar where there is room.
import { formatCost } from "../figures.js";
import { linkTo } from "../routes.js";
import { html, useLayoutEffect, useRef } from "../vendor/htm-preact.mjs";
import { basename, dateAndTime, plural, relativeTime, sessionState, titleOf } from "../labels.js";
import { useAction, useWatch } from "./hooks.js";
import { Contained, MachineBadge } from "./machine.js";
import { Badge, Button, Heading, ErrorMessage, Prose, StateBadge, formHandler, markProse } from "./parts.js";

const STATUSES = { "": "Any status", attention: "Needs you", running: "Running", done: "Done" };
const SOURCES = { user: "Message", model: "Reply", tool: "Tool" };

function NewSessionLink({ search }) {
  const first = search.machines.find(({ store }) => store.connection.may("session/create"));
  return first && html`<a class="button primary" href=${linkTo(first.store.connection, "new")}>New session</a>`;
}

function Filters({ search }) {
  const { filters, folders } = search;
  const field = (name) => ({ value: filters[name], onInput: ({ target }) => search.set({ [name]: target.value }) });
  const nameOf = (folder) => (folders.some((other) => other !== folder && basename(other) === basename(folder)) ? folder : basename(folder));
  const projects = folders.map((folder) => [folder, nameOf(folder)]).sort(([, a], [, b]) => a.localeCompare(b));
  const select = (label, name, options) =>
    html`<select aria-label=${label} ...${field(name)}>
      ${options.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
    </select>`;
  return html`<form class="filters" role="search" onSubmit=${formHandler(() => search.set({}))}>
    <input type="search" aria-label="Search all sessions" placeholder="Search all sessions" maxlength="500" dir="auto"
      autocapitalize="none" autocorrect="off" enterkeyhint="search" ...${field("query")} />
    ${select("Project", "folder", [["", "All projects"], ...projects])} ${select("Status", "status", Object.entries(STATUSES))}
  </form>`;
}

function Result({ store: { connection, route }, session: info, unaccepted, matches, match_count, query }) {
  const link = (match) => linkTo(connection, "session", info.session_id, match && { at: match.seq, q: query });
  const current = info.session_id === route.id;
  const toAccept = unaccepted && info.status === "idle" && sessionState(info)[1] !== "bad";
  const quote = (match) => html`<a class="found" key=${match.seq} href=${link(match)}
    aria-current=${current && route.at === String(match.seq) ? "location" : null}>
    <span class="quiet">${SOURCES[match.source] ?? match.source} · ${dateAndTime(match.time)}</span>
    <span dir="auto">${match.excerpt.map((part, index) => (index % 2 ? html`<mark>${part}</mark>` : markProse(part)))}</span>
  </a>`;
  return html`<li>
    <a href=${link(matches[0])} aria-current=${current ? "page" : null}>
      <span class="row">
        <${Prose} as="strong" kind="grow clip" text="${info.parent_id ? "↳ " : ""}${titleOf(info)}" />
        <span class="quiet">${relativeTime(info.updated)}</span>
      </span>
      <span class="row wrap quiet">
        ${toAccept ? html`<${Badge} tone="warn">Changes to accept<//>` : html`<${StateBadge} info=${info} />`}
        <${MachineBadge} connection=${connection} />
        <span class="grow clip project" title=${info.folder}>${info.folder ? basename(info.folder) : "no folder"}</span>
        <span>${info.cost !== null && formatCost(info.cost)}</span>
      </span>
    </a>
    ${matches.map(quote)}
    ${match_count > matches.length && html`<p class="quiet more-found">And ${(match_count - matches.length).toLocaleString()} more. Add a word to narrow them.</p>`}
  </li>`;
}

/** Says how many sessions were found, and which machines' are missing. */
function summary(search, count) {
  const names = (machines) => machines.map(({ store }) => store.connection.label || "the daemon").join(", ");
  const offline = search.unanswered.filter(({ store }) => store.connection.status === "offline");
  const waiting = search.unanswered.filter((each) => !offline.includes(each));
  if (waiting.length && search.unanswered.length === search.machines.length) return search.filtering ? "Searching…" : "Loading…";
  const found = count ? `${plural(count, "session")}${search.withMore.length ? " so far" : ""}.` : "No session matches.";
  const lines = [
    search.machines.some((each) => !each.error && !offline.includes(each)) && (search.filtering ? found : !count && "No sessions yet."),
    search.machines.some(({ indexing }) => indexing) && "Still searching older sessions…",
    waiting.length && `Waiting for ${names(waiting)}…`,
    offline.length && `Cannot reach ${names(offline)}.`,
  ];
  return lines.filter(Boolean).join(" ");
}

function SessionList({ search }) {
  useWatch(search);
  const action = useAction();
  const { results, withMore } = search;
  const urgent = results.filter(({ status }) => status === "attention");
  const list = (label, shown) =>
    shown.length > 0 &&
    html`${urgent.length > 0 && html`<h2 class="group">${label}</h2>`}
      <ul class="list card" aria-label=${label}>
        ${shown.map((each) => html`<${Contained} key=${linkTo(each.store.connection, "session", each.session.session_id)} connection=${each.store.connection}><${Result} ...${each} /><//>`)}
      </ul>`;
  const failure = ({ error, store: { connection } }) => error && [connection.label, error].filter(Boolean).join(": ");
  // Any machine may be the slow one, so the button waits only for the first.
  const loadMore = () => action.run(() => Promise.race(withMore.map((each) => each.loadMore())));
  return html`
    <${Filters} search=${search} />
    <div class="row found-count">
      <p class="quiet grow" aria-live="polite">${summary(search, results.length)}</p>
      ${search.filtering && html`<${Button} kind="link" onClick=${() => search.set({ query: "", folder: "", status: "" })}>Clear<//>`}
    </div>
    ${search.machines.map((each) => html`<${ErrorMessage} text=${failure(each)} />`)}
    ${list("Needs you", urgent)} ${list("Recent", results.slice(urgent.length))}
    ${withMore.length > 0 && html`<${Button} off=${action.busy} onClick=${loadMore}>Older sessions<//>`}
  `;
}

/** Gives the props of a scrolling box that opens where it was last left. */
function useKeptScroll(search, name) {
  const ref = useRef();
  useLayoutEffect(() => void (ref.current.scrollTop = search.scrolled[name] ?? 0), []);
  return { ref, onScroll: () => ref.current && (search.scrolled[name] = ref.current.scrollTop) };
}

export function Sidebar({ search }) {
  return html`<aside class="stack" aria-label="Sessions" ...${useKeptScroll(search, "sidebar")}>
    <${NewSessionLink} search=${search} /><${SessionList} search=${search} />
  </aside>`;
}

export function Sessions({ search }) {
  return html`<div class="scroll" ...${useKeptScroll(search, "screen")}>
    <div class="page stack">
      <div class="row spread wrap"><${Heading}>Sessions<//><${NewSessionLink} search=${search} /></div>
      <${SessionList} search=${search} />
    </div>
  </div>`;
}
