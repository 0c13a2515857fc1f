// The state that every screen shares: the sessions, the pending approvals and the current route.
import { wholeEvent } from "./blobs.js";
import { Draft } from "./draft.js";
import { formatDecision } from "./notices.js";
import { Observable, reconnections } from "./observable.js";
import { capitalised, approvalTitle } from "./labels.js";
import { linkTo } from "./routes.js";

export const ANSWERS_LISTED = 5;
// Settled approvals hold their previews, and a page can stay open for days.
const SETTLED_KEPT = 50;

export class Store extends Observable {
  route = { screen: "inbox", id: "" };

  constructor(connection) {
    super();
    this.connection = connection;
    this.#clear();
    connection.watch(() => this.changed());
    connection.listen((method, params) => this.#onNotification(method, params));
  }

  show(route) {
    this.route = route;
    this.changed();
  }

  /** Navigates to a screen, as a link does. A host that has no address bar overrides this. */
  go(screen, id) {
    location.hash = linkTo(this.connection, screen, id);
  }

  /**
   * The chips that a host, such as an editor, adds to a session's message box. It overrides this, and calls `changed()`
   * when they change. A chip's `params` are added to `session/send`, and `sent` is called once the daemon has the message.
   * One with `restore` has been taken off, and offers to come back.
   * @param {{session_id: string, folder?: string | null, worktree?: string | null}} _info
   * @returns {{label: string, title?: string, params: object, remove: () => void, restore?: () => void, sent?: () => void}[]}
   */
  hostChips(_info) {
    return [];
  }

  /** Has a screen reader announce some text. */
  announce(announcement) {
    this.announcement = announcement;
    this.changed();
  }

  draftOf(session_id) {
    if (!this.drafts.has(session_id)) this.drafts.set(session_id, new Draft(this.connection, session_id));
    return this.drafts.get(session_id);
  }

  /** Hands a rewound message to its session's message box, which takes it from `returned` when it is next drawn. */
  returnMessage(session_id, text) {
    this.returned.set(session_id, text);
    this.changed();
  }

  get recentSessions() {
    return [...this.sessions.values()].sort((a, b) => b.updated.localeCompare(a.updated));
  }

  async loadSessions() {
    const page = await this.connection.call("session/list", {});
    // Sessions may have been deleted meanwhile, so only those on screen are kept. Their views fetch them again.
    const shown = new Set([this.route.id, ...[...this.approvals.values(), ...this.settled.values()].map((each) => each.session_id)]);
    for (const id of this.sessions.keys()) if (!shown.has(id)) this.sessions.delete(id);
    for (const info of page.sessions) this.sessions.set(info.session_id, info);
    this.changed();
  }

  async fetchSession(session_id) {
    this.sessions.set(session_id, await this.connection.call("session/get", { session_id }));
    this.changed();
  }

  /** Replaces an approval that was truncated to fit a frame with the whole one. */
  async fetchWhole(approval) {
    const whole = await wholeEvent(this.connection, approval);
    if (!this.approvals.has(whole.approval_id)) return;
    this.approvals.set(whole.approval_id, whole);
    this.changed();
  }

  /** Finds out how an approval was settled. It throws if the daemon does not know it. */
  async fetchSettled(approval_id) {
    const { request, resolution } = await this.connection.call("approval/get", { approval_id });
    if (resolution) this.#settle(request, resolution);
  }

  #clear() {
    this.sessions = new Map();
    this.approvals = new Map();
    /** By id, approvals that wait no more, each with its `outcome` in words and the `resolution` event, if there is one. */
    this.settled = new Map();
    this.returned = new Map();
    this.drafts = new Map();
    this.loaded = false;
    this.failure = "";
    this.announcement = "";
  }

  #onNotification(method, params) {
    if (method === "connected") reconnections.changed();
    if (method === "signed-out") this.#clear();
    else if (method === "connected") this.#load().catch((error) => this.#fail(error));
    else if (method === "session/changed") this.#sessionChanged(params);
    else if (method === "approval/changed" && params.type === "approval_requested") {
      this.#add(params);
      this.announce(`Approval needed: ${approvalTitle(params)}`);
    } else if (method === "approval/changed" && params.type === "approval_resolved") {
      const approval = this.approvals.get(params.approval_id);
      if (approval) this.#settle(approval, params);
    }
  }

  async #load() {
    this.failure = "";
    await this.loadSessions();
    const gone = new Set(this.approvals.keys());
    let cursor = null;
    do {
      const page = await this.connection.call(cursor ? "approval/list" : "approval/subscribe", { cursor });
      for (const approval of page.approvals) {
        gone.delete(approval.approval_id);
        this.#add(approval);
      }
      cursor = page.cursor;
    } while (cursor);
    for (const approval of [...gone].map((id) => this.approvals.get(id)).filter(Boolean)) {
      await this.fetchSettled(approval.approval_id).catch((error) => {
        if (!error.code) throw error;
        this.#settle(approval, null, "No longer waiting");
      });
    }
    this.loaded = true;
    this.changed();
    // Another machine's daemon may be too old to list them, and its inbox works without.
    const answered = await this.connection.call("approval/answered", { limit: ANSWERS_LISTED }).catch(() => ({ approvals: [] }));
    for (const { request, resolution } of answered.approvals.toReversed()) this.#settle(request, resolution);
  }

  /** Shows the daemon's error. A lost connection has its own banner, and loading starts again with the next one. */
  #fail(error) {
    if (error.code) this.failure = error.message;
    this.changed();
  }

  #sessionChanged(info) {
    if (info.deleted) {
      for (const approval of this.approvals.values()) {
        if (approval.session_id === info.session_id) this.#settle(approval, null, "Its session was deleted");
      }
      this.sessions.delete(info.session_id);
    } else this.sessions.set(info.session_id, info);
    this.changed();
  }

  #add(approval) {
    // A page of the list can be older than a notification.
    if (this.settled.has(approval.approval_id)) return;
    if (!this.approvals.has(approval.approval_id)) this.approvals.set(approval.approval_id, approval);
    this.#fetchTask(approval.session_id);
    this.changed();
  }

  #settle(approval, resolution, outcome = capitalised(formatDecision(resolution))) {
    const id = approval.approval_id;
    if (this.approvals.delete(id)) this.announcement = `${outcome}: ${approvalTitle(approval)}`;
    this.settled.set(id, { ...(this.settled.get(id) ?? approval), resolution, outcome });
    const oldest = [...this.settled.keys()].find((each) => each !== this.route.id);
    if (this.settled.size > SETTLED_KEPT) this.settled.delete(oldest);
    this.#fetchTask(approval.session_id);
    this.changed();
  }

  /** Fetches a session that an approval names, and its parent. If that fails, it or the connection has gone, which is reported anyway. */
  async #fetchTask(session_id, visited = []) {
    if (!this.sessions.has(session_id)) await this.fetchSession(session_id).catch(() => {});
    const parent_id = this.sessions.get(session_id)?.parent_id;
    // Another machine may send anything, such as a session that is its own parent.
    if (parent_id && !visited.includes(parent_id)) await this.#fetchTask(parent_id, [...visited, parent_id]);
  }
}
