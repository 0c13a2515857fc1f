// A session's comments on lines of its diffs, kept in the browser until they are sent as one message.
import { relativePath } from "./labels.js";
import { Observable } from "./observable.js";
import { load, nameOn, newKey, save } from "./storage.js";

// A longer range is quoted by its start, and a longer line is cut.
const MAX_QUOTED_LINES = 60;
const MAX_QUOTED_LINE = 500;

const quoteOf = ({ sign, text }) => sign + (text.length > MAX_QUOTED_LINE ? `${[...text.slice(0, MAX_QUOTED_LINE)].slice(0, -1).join("")}…` : text);
const isWritten = ({ text }) => Boolean(text.trim());

/** Describes a range of a diff's lines, so that a comment can be understood, and placed, after they have changed. */
export function rangeOf(all, from, to) {
  const lines = all.slice(from, to + 1);
  const around = [all[from - 1], all[to + 1]].map((line) => (line ? quoteOf(line) : ""));
  const kept = lines.filter(({ after }) => after);
  const numbers = kept.length ? kept.map(({ after }) => after) : lines.map(({ before }) => before);
  const quote = lines.slice(0, MAX_QUOTED_LINES).map(quoteOf);
  return { first: numbers[0], last: numbers.at(-1), removed: !kept.length, count: lines.length, quote, around };
}

/** Names the diff that a list's `params` select. Only that one can tell whether a comment's lines have changed. */
export const diffOf = ({ worktree, turn_id }) => turn_id ?? (worktree ? "worktree" : "session");

export const rangeLabel = ({ first, last, removed }) => `${removed ? "removed " : ""}${first === last ? `line ${first}` : `lines ${first}-${last}`}`;

/** Finds the index among a diff's `lines` where a comment's quote starts, nearest to where it was. Gives -1 if it is gone. */
export function locate({ quote, around, count, first, removed }, lines) {
  const distance = (index) => Math.abs((removed ? lines[index].before : (lines[index].after ?? lines[index].before)) - first);
  let best = -1;
  for (let index = 0; index + quote.length <= lines.length; index++) {
    if (!quote.every((line, offset) => line === quoteOf(lines[index + offset]))) continue;
    // A line such as "}" is found all over a file, so away from its place it needs one of its neighbours.
    const fits = !distance(index) || [lines[index - 1], lines[index + count]].some((line, side) => line && quoteOf(line) === around[side]);
    if (fits && (best < 0 || distance(index) < distance(best))) best = index;
  }
  return best;
}

function messageOf(comments, root, folder) {
  const sections = comments.map((comment, index) => {
    const { path, quote, count, text, outdated } = comment;
    const name = relativePath(path, root);
    const code = [...quote, ...(count > quote.length ? [`[${count - quote.length} more lines]`] : [])].join("\n");
    const fence = "`".repeat(Math.max(2, ...(code.match(/`+/g) ?? []).map((run) => run.length)) + 1);
    const place = `${/\p{C}/u.test(name) ? JSON.stringify(name) : name}, ${rangeLabel(comment)}${outdated ? " (these lines have changed since)" : ""}`;
    return `${index + 1}. ${place}\n${fence}diff\n${code}\n${fence}\n${text.trim()}`;
  });
  const where = root === folder ? "" : ` Paths are relative to ${root}.`;
  return [`Please address these comments on the changes. If lines have moved, go by the quoted code.${where}`, ...sections].join("\n\n");
}

/** Each comment has an `id`, an absolute `path`, its `text`, the `diff` that it was made in, and the fields of `rangeOf`. Every keystroke is stored. */
export class Comments extends Observable {
  all = [];
  /** The id of the comment whose form is open, and the diff that the form is in. */
  editing = null;
  editingIn = undefined;

  #connection;
  #session_id;
  #name;
  // The idempotency key. It is stored, so that sending again after a reload makes no second message.
  #key;

  constructor(connection, session_id) {
    super();
    this.#connection = connection;
    this.#session_id = session_id;
    this.#name = nameOn(connection, `comments:${session_id}`);
    const stored = load(this.#name);
    this.all = stored?.comments ?? [];
    this.#key = stored?.key;
  }

  get written() {
    return this.all.filter(isWritten);
  }

  start(path, range, diff) {
    const comment = { id: newKey(), path, text: "", diff, ...range };
    this.edit(null);
    this.all = [...this.all, comment];
    this.edit(comment.id, diff);
  }

  /** Opens a comment's form, or with null closes it. A comment that is left blank goes. */
  edit(id, diff) {
    this.all = this.all.filter((each) => isWritten(each) || each.id === id);
    [this.editing, this.editingIn] = [id, diff];
    this.changed();
  }

  write(id, text) {
    const before = this.written.length;
    this.#change(id, { text });
    this.#store([id], newKey());
    // The form draws its own text, so a keystroke need not draw a long diff again.
    if (this.written.length !== before) this.changed();
  }

  /** Gives a comment another range, or marks it as `outdated`. */
  move(id, fields) {
    this.#change(id, fields);
    this.#store([id], this.#key);
    this.changed();
  }

  remove(...ids) {
    this.all = this.all.filter(({ id }) => !ids.includes(id));
    this.#store(ids, newKey());
    this.changed();
  }

  /** Sends the comments, with paths relative to `root`. They stay until the daemon has the message. */
  async send(root, folder) {
    this.edit(null);
    const sent = this.written.sort((a, b) => a.path.localeCompare(b.path) || a.first - b.first);
    await this.#connection.call("session/send", { session_id: this.#session_id, text: messageOf(sent, root, folder), key: this.#key });
    this.remove(...sent.filter(({ id, text }) => this.all.some((each) => each.id === id && each.text === text)).map(({ id }) => id));
  }

  #change(id, fields) {
    this.all = this.all.map((each) => (each.id === id ? { ...each, ...fields } : each));
  }

  /** Stores the changes to these comments. The rest are read afresh, since another browser tab may have its own. */
  #store(ids, key) {
    const others = (load(this.#name)?.comments ?? []).filter(({ id }) => !ids.includes(id));
    const comments = [...others, ...this.written.filter(({ id }) => ids.includes(id))];
    this.#key = key;
    save(this.#name, comments.length ? { comments, key } : null);
  }
}
