// Follows the versions of one buffer's file, and tells the editor's own saves from changes that others made.
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { readText, stampOf } from "./disk";
import { textOf } from "./merge";

// A save that fails or is cancelled has no event for its end.
const LONGEST_WATCH_MS = 3000;
const WATCH_MS = 5;
const MAX_SAVED_TEXTS = 50;
// A program may write back a file that it read before the latest saves.
const RECENT_MS = 2000;

export interface Change {
  before: string;
  after: string;
}

export class FileHistory {
  /** The file's latest known text. The buffer includes it, apart from `pending`. */
  base: string | undefined;
  /** Others' changes that the buffer has yet to take in, oldest first. */
  readonly pending: Change[] = [];
  /** Whether someone else wrote `base`, so that the editor takes the file for newer than the buffer. */
  isNewer: boolean;

  /** The buffer's texts during recent saves, any of which a save may have written. */
  private saved: string[] = [];
  private savedAt = 0;
  private saving = false;
  private watch: AbortController | undefined;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly document: vscode.TextDocument,
    base: string | undefined,
  ) {
    this.base = base;
    this.isNewer = base !== undefined;
  }

  /** Reads the file, after any save that is under way. False if its changes cannot be known. */
  read(): Promise<boolean> {
    return this.enqueue(async () => this.add(await readText(this.document)));
  }

  /** Takes a text of the buffer as the base if the file has it too, as after a reload. */
  adoptIfOnDisk(text: string): void {
    void this.enqueue(async () => {
      if (text === (await readText(this.document))) this.base = text;
    });
  }

  onChange(): void {
    if (this.saving) this.saved = [...this.saved, textOf(this.document)].slice(-MAX_SAVED_TEXTS);
  }

  /** Reads the file, and then watches it until `endSave`, since the save may overwrite what lands meanwhile. */
  beginSave(): Promise<boolean> {
    this.watch?.abort();
    const { signal } = (this.watch = new AbortController());
    const known = this.read();
    void this.enqueue(async () => {
      if (Date.now() - this.savedAt > RECENT_MS) this.saved = [];
      this.saving = true;
      this.onChange();
      const versions = await this.watchUntil(signal);
      const last = versions.pop();
      // Only now has every text that the save may have written been reported. A text's beginning is a write under way.
      const isPartial = (text: string) => this.saved.some((each) => each !== text && each.startsWith(text));
      for (const text of versions) if (!isPartial(text)) this.add(text);
      this.add(last);
    });
    return known;
  }

  endSave(): void {
    this.savedAt = Date.now();
    // "Save without Formatting" has no event for its beginning.
    this.saved.push(textOf(this.document));
    this.watch?.abort();
    void this.enqueue(async () => {
      this.add(await readText(this.document));
      this.saving = false;
    });
  }

  private async watchUntil(signal: AbortSignal): Promise<string[]> {
    const [versions, began] = [[] as string[], Date.now()];
    for (let seen = "", last = false; !last; await sleep(WATCH_MS)) {
      last = signal.aborted || Date.now() - began > LONGEST_WATCH_MS;
      const stamp = await stampOf(this.document.uri.fsPath);
      const text = stamp === seen ? undefined : await readText(this.document);
      if (text !== undefined) versions.push(text);
      seen = stamp;
    }
    return versions;
  }

  private add(text: string | undefined): boolean {
    if (text === undefined) return false;
    if (text === this.base) return true;
    const saved = this.saving || Date.now() - this.savedAt < RECENT_MS ? this.saved : [];
    const isOwn = saved.includes(text);
    if (!isOwn && text !== textOf(this.document)) {
      if (this.base === undefined) return false;
      this.pending.push({ before: closest([this.base, ...saved], text), after: text });
    }
    // An undo of this change must not pass for one of the earlier saves.
    if (!isOwn && !this.saving) this.saved = [];
    [this.base, this.isNewer] = [text, !isOwn];
    return true;
  }

  private enqueue<T>(work: () => Promise<T>): Promise<T> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => {});
    return done;
  }
}

/** The first of `texts` from which `target` differs in the fewest lines. */
function closest(texts: string[], target: string): string {
  const wanted = new Set(target.split("\n"));
  const distances = texts.map((text) => {
    const lines = [...new Set(text.split("\n"))];
    return wanted.size + lines.length - 2 * lines.filter((line) => wanted.has(line)).length;
  });
  return texts[distances.indexOf(Math.min(...distances))] ?? target;
}
