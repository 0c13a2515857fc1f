// The files in the window's tabs, and the saving of those that are not text, such as notebooks.
import { basename } from "node:path";
import * as vscode from "vscode";
import { stampOf } from "./disk";
import { escapeText } from "./notify";

export const allTabs = () => vscode.window.tabGroups.all.flatMap((group) => group.tabs);

/** The file on disk that a tab edits. */
export function fileOf(tab: vscode.Tab): vscode.Uri | undefined {
  const input = tab.input as { uri?: vscode.Uri; modified?: vscode.Uri } | undefined;
  const uri = input?.uri ?? input?.modified;
  return uri?.scheme === "file" ? uri : undefined;
}

export const isText = ({ input }: vscode.Tab) =>
  input instanceof vscode.TabInputText || input instanceof vscode.TabInputTextDiff;

export const hasDirtyTab = (uri: vscode.Uri) =>
  allTabs().some((tab) => tab.isDirty && isText(tab) && fileOf(tab)?.fsPath === uri.fsPath);

export function isInFront(uri: vscode.Uri): boolean {
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  return input instanceof vscode.TabInputText && input.uri.toString() === uri.toString();
}

export function warnDeleted(path: string): void {
  const text =
    `${basename(path)} was deleted or renamed on disk. Your unsaved changes are only in its tab: ` +
    "save it to bring the file back, or copy them to the new one.";
  void vscode.window.showWarningMessage(escapeText(text));
}

export function warnNotMerged(path: string): void {
  const text =
    `${basename(path)} changed on disk, and that cannot be merged with your unsaved changes. ` +
    'Saving will overwrite it. To keep both, use "File: Save As" first.';
  void vscode.window.showWarningMessage(escapeText(text));
}

export function warnOverwritten(path: string): void {
  const text =
    `${basename(path)} was saved just as the agent changed it, so the agent's change may be lost. ` +
    "Check the file, and ask for the change again.";
  void vscode.window.showWarningMessage(escapeText(text));
}

/** The dirty notebooks and custom editors. They cannot be merged, so one is saved only over the file that it began from. */
export class OtherEditors {
  /** Each one's file stamp when it became dirty. It is undefined for one that an earlier window left dirty. */
  private readonly stamps = new Map<string, Promise<string> | undefined>();

  constructor() {
    for (const path of this.dirty()) this.stamps.set(path, undefined);
  }

  dirty(): string[] {
    const tabs = allTabs().filter((tab) => tab.isDirty && !isText(tab));
    return [...new Set(tabs.flatMap((tab) => fileOf(tab)?.fsPath ?? []))];
  }

  onTabsChange(): void {
    const dirty = this.dirty();
    for (const path of this.stamps.keys()) if (!dirty.includes(path)) this.stamps.delete(path);
    for (const path of dirty) if (!this.stamps.has(path)) this.stamps.set(path, stampOf(path));
  }

  async save(path: string): Promise<boolean> {
    if ((await this.stamps.get(path)) !== (await stampOf(path))) return false;
    return Boolean(await vscode.workspace.save(vscode.Uri.file(path)));
  }
}
