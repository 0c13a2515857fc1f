import { realpath } from "node:fs/promises";
import { basename, dirname, join, sep } from "node:path";
import * as vscode from "vscode";

/** Resolves a path's symlinks, as the daemon does when it names a file. The file need not exist. */
export const realPath = (path: string): Promise<string> =>
  realpath(path).catch(async () =>
    dirname(path) === path ? path : join(await realPath(dirname(path)), basename(path)),
  );

/** Whether `path` is `root` or lies below it. */
export const isWithin = (root: string, path: string) => path === root || path.startsWith(join(root, sep));

export const workspaceFolders = () =>
  Promise.all((vscode.workspace.workspaceFolders ?? []).map(({ uri }) => realPath(uri.fsPath)));
