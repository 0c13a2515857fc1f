// Follows the versions of one buffer's file, and tells the editor's own saves from changes that others made.
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { inodeOf, readText, stampOf } from "./disk";
import { textOf } from "./merge";

// A save that fails or is cancelled has no event for its end.
const LONGEST_WATCH_MS = 3000;
const WATCH_MS = 5;
const MAX_TEXTS = 50;
// A program may write back a file that it read before the latest saves.
const RECENT_MS = 2000;
// The daemon reports a write within this time, so an older save cannot have overwritten it.
const OVERWRITE_MS = 10_000;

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
  /** The texts that the file was seen to have, oldest first. */
  private seen: string[] = [];
  private inode: number | undefined;
  /** Whether a save went into a file that replaced the last one seen, and was never read. */
  private overwritten = false;
  private savedSinceInode = false;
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
    return this.enqueue(() => this.addFile());
  }

  /** Takes a text of the buffer as the base if the file has it too, as after a reload. */
  adoptIfOnDisk(text: string): void {
    void this.enqueue(async () => {
      if (text !== (await readText(this.document))) return;
      if (text !== this.base) this.noteWriter(this.saving && this.saved.includes(text));
      this.base = text;
      this.see(text);
      await this.checkInode();
    });
  }

  /** Makes a change pending if the file has one of the editor's saves, and was never seen with that change. */
  addIfOverwritten(change: Change): Promise<boolean> {
    return this.enqueue(async () => {
      const text = await readText(this.document);
      this.overwritten = false;
      if (Date.now() - this.savedAt > OVERWRITE_MS) return false;
      if (text === undefined || text === change.after || !this.saved.includes(text)) return false;
      if (this.seen.lastIndexOf(change.after) > this.seen.lastIndexOf(change.before)) return false;
      this.pending.push(change);
      return true;
    });
  }

  takeOverwritten(): Promise<boolean> {
    return this.enqueue(() => {
      const { overwritten } = this;
      this.overwritten = false;
      return Promise.resolve(overwritten);
    });
  }

  onChange(): void {
    if (this.saving) this.saved = [...this.saved, textOf(this.document)].slice(-MAX_TEXTS);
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
      await this.addFile();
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

  private async addFile(): Promise<boolean> {
    if (!this.add(await readText(this.document))) return false;
    await this.checkInode();
    return true;
  }

  private noteWriter(isOwn: boolean): void {
    if (isOwn) this.savedSinceInode = true;
    else this.inode = undefined;
  }

  private async checkInode(): Promise<void> {
    const inode = await inodeOf(this.document.uri.fsPath);
    if (this.savedSinceInode && this.inode && inode !== this.inode) this.overwritten = true;
    [this.inode, this.savedSinceInode] = [inode, false];
  }

  private see(text: string): void {
    if (this.seen.at(-1) !== text) this.seen = [...this.seen, text].slice(-MAX_TEXTS);
  }

  private add(text: string | undefined): boolean {
    if (text === undefined) return false;
    this.see(text);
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
    this.noteWriter(isOwn);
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
