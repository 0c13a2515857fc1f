// The window's open files: saves them for the daemon, and brings them the changes on disk.
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import type { EditorWrite } from "../generated/protocol";
import { TextBuffer } from "./buffer";
import { isWithin, realPath } from "./paths";
import { allTabs, fileOf, isText, OtherEditors, warnNotMerged } from "./tabs";

const POLL_MS = 300;
// How long the editor gets to reload a clean buffer by itself.
const RELOAD_MS = 2000;

export class Buffers implements vscode.Disposable {
  private readonly typed = new vscode.EventEmitter<vscode.Uri>();
  /** Fires when the user changes a buffer, but not when a reload or a merge does. */
  readonly onType = this.typed.event;

  private readonly buffers = new Map<vscode.TextDocument, TextBuffer>();
  private readonly others = new OtherEditors();
  private readonly listeners: vscode.Disposable;
  // Nothing reports what a job writes.
  private readonly timer = setInterval(() => this.buffers.forEach((buffer) => void buffer.poll()), POLL_MS);

  constructor(private readonly store: vscode.Memento) {
    const { workspace, window } = vscode;
    for (const document of workspace.textDocuments) this.add(document);
    this.listeners = vscode.Disposable.from(
      workspace.onDidOpenTextDocument((document) => this.add(document)),
      workspace.onDidCloseTextDocument((document) => {
        // A change of language closes and opens a document, whose base must outlive that.
        if (!document.isClosed) return;
        this.buffers.get(document)?.onClose();
        this.buffers.delete(document);
      }),
      workspace.onDidChangeTextDocument(({ document }) => {
        const buffer = this.buffers.get(document);
        buffer?.onChange();
        if (buffer && document.isDirty && !buffer.merging) this.typed.fire(document.uri);
      }),
      workspace.onWillSaveTextDocument((event) => {
        const buffer = this.buffers.get(event.document);
        if (buffer) event.waitUntil(buffer.onWillSave());
      }),
      workspace.onDidSaveTextDocument((document) => this.buffers.get(document)?.onDidSave()),
      window.tabGroups.onDidChangeTabs(() => this.others.onTabsChange()),
    );
  }

  /** Saves the dirty files at or below `paths`. Returns the real paths of those not saved when `timeUp` resolves. */
  async save(paths: string[], timeUp: Promise<unknown>): Promise<string[]> {
    await Promise.race([this.loadDirtyTabs(), timeUp]);
    const texts = [...this.buffers.values()].filter((buffer) => buffer.isDirty);
    const saves = new Map([
      ...this.others.dirty().map((path) => [path, () => this.others.save(path)] as const),
      ...texts.map((buffer) => [buffer.path, () => buffer.save()] as const),
    ]);
    const unsaved = [...saves].map(async ([path, save]) => {
      const real = await realPath(path);
      if (!paths.some((each) => isWithin(each, real))) return [];
      return (await Promise.race([save().catch(() => false), timeUp.then(() => false)])) ? [] : [real];
    });
    return [...new Set((await Promise.all(unsaved)).flat())];
  }

  /** Brings the changes that the daemon made at `paths` into their buffers. */
  async reload(paths: string[], writes: EditorWrite[]): Promise<void> {
    const changed = async (path: string) => paths.includes(await realPath(path));
    for (const path of this.others.dirty()) if (await changed(path)) warnNotMerged(path);
    await this.loadDirtyTabs();
    const reloads = [...this.buffers.values()].map(async (buffer) => {
      const real = await realPath(buffer.path);
      if (!paths.includes(real)) return;
      await buffer.repair(writes.find(({ path }) => path === real));
      if (!buffer.isDirty) void this.reloadIfMissed(buffer);
      else if (!(await buffer.sync())) await buffer.warn();
    });
    await Promise.all(reloads);
  }

  dispose(): void {
    clearInterval(this.timer);
    this.listeners.dispose();
  }

  private add(document: vscode.TextDocument): void {
    if (document.uri.scheme !== "file" || this.buffers.has(document)) return;
    this.buffers.set(document, new TextBuffer(document, this.store));
  }

  /** A restored tab has no document until it is shown. */
  private async loadDirtyTabs(): Promise<void> {
    const files = allTabs().flatMap((tab) => (tab.isDirty && isText(tab) && fileOf(tab)) || []);
    await Promise.allSettled(files.map(async (uri) => vscode.workspace.openTextDocument(uri)));
  }

  /** The editor's watcher misses a file behind a symlink or in an excluded folder. A hidden one is read when shown. */
  private async reloadIfMissed(buffer: TextBuffer): Promise<void> {
    const { version } = buffer.document;
    await sleep(RELOAD_MS);
    const visible = vscode.window.visibleTextEditors.some(({ document }) => document === buffer.document);
    if (visible && buffer.document.version === version) await buffer.sync();
  }
}
