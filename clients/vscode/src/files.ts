// Finds and opens the files that a session's text names. A name only ever becomes a `file:` URI.
import { stat } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import * as vscode from "vscode";
import { workingFolder } from "web/labels.js";
import type { Daemon } from "./daemon";
import type { FileReference } from "./messages";
import { realPath } from "./paths";

const statOf = (path: string) => stat(path).catch(() => undefined);

/** Where a session's relative paths start: its folder or worktree, and then the top of that checkout. */
async function basesOf(daemon: Daemon, session_id: string): Promise<string[]> {
  const folder = workingFolder(await daemon.call("session/get", { session_id })) as string | null;
  if (!folder) return [];
  for (let top = folder; top !== dirname(top); top = dirname(top)) {
    if (await statOf(join(top, ".git"))) return [...new Set([folder, top])];
  }
  return [folder];
}

async function locate(bases: string[], path: string): Promise<string | undefined> {
  // The rest of a URL, or a network share.
  if (/^[/\\]{2}/.test(path)) return undefined;
  for (const file of isAbsolute(path) ? [path] : bases.map((base) => resolve(base, path))) {
    if ((await statOf(file))?.isFile()) return file;
  }
  return undefined;
}

export async function existingFiles(daemon: Daemon, session_id: string, paths: string[]): Promise<string[]> {
  const bases = await basesOf(daemon, session_id);
  const found = await Promise.all(paths.map((path) => locate(bases, path)));
  return paths.filter((_, index) => found[index]);
}

/** Names a file as the workspace does, which may be through a link. Under its real path it would get a second tab. */
async function inWorkspace(file: string): Promise<vscode.Uri> {
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const real = await realPath(uri.fsPath);
    if (file.startsWith(`${real}/`)) return vscode.Uri.file(join(uri.fsPath, relative(real, file)));
  }
  return vscode.Uri.file(file);
}

export async function openFile(daemon: Daemon, session_id: string, reference: FileReference): Promise<void> {
  const { path, line, column } = reference;
  const file = await locate(await basesOf(daemon, session_id), path);
  if (!file) throw new Error(`${path} is no longer there.`);
  const at = new vscode.Position(Math.max((line ?? 1) - 1, 0), Math.max((column ?? 1) - 1, 0));
  const options = line ? { selection: new vscode.Range(at, at) } : {};
  await vscode.commands.executeCommand("vscode.open", await inWorkspace(file), options);
}
