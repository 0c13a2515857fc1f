// What the list of sessions shows: the search and filters, and each machine's answer to them.
import { Observable } from "./observable.js";
import { loadForTab, saveForTab } from "./storage.js";

const PAGE = 50;
const TYPING_MS = 200;
const REFRESH_MS = 500;
// The daemon is asked again only for a change that could add a session to the list, or move it.
const signature = (info) => JSON.stringify(["title", "folder", "status", "stop_reason", "verdict", "compacting", "host_approvals"].map((name) => info[name]));

/** One machine's results. Machines are asked apart, so that a slow one holds up no other. */
class MachineResults {
  results = [];
  folders = [];
  /** The filters that `results` answer. */
  answered = null;
  more = false;
  indexing = false;
  error = "";

  #search;
  #wanted = PAGE;
  #request = 0;
  #busy = false;
  #stale = false;
  #timer = null;
  #seen = new Map();

  constructor(search, store) {
    this.#search = search;
    this.store = store;
    this.stop = store.connection.listen((method, params) => {
      if (method === "connected") this.load();
      else if (method === "session/changed") this.#sessionChanged(params);
    });
    this.load();
  }

  restart() {
    this.#wanted = PAGE;
    return this.load();
  }

  loadMore() {
    this.#wanted = this.results.length + PAGE;
    return this.load();
  }

  /** Fetches all the pages on show. Only the latest call's reply is kept. */
  async load() {
    const { connection } = this.store;
    const { filters } = this.#search;
    const request = ++this.#request;
    this.#busy = connection.online;
    if (!connection.online) return;
    const params = { query: filters.query, folder: filters.folder || null, status: filters.status || null };
    const results = [];
    try {
      let page = { cursor: null };
      do {
        page = await connection.call("session/search", { ...params, cursor: page.cursor, limit: this.#wanted - results.length });
        if (request !== this.#request) return;
        results.push(...page.results);
      } while (page.cursor && results.length < this.#wanted);
      for (const { session } of results) this.#seen.set(session.session_id, signature(session));
      Object.assign(this, { results, folders: page.folders, more: Boolean(page.cursor), indexing: page.indexing, error: "" });
    } catch (error) {
      if (request !== this.#request) return;
      // A lost connection asks again when it returns.
      if (!error.code) return void (this.#busy = false);
      Object.assign(this, { results: [], more: false, indexing: false, error: error.message });
    }
    this.answered = filters;
    this.#busy = false;
    if (this.indexing || this.#stale) this.#refresh();
    this.#search.changed();
  }

  #sessionChanged(info) {
    const { session_id, deleted, status, worktree } = info;
    const found = this.results.find(({ session }) => session.session_id === session_id);
    if (deleted) this.results = this.results.filter((each) => each !== found);
    else if (found) found.session = info;
    // Accepting a worktree shows in no field.
    if (deleted || (worktree && status === "idle") || this.#seen.get(session_id) !== signature(info)) this.#refresh();
    this.#seen.set(session_id, signature(info));
    this.#search.changed();
  }

  /** Loads again soon, but not over a request under way, which on a slow link would then never finish. */
  #refresh() {
    this.#stale = true;
    this.#timer ??= setTimeout(() => {
      this.#timer = null;
      if (this.#busy) return;
      this.#stale = false;
      this.load();
    }, REFRESH_MS);
  }
}

const order = (a, b) => (b.status === "attention") - (a.status === "attention") || b.session.updated.localeCompare(a.session.updated);

export class SessionSearch extends Observable {
  filters = { query: "", folder: "", status: "", ...loadForTab("search") };
  /** How far each of the list's boxes is scrolled, by name. */
  scrolled = {};

  #machines = new Map();
  #typing;

  /** Searches these machines from now on, and forgets what any others answered. */
  cover(stores) {
    for (const [store, machine] of this.#machines) {
      if (!stores.includes(store)) this.#machines.delete(store), machine.stop();
    }
    for (const store of stores) if (!this.#machines.has(store)) this.#machines.set(store, new MachineResults(this, store));
  }

  set(change) {
    this.filters = { ...this.filters, ...change };
    saveForTab("search", this.filters);
    this.scrolled = {};
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => this.machines.forEach((each) => each.restart()), change.query ? TYPING_MS : 0);
    this.changed();
  }

  get machines() {
    return [...this.#machines.values()];
  }

  get filtering() {
    return Object.values(this.filters).some((value) => value.trim());
  }

  get folders() {
    return [...new Set([...this.machines.flatMap(({ folders }) => folders), this.filters.folder])].filter(Boolean);
  }

  /** The machines that have not answered the present filters. */
  get unanswered() {
    return this.machines.filter(({ answered }) => answered !== this.filters);
  }

  get withMore() {
    return this.#shown.filter(({ more, store }) => more && store.connection.online);
  }

  /** All machines' results in order, each with its `store` and the `query` that it answers. */
  get results() {
    const all = this.#shown.flatMap(({ results, store, answered }) => results.map((each) => ({ ...each, store, query: answered.query })));
    // Past the end of one machine's page, its next sessions would be missing from between the others'.
    const ends = this.withMore.map(({ results }) => results.at(-1)).filter(Boolean);
    return all.filter((each) => ends.every((end) => order(each, end) <= 0)).sort(order);
  }

  /** The last results stay on show until some machine answers the new filters. */
  get #shown() {
    const current = this.machines.filter(({ answered }) => answered === this.filters);
    return current.length ? current : this.machines.filter(({ answered, store }) => answered && store.connection.online);
  }
}
