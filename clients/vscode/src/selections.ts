// Reads an editor's selections as the `context` of `session/send`.
import { isAbsolute } from "node:path";
import * as vscode from "vscode";
import type { Selection } from "../generated/protocol";

// The daemon's limits.
const MAX_SELECTED = 100_000;
const MAX_AROUND = 20_000;
const MAX_RANGES = 20;

// A cut can leave half of a surrogate pair, which the daemon's JSON cannot hold.
const wellFormed = (text: string) => text.replace(/\p{Cs}/gu, "\ufffd");

function place({ uri, isUntitled, fileName }: vscode.TextDocument, first: number, last: number): Selection {
  const untitled = isUntitled || !isAbsolute(fileName);
  // A side of a diff, or a notebook's cell, has the name of a file but other lines.
  if (!isUntitled && uri.scheme !== "file") return { path: fileName, untitled };
  return { path: fileName, untitled, start_line: first + 1, end_line: last + 1 };
}

export function readRange(document: vscode.TextDocument, { start, end }: vscode.Range): Selection {
  const [from, to] = [document.offsetAt(start), document.offsetAt(end)];
  const text = (a: number, b: number) =>
    wellFormed(document.getText(new vscode.Range(document.positionAt(a), document.positionAt(b))));
  const last = document.validatePosition(end);
  return {
    ...place(
      document,
      start.line,
      last.character === 0 && last.line > start.line ? last.line - 1 : last.line,
    ),
    // Just past the limit is enough for the daemon to refuse it.
    text: text(from, Math.min(to, from + 2 * MAX_SELECTED + 2)),
    // A position cannot be inside a CRLF, so a range may grow by a character.
    before: text(Math.max(from - MAX_AROUND + 1, 0), from),
    after: text(to, to + MAX_AROUND - 1),
  };
}

/** Gives the selected ranges in the order of the text, or nothing if there is only a cursor. */
export function readSelections({ document, selections }: vscode.TextEditor): Selection[] {
  let ranges: vscode.Range[] = selections.filter((each) => !each.isEmpty);
  if (ranges.length > MAX_RANGES) ranges = [ranges.reduce((all, range) => all.union(range))];
  return ranges.sort((a, b) => a.start.compareTo(b.start)).map((range) => readRange(document, range));
}

export function readCursor({ document, selection }: vscode.TextEditor): Selection {
  return place(document, selection.active.line, selection.active.line);
}
