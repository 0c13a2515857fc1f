// Reads a buffer's file as the editor would.
import { readFile, stat, utimes } from "node:fs/promises";
import * as vscode from "vscode";
import { normalize } from "./merge";

// Only VS Code 1.100 and later tell a document's encoding.
type Decoding = { decode?(bytes: Uint8Array, options: { encoding?: string }): Thenable<string> };

const BACKDATED_MS = 5000;

/** A value that changes whenever a file is written. It is empty if there is no file. */
export const stampOf = (path: string) =>
  stat(path).then(
    ({ ino, size, ctimeMs }) => `${ino} ${size} ${ctimeMs}`,
    () => "",
  );

/** A value that changes when another file takes this one's place. The editor's own saves keep it. */
export const inodeOf = (path: string) =>
  stat(path).then(
    ({ ino }) => ino,
    () => undefined,
  );

/** The text of a document's file, or undefined if that is gone or is not text. */
export async function readText(document: vscode.TextDocument): Promise<string | undefined> {
  try {
    const bytes = await readFile(document.uri.fsPath);
    const { encoding = "utf8" } = document as { encoding?: string };
    const text = encoding.startsWith("utf8")
      ? new TextDecoder("utf-8", { fatal: true }).decode(bytes)
      : await (vscode.workspace as Decoding).decode?.(bytes, { encoding });
    return text && normalize(text);
  } catch {
    return undefined;
  }
}

/**
 * Makes a file look old for the save that is about to replace it. The editor refuses to save over a newer file, and has
 * no API to say that the buffer already holds that file's changes. The save gives it a new time, so builds see it.
 */
export async function backdate(path: string): Promise<void> {
  const { atime, mtime, mtimeMs } = await stat(path);
  if (!mtimeMs) return;
  await utimes(path, atime, 0);
  const restoreIfNotSaved = async () => (await stat(path)).mtimeMs || utimes(path, atime, mtime);
  setTimeout(() => void restoreIfNotSaved().catch(() => {}), BACKDATED_MS);
}
