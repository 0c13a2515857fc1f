// The documents of proposed edits, as a file system, so that the user can type in a diff's right side.
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { codeOf, type Result } from "./rpc";
import { approvalOf, fetchVersions, PROPOSED_SCHEME, queryOf, type Wanted } from "./versions";

/** The user's versions of an edit's files, by path. */
export type Drafts = Record<string, string>;
type Sides = Pick<Result<"session/versions">, "before" | "after">;

const DRAFTS_KEY = "drafts";
const SAVE_AFTER_MS = 300;

const withLf = (text: string) => text.replace(/\r\n?/g, "\n");

export class Proposals implements vscode.FileSystemProvider {
  readonly onDidChangeFile = new vscode.EventEmitter<vscode.FileChangeEvent[]>().event;
  private readonly typed = new vscode.EventEmitter<void>();
  readonly onType = this.typed.event;

  /** By approval. They are stored too, so that they outlive a reload of the window. */
  readonly drafts: Map<string, Drafts>;
  /** By approval, and then by path. The daemon no longer has them once the edit is answered. */
  private readonly fetched = new Map<string, Map<string, Sides>>();
  private readonly discarded = new WeakSet<vscode.TextDocument>();
  private saving: NodeJS.Timeout | undefined;

  constructor(
    private readonly daemon: Daemon,
    private readonly storage: vscode.Memento,
  ) {
    this.drafts = new Map(storage.get<[string, Drafts][]>(DRAFTS_KEY, []));
  }

  register(): vscode.Disposable[] {
    return [
      vscode.workspace.registerFileSystemProvider(PROPOSED_SCHEME, this, { isCaseSensitive: true }),
      vscode.workspace.onDidChangeTextDocument((change) => this.onEdit(change)),
    ];
  }

  async fetch(wanted: Wanted): Promise<Sides> {
    const id = wanted.approval_id ?? "";
    const sides = this.fetched.get(id)?.get(wanted.path) ?? (await fetchVersions(this.daemon, wanted));
    this.fetched.set(id, (this.fetched.get(id) ?? new Map<string, Sides>()).set(wanted.path, sides));
    return sides;
  }

  /** Drops the drafts that an answer has dealt with. What has been typed since stays. */
  settle(approval_id: string, answered: Drafts): void {
    for (const [path, text] of Object.entries(answered)) {
      const sides = this.fetched.get(approval_id)?.get(path);
      if (sides) sides.after = text;
      if (this.drafts.get(approval_id)?.[path] === text) this.setDraft(approval_id, path, undefined);
    }
  }

  /** Lets a document close with no question about saving. What a formatter changes meanwhile is no draft. */
  async discard(document: vscode.TextDocument): Promise<void> {
    this.discarded.add(document);
    await document.save();
  }

  /** Frees all that is held for the approvals that are no longer needed. */
  prune(isNeeded: (approval_id: string) => boolean): void {
    for (const id of this.fetched.keys()) if (!isNeeded(id)) this.fetched.delete(id);
    const gone = [...this.drafts.keys()].filter((id) => !isNeeded(id));
    for (const id of gone) this.drafts.delete(id);
    if (gone.length) this.store();
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    const { after } = await this.sidesOf(uri);
    const writable = queryOf(uri).side === "after" && after !== null;
    const permissions = writable ? undefined : vscode.FilePermission.Readonly;
    // Only the editor changes these files, so it never needs to load one again.
    return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: 0, permissions };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const { wanted, side } = queryOf(uri);
    const draft = side === "after" ? this.drafts.get(wanted.approval_id ?? "")?.[wanted.path] : undefined;
    // The byte order mark overrides the setting `files.encoding`.
    return Buffer.from(`\ufeff${draft ?? (await this.sidesOf(uri))[side] ?? ""}`);
  }

  /** Has nothing to do, since `onEdit` keeps each change as it is typed. */
  writeFile(): void {}

  watch = () => new vscode.Disposable(() => {});
  readDirectory = () => [];
  createDirectory = refuse;
  delete = refuse;
  rename = refuse;

  private async sidesOf(uri: vscode.Uri): Promise<Sides> {
    // Other extensions look for their own files beside a document.
    if (!uri.query || queryOf(uri).wanted.path !== uri.path) throw vscode.FileSystemError.FileNotFound(uri);
    const { wanted } = queryOf(uri);
    const id = wanted.approval_id ?? "";
    if (!this.fetched.get(id)?.has(wanted.path)) await this.daemon.ready();
    try {
      return await this.fetch(wanted);
    } catch (error) {
      // A reloaded window still shows what was typed in an edit that has been answered.
      if (codeOf(error) && this.drafts.has(id)) return { before: null, after: "" };
      throw error;
    }
  }

  private onEdit({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    const id = approvalOf(document.uri);
    if (!id || !contentChanges.length || queryOf(document.uri).side !== "after") return;
    if (this.discarded.has(document)) return;
    const { path } = queryOf(document.uri).wanted;
    const text = document.getText();
    const proposed = this.fetched.get(id)?.get(path)?.after ?? "";
    this.setDraft(id, path, withLf(text) === withLf(proposed) ? undefined : text);
    this.typed.fire();
    clearTimeout(this.saving);
    this.saving = setTimeout(() => markSaved(document), SAVE_AFTER_MS);
  }

  private setDraft(approval_id: string, path: string, text: string | undefined): void {
    const drafts = { ...this.drafts.get(approval_id) };
    if (text === undefined) delete drafts[path];
    else drafts[path] = text;
    if (Object.keys(drafts).length) this.drafts.set(approval_id, drafts);
    else this.drafts.delete(approval_id);
    this.store();
  }

  private store(): void {
    void this.storage.update(DRAFTS_KEY, [...this.drafts]);
  }
}

function refuse(): never {
  throw vscode.FileSystemError.NoPermissions("A proposed edit can only be changed in its diff.");
}

/** Saves a document, so that closing it asks nothing. `document.save()` would format it while it is typed in. */
function markSaved(document: vscode.TextDocument): void {
  if (document.isDirty && vscode.window.activeTextEditor?.document === document)
    void vscode.commands.executeCommand("workbench.action.files.saveWithoutFormatting");
}
