// Keeps one text buffer and its file from overwriting each other's changes.
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { backdate, stampOf } from "./disk";
import { type Change, FileHistory } from "./history";
import { conflictLine, merge, normalize, setText, textOf } from "./merge";
import { escapeText } from "./notify";
import { hasDirtyTab, isInFront, warnDeleted, warnNotMerged, warnOverwritten } from "./tabs";

// The editor reports a first keystroke as a change to a clean buffer, and only then that it is dirty.
const STAYS_CLEAN_MS = 1000;
// The editor stops asking an extension that keeps a save waiting for 1.5 s.
const BEFORE_SAVE_MS = 1000;
const REFUSALS = 5;
const STATUS_MS = 8000;
const DELETED = "deleted";

export class TextBuffer {
  /** True while the buffer is being changed by a merge, and not by the user. */
  merging = false;

  private readonly history: FileHistory;
  private readonly key: string;
  private merges = Promise.resolve(true);
  private saves = 0;
  private stamps = { seen: "", merged: "", warned: "" };
  private cleanTimer: NodeJS.Timeout | undefined;

  /** `store` keeps a dirty buffer's base, since the editor restores such a buffer in the next window. */
  constructor(
    readonly document: vscode.TextDocument,
    private readonly store: vscode.Memento,
  ) {
    this.key = `base:${document.uri.toString()}`;
    this.history = new FileHistory(document, store.get(this.key));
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
    this.history.onChange();
    if (this.document.isDirty) this.storeBase();
    else this.updateBase();
  }

  /** Runs before every save, whoever asked for it, so that the save includes the file's changes. */
  async onWillSave(): Promise<void> {
    const merged = this.history.beginSave().then((known) => known && this.mergePending());
    const current = await Promise.race([merged, sleep(BEFORE_SAVE_MS, false)]);
    // If this fails, the editor asks the user before it overwrites the file.
    if (current && this.history.isNewer) await backdate(this.path).catch(() => {});
  }

  onDidSave(): void {
    this.saves++;
    this.history.endSave();
    void this.sync();
  }

  onClose(): void {
    clearTimeout(this.cleanTimer);
    this.storeBase(true);
  }

  /** Saves the buffer with its file's changes. False if the two still differ. */
  async save(): Promise<boolean> {
    if (!(await this.sync())) return false;
    const [text, saves] = [textOf(this.document), this.saves];
    if (text === this.history.base) return true;
    if (conflictLine(text) >= 0) return false;
    const trySave = async () => {
      const saved = await this.saveAsTyped();
      await this.history.read();
      // The editor also says false if the user typed during the save.
      return saved || this.saves > saves;
    };
    // The editor turns a save down while Auto Save is beginning one.
    return (await trySave()) || trySave();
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
  async sync(): Promise<boolean> {
    const known = await this.history.read();
    return (await this.mergePending()) && known;
  }

  /** Puts back a write of the daemon's that a save overwrote before it could be read, or else tells the user. */
  async repair(write: Change | undefined): Promise<void> {
    if (!write) return (await this.history.takeOverwritten()) ? warnOverwritten(this.path) : undefined;
    const change = { before: normalize(write.before), after: normalize(write.after) };
    if (await this.history.addIfOverwritten(change)) await this.save();
  }

  /** Tells the user, once for each write, that the buffer lacks a change to its file. */
  async warn(): Promise<void> {
    const stamp = (await stampOf(this.path)) || DELETED;
    if (stamp !== this.stamps.warned) (stamp === DELETED ? warnDeleted : warnNotMerged)(this.path);
    this.stamps.warned = stamp;
  }

  /** A formatter must not rewrite a half-typed line. Only the document in front can be saved without one. */
  private async saveAsTyped(): Promise<boolean> {
    const { uri } = this.document;
    // The command skips the event that calls this.
    if (isInFront(uri)) await this.onWillSave();
    if (!isInFront(uri)) return this.document.save();
    await vscode.commands.executeCommand("workbench.action.files.saveWithoutFormatting");
    return !this.isDirty;
  }

  private mergePending(): Promise<boolean> {
    const { pending } = this.history;
    const mergeAll = async () => {
      for (; pending[0]; pending.shift()) if (!(await this.mergeIn(pending[0]))) return false;
      if (this.isDirty) this.storeBase();
      return true;
    };
    return (this.merges = this.merges.then(mergeAll).catch(() => false));
  }

  /** The editor refuses an edit that a keystroke overtook, so this tries until the user pauses. */
  private async mergeIn({ before, after }: Change): Promise<boolean> {
    for (let refusals = 0; refusals < REFUSALS && !this.document.isClosed;) {
      const [mine, { version }] = [textOf(this.document), this.document];
      const { text, conflict } = merge(mine, before, after);
      this.merging = true;
      if (await setText(this.document, text).finally(() => (this.merging = false))) {
        const status = `Merged the changes on disk into ${basename(this.path)}`;
        if (conflict) void this.reportConflict();
        else if (text !== after) vscode.window.setStatusBarMessage(escapeText(status), STATUS_MS);
        return true;
      }
      refusals = this.document.version === version ? refusals + 1 : 0;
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

  /** Takes the text of a buffer that looks clean as its base, if the file has that text or the buffer stays clean. */
  private updateBase(): void {
    const [text, { version }] = [textOf(this.document), this.document];
    this.history.adoptIfOnDisk(text);
    clearTimeout(this.cleanTimer);
    this.cleanTimer = setTimeout(() => {
      if (this.isDirty || this.document.version !== version) return;
      this.history.base = text;
      this.storeBase(true);
    }, STAYS_CLEAN_MS);
  }

  private storeBase(forget = false): void {
    const base = forget ? undefined : (this.history.pending[0]?.before ?? this.history.base);
    if (this.store.get(this.key) !== base) void this.store.update(this.key, base);
  }
}
