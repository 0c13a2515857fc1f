// A session's message box: what is being written, and the messages that have left it but that the daemon does not have yet.
import { UNREACHABLE } from "./advice.js";
import { checkRoom, keepFile, MAX_ATTACHED, uploadsOf } from "./attachments.js";
import { readBlob } from "./blobs.js";
import { whereToUse } from "./commands/table.js";
import { filesToAttach, findMentions } from "./mentions.js";
import { Observable, reconnections } from "./observable.js";
import { load, nameOn, newKey, save, saveBlob } from "./storage.js";

// `ignored` has the mentions that were not typed, as in a pasted log, and so attach nothing.
const EMPTY = { text: "", attachments: [], ignored: [] };

/** It outlives its view, and is stored, so that neither another tab of the session nor a reload loses anything. */
export class Draft extends Observable {
  /** What is in the box. */
  message = EMPTY;
  /** Messages in the order sent, each with an idempotency `key`. One with a `problem` waits for the user, and if `uncertain` may have arrived. */
  outbox = [];
  error = "";
  /** What a command such as /status has to say. */
  output = "";
  /** Whether the box should take the keyboard when it is next drawn. */
  wantsFocus = false;

  #connection;
  #id;
  #queue = Promise.resolve();

  constructor(connection, session_id) {
    super();
    this.#connection = connection;
    this.#id = session_id;
    this.message = { ...EMPTY, ...load(nameOn(this.#connection, `draft:${session_id}`)) };
    const problem = "The page closed before the daemon answered.";
    this.outbox = (load(nameOn(this.#connection, `outbox:${session_id}`)) ?? []).map((each) => (each.problem ? each : { ...each, problem, uncertain: true }));
    reconnections.watch(() => this.error.endsWith(UNREACHABLE) && this.show({ output: this.output }));
  }

  get empty() {
    return !this.message.text.trim() && !this.message.attachments.length;
  }

  edit(changes) {
    this.message = { ...this.message, ...changes };
    if (!this.message.text) this.message.ignored = [];
    save(nameOn(this.#connection, `draft:${this.#id}`), this.empty ? null : this.message);
    this.changed();
  }

  show({ error = "", output = "" }) {
    Object.assign(this, { error, output });
    this.changed();
  }

  /** Empties the box, and returns what it held. */
  take() {
    const { message } = this;
    this.edit(EMPTY);
    return message;
  }

  /** Puts a message in the box, above what is there. */
  put({ text, attachments = [], ignored = [] }) {
    const own = this.message;
    this.edit({
      text: [text, own.text].filter(Boolean).join("\n\n"),
      attachments: [...attachments, ...own.attachments],
      ignored: [...ignored, ...own.ignored],
    });
  }

  /** Puts a withdrawn message back in the box, with what it had attached. */
  async reuse({ text, images = [], context = [], attachments = [] }) {
    const fetched = async ({ blob_id, media_type: type }, index) =>
      new File([await readBlob(this.#connection, this.#id, blob_id, type)], `Image ${index + 1}`, { type });
    const files = [...(await Promise.all(images.map(fetched))), ...context.filter(({ text }) => text).map((each) => new File([each.text], each.label))];
    this.put({ text, ignored: findMentions(text).filter((name) => !attachments.some(({ path }) => path === name)) });
    await this.attach(files);
  }

  async attach(files) {
    const errors = new Set();
    for (const file of files) {
      try {
        checkRoom(file, this.message.attachments);
        const kept = await keepFile(file, newKey());
        this.edit({ attachments: [...this.message.attachments, kept] });
      } catch (error) {
        errors.add(error.message);
      }
    }
    this.show({ error: [...errors].slice(0, 3).join("\n") });
  }

  detach({ id }) {
    saveBlob(id, null);
    this.edit({ attachments: this.message.attachments.filter((each) => each.id !== id) });
  }

  /** Runs a command of the page's own, after all that was sent before it. If it fails, its `text` returns to an empty box. */
  run(text, command) {
    this.show({});
    return this.#enqueue(async () => {
      try {
        const output = await command();
        if (output) this.show({ error: this.error, output });
      } catch (error) {
        const typedOn = text && this.message.text;
        if (!this.message.text) this.edit({ text });
        this.show({ error: typedOn ? `${text}\n${error.message}` : error.message });
        this.#hold(`${text || "The command before it"} failed.`);
      }
    });
  }

  /** Sends a message that has left the box, or sends a failed one again. `params` are added to `session/send`. */
  send({ key = newKey(), text, attachments, ignored, params }, onSent) {
    const entry = { key, text, attachments, ignored, params };
    this.#replace(key, entry);
    this.show({});
    return this.#enqueue(async () => {
      if (!this.outbox.includes(entry)) return;
      try {
        await this.#deliver(entry);
      } catch (error) {
        return this.#failed(entry, error);
      }
      this.discard(entry);
      onSent?.();
    });
  }

  /** Moves a failed message back into the box. */
  reopen(entry) {
    this.#replace(entry.key, null);
    this.put(entry);
  }

  discard({ key, attachments }) {
    for (const { id } of attachments) saveBlob(id, null);
    this.#replace(key, null);
  }

  #enqueue(work) {
    return (this.#queue = this.#queue.then(work));
  }

  async #deliver({ key, text, attachments, ignored, params }) {
    const { images, context } = await uploadsOf(attachments);
    await this.#connection.call("session/send", {
      ...params,
      session_id: this.#id,
      // The daemon takes images without words, but not text files.
      text: text.trim() || images.length ? text : "See the attached text.",
      key,
      expand: true,
      images,
      files: filesToAttach(text, ignored).slice(0, MAX_ATTACHED),
      context: [...(params.context ?? []), ...context],
    });
  }

  #failed(entry, error) {
    // This stays on screen after reconnecting, so it must still be true then.
    const lost = error.message === UNREACHABLE && "The connection was lost before the daemon answered.";
    const problem = lost || (error.data?.kind === "unknown_command" && whereToUse(entry.text)) || error.message;
    // Without a code the daemon may have the message, so it keeps its key and stays apart from what is typed next.
    if (error.code && this.empty && this.outbox.length === 1) {
      this.reopen(entry);
      return this.show({ error: problem });
    }
    this.#replace(entry.key, { ...entry, problem, uncertain: !error.code });
    this.#hold("The one before it was not sent.");
  }

  /** Stops the messages that wait, since they may depend on what has just failed. */
  #hold(problem) {
    for (const each of this.outbox) if (!each.problem) this.#replace(each.key, { ...each, problem });
  }

  /** Adds, replaces or removes one message. The stored list is read afresh, since another browser tab may share it. */
  #replace(key, entry) {
    const change = (list) =>
      (list.some((each) => each.key === key) ? list.map((each) => (each.key === key ? entry : each)) : [...list, entry]).filter(Boolean);
    const stored = change(load(nameOn(this.#connection, `outbox:${this.#id}`)) ?? []);
    save(nameOn(this.#connection, `outbox:${this.#id}`), stored.length ? stored : null);
    this.outbox = change(this.outbox);
    this.changed();
  }
}
