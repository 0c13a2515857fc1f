// Subscribes to one session's events and streaming text, and catches up after a lost connection.
import { wholeEvent } from "./blobs.js";
import { Observable } from "./observable.js";

const PAGE = 200;
const LIVE_OUTPUT_KEPT = 32_000;

export class Feed extends Observable {
  /** The loaded events, ascending with no gap. The array is replaced whenever it changes. */
  events = [];
  /** Messages that are still queued, but older than `events`. */
  queuedBefore = [];
  /** Streaming text: item id -> kind -> text. */
  live = new Map();
  /** The background jobs, oldest first, or null until the daemon has listed them. */
  jobs = null;
  loaded = false;
  deleted = false;
  stalled = "";
  failure = "";

  #connection;
  #session;
  #closed = false;

  constructor(connection, session_id) {
    super();
    this.#connection = connection;
    this.#session = { session_id };
  }

  /** Starts the subscription. Returns a function that ends it. */
  open() {
    const stop = this.#connection.listen((method, params) => this.#onNotification(method, params));
    if (this.#connection.online) this.#subscribe();
    // A hidden page must not count as watching, or the daemon would send no notification when the turn ends.
    const follow = () => (document.hidden ? this.#unsubscribe() : this.#subscribe());
    document.addEventListener("visibilitychange", follow);
    return () => {
      stop();
      document.removeEventListener("visibilitychange", follow);
      this.#closed = true;
      this.#unsubscribe();
    };
  }

  #unsubscribe() {
    // If this fails, the subscription has gone with its connection or its session.
    this.#call("session/unsubscribe").catch(() => {});
  }

  get hasOlder() {
    return this.events[0]?.seq > 1;
  }

  async loadOlder() {
    const { events } = await this.#call("session/events", { before: this.events[0].seq, limit: PAGE });
    this.prepend(events);
  }

  /** Adds earlier events, which must reach the first loaded one. */
  prepend(events) {
    this.events = [...events.filter(({ seq }) => seq < this.events[0].seq), ...this.events];
    this.#fetchTruncated(events);
    this.changed();
  }

  get #lastSeq() {
    return this.events.at(-1)?.seq ?? 0;
  }

  #call(method, params) {
    return this.#connection.call(method, { ...this.#session, ...params });
  }

  async #subscribe() {
    try {
      if (!this.loaded) await this.#loadTail();
      if (this.#closed || document.hidden) return this.changed();
      // The subscription sends again whatever is still streaming.
      this.live.clear();
      await this.#call("session/subscribe", { after: this.#lastSeq, jobs: this.#connection.may("job/list") || undefined });
      this.#fetchTruncated(this.events);
      this.failure = "";
    } catch (error) {
      if (error.code) this.failure = error.message;
    }
    this.changed();
  }

  async #loadTail() {
    const { events } = await this.#call("session/events", { limit: PAGE });
    this.queuedBefore = [];
    if (events[0]?.seq > 1) {
      const { waiting } = await this.#call("session/overview");
      for (const seq of waiting.filter((seq) => seq < events[0].seq)) {
        this.queuedBefore.push(...(await this.#call("session/events", { after: seq - 1, limit: 1 })).events);
      }
    }
    this.events = events;
    this.loaded = true;
  }

  /** Replaces truncated events with whole ones. After a failure, the next connection tries again. */
  async #fetchTruncated(events) {
    for (const cut of events.filter((each) => each.whole_blob_id && each.type !== "approval_requested")) {
      const whole = await wholeEvent(this.#connection, cut).catch(() => cut);
      this.events = this.events.map((each) => (each === cut ? whole : each));
      this.changed();
    }
  }

  #onNotification(method, params) {
    if (method === "connected") return this.#subscribe();
    if (!this.loaded || params?.session_id !== this.#session.session_id) return;
    if (method === "session/event") this.#append(params);
    else if (method === "session/delta") this.#applyDelta(params);
    else if (method === "job/changed") this.jobs = params.jobs;
    else if (method === "session/stalled") this.stalled = params.message;
    else if (method === "session/changed" && params.deleted) this.deleted = true;
    this.changed();
  }

  #append(event) {
    if (event.seq <= this.#lastSeq) return;
    this.events = [...this.events, event];
    this.stalled = "";
    this.live.delete(event.type === "tool_result" ? event.call_id : (event.item_id ?? event.check_id));
    if (event.type === "turn_ended") this.live.clear();
    this.#fetchTruncated([event]);
  }

  #applyDelta({ item_id, kind, offset, text }) {
    if (kind === "discard") return this.live.delete(item_id);
    const item = this.live.get(item_id) ?? {};
    const whole = (offset ? (item[kind] ?? "…") : "") + text;
    this.live.set(item_id, { ...item, [kind]: kind === "tool_output" ? whole.slice(-LIVE_OUTPUT_KEPT) : whole });
  }
}
