import { realpath } from "node:fs/promises";
import * as vscode from "vscode";

/** Resolves a path's symlinks, as the daemon does when it names a file. */
export const realPath = (path: string) => realpath(path).catch(() => path);

export const workspaceFolders = () =>
  Promise.all((vscode.workspace.workspaceFolders ?? []).map(({ uri }) => realPath(uri.fsPath)));
