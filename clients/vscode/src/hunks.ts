// Finds a file's hunks in the text of `session/diff`, whose headers are what `session/undo` takes.
import type { Wanted } from "./versions";

export interface Hunk {
  file: Wanted;
  header: string;
  /** Its first and last changed lines on the right side, from 0. For a removal, the line after it. */
  first: number;
  last: number;
}

const HEADER = /^@@ -[\d,]+ \+(\d+)[\d,]* @@/;

/** Reads the path in a `+++` line, which is quoted as git does it, and relative to the project's root. */
function nameIn(section: string): string {
  const name = /^\+\+\+ "?b\/([^\n]*?)"?\n/m.exec(section.split("\n@@", 1)[0] + "\n")?.[1] ?? "";
  return name
    .replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(parseInt(code, 8)))
    .replace(/^(\.\.\/)+/, "");
}

export function hunksOf(file: Wanted, diff: string, paths: string[]): Hunk[] {
  // The sections are in the order of `paths`, but a folder has none.
  let next = 0;
  const section = diff.split(/(?<=\n)(?=diff --git )/).find((each) => {
    const name = nameIn(each);
    const at = name ? paths.findIndex((path, index) => index >= next && path.endsWith(`/${name}`)) : -1;
    next = at < 0 ? next : at + 1;
    return paths[at] === file.path;
  });
  const hunks: Hunk[] = [];
  let line = 0;
  for (const text of section?.split("\n") ?? []) {
    const [header, start] = HEADER.exec(text) ?? [];
    const hunk = hunks.at(-1);
    if (header) {
      line = Math.max(Number(start) - 1, 0);
      hunks.push({ file, header, first: Infinity, last: 0 });
    } else if (hunk && /^[-+]/.test(text)) {
      hunk.first = Math.min(hunk.first, line);
      hunk.last = line;
    }
    if (hunk && /^[ +]/.test(text)) line++;
  }
  return hunks.filter((hunk) => hunk.first <= hunk.last);
}
