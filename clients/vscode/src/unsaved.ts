// Warns before an edit to a file with unsaved changes, which the daemon cannot see.
import { basename } from "node:path";
import * as vscode from "vscode";
import { realPath } from "./paths";
import { escapeText } from "./notify";

function unsavedFiles(): vscode.Uri[] {
  // Tabs too: notebooks, custom editors and tabs not shown since a reload have no text document.
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs).filter((tab) => tab.isDirty);
  const inputs = tabs.map((tab) => tab.input as { uri?: vscode.Uri; modified?: vscode.Uri } | undefined);
  return [
    ...vscode.workspace.textDocuments.filter((each) => each.isDirty).map((each) => each.uri),
    ...inputs.flatMap((input) => input?.uri ?? input?.modified ?? []),
  ];
}

/** True if the file has no unsaved changes, or the user accepts the conflict. */
export async function mayEdit(path: string): Promise<boolean> {
  const unsaved = await Promise.all(unsavedFiles().map((uri) => realPath(uri.fsPath)));
  if (!unsaved.includes(await realPath(path))) return true;
  const detail =
    "The edit is to the file on disk, so your next save will conflict with it. " +
    "To keep your changes, cancel, save, and deny the edit: the model can then read the file again.";
  const question = `${escapeText(basename(path))} has unsaved changes.`;
  return Boolean(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Allow Anyway"));
}
