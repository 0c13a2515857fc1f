// Warns of whitespace changes that the diff view does not mark, so that they are not allowed unseen.
import { basename } from "node:path";
import * as vscode from "vscode";
import type { Preview } from "../generated/protocol";
import { escapeText } from "./notify";

/** Counts the added lines that the view takes for the same as a removed one. It never compares line endings. */
function unmarkedLines(diff: string, ignoresIndentation: boolean): number {
  const lines = diff.split("\n").slice(2);
  const side = (sign: string) => lines.filter((line) => line.startsWith(sign)).map((line) => line.slice(1));
  const compared = (line: string) => (ignoresIndentation ? line.trim() : line.replace(/\r$/, ""));
  const removed = new Set(side("-"));
  const looksRemoved = new Set([...removed].map(compared));
  return side("+").filter((line) => line.trim() && !removed.has(line) && looksRemoved.has(compared(line)))
    .length;
}

/** True if the diff view marks all of the edit, or the user accepts the rest. */
export async function acceptsUnmarked({ text, path }: Preview): Promise<boolean> {
  // Python and YAML have a default of their own.
  const shown = vscode.workspace.textDocuments.find((each) => each.uri.path === path);
  const settings = vscode.workspace.getConfiguration("diffEditor", shown);
  const lines = unmarkedLines(text, settings.get("ignoreTrimWhitespace", true));
  if (!lines) return true;
  const question = `The edit to ${escapeText(basename(path ?? ""))} changes whitespace that the diff view does not mark.`;
  const detail = `Lines whose indentation or ending changes: ${lines}. The card in the Harness panel shows them.`;
  return Boolean(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Allow Anyway"));
}
