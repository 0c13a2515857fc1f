// Keeps one text buffer and its file from overwriting each other's changes.
import { basename } from "node:path";
import * as vscode from "vscode";
import { backdate, readText, stampOf } from "./disk";
import { conflictLine, merge, setText, textOf } from "./merge";
import { escapeText } from "./notify";
import { hasDirtyTab, warnNotMerged } from "./tabs";

// The editor reports a first keystroke as a change to a clean buffer, and only then that it is dirty.
const STAYS_CLEAN_MS = 1000;
const LONGEST_SAVE_MS = 10_000;
const MERGE_ATTEMPTS = 20;
const STATUS_MS = 8000;

export class TextBuffer {
  /** True while the buffer is being changed by a merge, and not by the user. */
  merging = false;

  /** The latest text of the file that the buffer is known to include. */
  private base: string | undefined;
  /** Whether `base` came from a merge, so that the editor takes the file for newer than the buffer. */
  private merged = false;
  /** The buffer's texts since a save began. One of them is what the save writes. */
  private saving: { texts: string[]; began: number } | undefined;
  private saves = 0;
  private stamps = { seen: "", merged: "", warned: "" };
  private cleanTimer: NodeJS.Timeout | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private readonly key: string;

  /** `store` keeps a dirty buffer's base, since the editor restores such a buffer in the next window. */
  constructor(
    readonly document: vscode.TextDocument,
    private readonly store: vscode.Memento,
  ) {
    this.key = `base:${document.uri.toString()}`;
    this.base = store.get(this.key);
    this.merged = this.base !== undefined;
    this.updateBase();
  }

  get path(): string {
    return this.document.uri.fsPath;
  }

  /** Asks the tab too, since a document claims to be clean after a save that the user typed during. */
  get isDirty(): boolean {
    return this.document.isDirty || hasDirtyTab(this.document.uri);
  }

  onChange(): void {
    if (this.isSaving) this.saving?.texts.push(textOf(this.document));
    if (this.document.isDirty) this.storeBase();
    else this.updateBase();
  }

  /** Runs before every save, whoever asked for it, so that the save includes the file's changes. */
  async onWillSave(mayMerge: boolean): Promise<void> {
    const current = mayMerge && (await this.sync());
    this.saving = { texts: [textOf(this.document)], began: Date.now() };
    // If this fails, the editor asks the user before it overwrites the file.
    if (current && this.merged) await backdate(this.path).catch(() => {});
  }

  onDidSave(): void {
    const texts = this.saving?.texts ?? [textOf(this.document)];
    this.saves++;
    void this.enqueue(async () => {
      const disk = await readText(this.document);
      this.base = disk !== undefined && texts.includes(disk) ? disk : texts[0];
      this.merged = false;
      this.saving = undefined;
    });
  }

  onClose(): void {
    clearTimeout(this.cleanTimer);
    this.forgetStoredBase();
  }

  /** Saves the buffer with its file's changes. False if the two still differ. */
  async save(): Promise<boolean> {
    if (!this.isDirty) return true;
    if (!(await this.sync())) return false;
    const text = textOf(this.document);
    if (text === this.base) return true;
    if (conflictLine(text) >= 0) return false;
    const before = this.saves;
    // The editor also says false of a save that the user typed during.
    const saved = (await this.document.save()) || this.saves > before;
    await this.queue;
    return saved;
  }

  /** Merges a changed file into a dirty buffer, once two polls agree that nothing is still writing it. */
  async poll(): Promise<void> {
    if (!this.isDirty) return;
    const [stamp, { seen, merged }] = [await stampOf(this.path), this.stamps];
    this.stamps.seen = stamp;
    if (stamp !== seen || stamp === merged) return;
    this.stamps.merged = stamp;
    await this.sync();
  }

  /** Merges the file's changes into the buffer. False if the buffer may still lack some. */
  sync(): Promise<boolean> {
    return this.enqueue(async () => {
      const disk = await readText(this.document);
      if (disk === undefined) return false;
      if (disk === this.base) return true;
      if (this.saving?.texts.includes(disk)) this.base = disk;
      else if (disk === textOf(this.document)) this.setMergedBase(disk);
      else if (this.base === undefined || !(await this.mergeIn(this.base, disk))) return false;
      return true;
    });
  }

  /** Tells the user, once for each write, that the buffer lacks a change to its file. */
  async warn(): Promise<void> {
    const stamp = (await stampOf(this.path)) || "deleted";
    if (stamp !== this.stamps.warned) warnNotMerged(this.path);
    this.stamps.warned = stamp;
  }

  private get isSaving(): boolean {
    return this.saving !== undefined && Date.now() - this.saving.began < LONGEST_SAVE_MS;
  }

  private async mergeIn(base: string, disk: string): Promise<boolean> {
    for (let attempt = 0; attempt < MERGE_ATTEMPTS && !this.document.isClosed; attempt++) {
      const mine = textOf(this.document);
      const { text, conflict } = merge(mine, base, disk);
      this.merging = true;
      const applied = await setText(this.document, text).finally(() => (this.merging = false));
      if (!applied) continue;
      this.setMergedBase(disk);
      if (conflict) void this.reportConflict();
      else if (mine !== base) {
        const status = `Merged the changes on disk into ${basename(this.path)}`;
        vscode.window.setStatusBarMessage(escapeText(status), STATUS_MS);
      }
      return true;
    }
    await this.warn();
    return false;
  }

  private async reportConflict(): Promise<void> {
    const text =
      `${basename(this.path)} changed on disk in lines that you were editing. ` +
      "Both versions are in the editor, between conflict markers: keep what you want, and save.";
    if (!(await vscode.window.showWarningMessage(escapeText(text), "Show Conflict"))) return;
    const line = Math.max(0, conflictLine(textOf(this.document)));
    await vscode.window.showTextDocument(this.document, { selection: new vscode.Range(line, 0, line, 0) });
  }

  private setMergedBase(disk: string): void {
    this.base = disk;
    this.merged = true;
    if (this.isDirty) this.storeBase();
  }

  /** Takes the text of a buffer that looks clean as its base, if the file has that text or the buffer stays clean. */
  private updateBase(): void {
    const [text, { version }] = [textOf(this.document), this.document];
    void this.enqueue(async () => {
      if (text === (await readText(this.document))) this.base = text;
    });
    clearTimeout(this.cleanTimer);
    this.cleanTimer = setTimeout(() => {
      if (this.isDirty || this.document.version !== version) return;
      this.base = text;
      this.forgetStoredBase();
    }, STAYS_CLEAN_MS);
  }

  private storeBase(): void {
    if (this.store.get(this.key) !== this.base) void this.store.update(this.key, this.base);
  }

  private forgetStoredBase(): void {
    if (this.store.get(this.key) !== undefined) void this.store.update(this.key, undefined);
  }

  private enqueue<T>(work: () => Promise<T>): Promise<T> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => {});
    return done;
  }
}
