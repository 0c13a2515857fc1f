// The stretch of a session's log that its transcript shows: the feed's live end, or an earlier part on its own.
import { wholeEvent } from "./blobs.js";
import { Observable } from "./observable.js";

const PAGE = 200;

export class Scrollback extends Observable {
  /** The earlier part, ascending with no gap, or null while the feed's events are shown. */
  past = null;
  /** The rewinds and redos after `past`, which say whether its turns still stand. */
  laterRewinds = [];

  #connection;
  #feed;
  #session_id;
  #move = 0;

  constructor(connection, feed, session_id) {
    super();
    this.#connection = connection;
    this.#feed = feed;
    this.#session_id = session_id;
  }

  get events() {
    return this.past ?? this.#feed.events;
  }

  /** Shows the events around `seq`, or the latest without one. Returns false if a later call has overtaken it. */
  async moveTo(seq) {
    const move = ++this.#move;
    if (!seq || seq >= this.#feed.events[0].seq) return this.#show(null);
    const [before, after, rewinds] = await Promise.all([
      this.#page({ before: seq, limit: PAGE / 2 }),
      this.#page({ after: seq - 1, limit: PAGE / 2 }),
      this.#page({ after: seq, limit: 10_000, types: ["rewound", "redone"] }),
    ]);
    if (move !== this.#move) return false;
    this.laterRewinds = rewinds;
    return this.#show([...before, ...after]);
  }

  async loadOlder() {
    const { past } = this;
    if (!past) return this.#feed.loadOlder();
    const older = await this.#page({ before: past[0].seq, limit: PAGE });
    if (this.past === past) this.#show([...older, ...past]);
  }

  async loadNewer() {
    const { past } = this;
    const newer = await this.#page({ after: past.at(-1).seq, limit: PAGE });
    if (this.past === past) this.#show([...past, ...newer]);
  }

  #show(past) {
    const reachesFeed = past?.at(-1).seq + 1 >= this.#feed.events[0].seq;
    if (reachesFeed) this.#feed.prepend(past);
    this.past = reachesFeed ? null : past;
    this.changed();
    return true;
  }

  async #page(params) {
    const { events } = await this.#connection.call("session/events", { session_id: this.#session_id, ...params });
    return Promise.all(events.map((each) => (each.whole_blob_id && each.type !== "approval_requested" ? wholeEvent(this.#connection, each) : each)));
  }
}
