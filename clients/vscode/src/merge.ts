// The three-way merge of a buffer with its file, and the edits that put a text in a buffer.
import { diff3Merge, diffIndices } from "node-diff3";
import * as vscode from "vscode";

const MINE = "<<<<<<< Your unsaved changes";
const DIVIDER = "=======";
const THEIRS = ">>>>>>> Changed on disk";

/** A text with "\n" for every line ending, since a buffer has only one kind. */
export const normalize = (text: string) => text.replace(/\r\n?/g, "\n");
export const textOf = (document: vscode.TextDocument) => normalize(document.getText());

/** The line, from 0, of a text's first unresolved conflict, or -1. */
export const conflictLine = (text: string) => text.split("\n").indexOf(MINE);

/** Merges both sides' changes to `base`. Where they overlap, it keeps both between conflict markers. */
export function merge(mine: string, base: string, theirs: string): { text: string; conflict: boolean } {
  const { head, middles, tail } = splitCommon([mine, base, theirs].map((text) => text.split("\n")));
  const [a = [], o = [], b = []] = middles;
  let conflict = false;
  const lines = diff3Merge(a, o, b).flatMap((region) => {
    if (region.ok) return region.ok;
    const merged = mergeByLine(region.conflict);
    conflict ||= !merged;
    return merged ?? [MINE, ...region.conflict.a, DIVIDER, ...region.conflict.b, THEIRS];
  });
  const all = [...head, ...lines, ...tail];
  // Or the cursor would end up in the last marker's line.
  if (all.at(-1) === THEIRS) all.push("");
  return { text: all.join("\n"), conflict };
}

/** Merges changes to neighbouring lines, which diff3 takes for a conflict. Undefined if they really overlap. */
function mergeByLine({ a, o, b }: Record<"a" | "o" | "b", string[]>): string[] | undefined {
  if (a.length !== o.length || b.length !== o.length) return undefined;
  if (o.some((line, at) => a[at] !== line && b[at] !== line && a[at] !== b[at])) return undefined;
  return o.map((line, at) => (a[at] === line ? b[at] : a[at]) ?? line);
}

/** Gives a buffer `text` by changing only the lines that differ, so that the cursor stays. False if it was typed in meanwhile. */
export async function setText(document: vscode.TextDocument, text: string): Promise<boolean> {
  const { head, middles } = splitCommon([textOf(document), text].map((each) => each.split(/(?<=\n)/)));
  const [before = [], after = []] = middles;
  const edit = new vscode.WorkspaceEdit();
  for (const { buffer1, buffer2Content } of diffIndices(before, after)) {
    const start = head.length + buffer1[0];
    const range = document.validateRange(new vscode.Range(start, 0, start + buffer1[1], 0));
    edit.replace(document.uri, range, buffer2Content.join(""));
  }
  return !edit.size || vscode.workspace.applyEdit(edit);
}

/** Sets apart the lines that all texts begin and end with, since the diff is slow on long texts. */
function splitCommon(texts: string[][]): { head: string[]; middles: string[][]; tail: string[] } {
  const [first = []] = texts;
  const shortest = Math.min(...texts.map((lines) => lines.length));
  const same = (index: number) => texts.every((lines) => lines.at(index) === first.at(index));
  let [head, tail] = [0, 0];
  while (head < shortest && same(head)) head++;
  while (head + tail < shortest && same(-tail - 1)) tail++;
  return {
    head: first.slice(0, head),
    middles: texts.map((lines) => lines.slice(head, lines.length - tail)),
    tail: first.slice(first.length - tail),
  };
}
