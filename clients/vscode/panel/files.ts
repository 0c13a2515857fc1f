// Asks the extension which of the names in a session's text are files, and has it open them.
import type { FileReference } from "../src/messages";
import { act } from "./host";

/** Makes the `Files` of `views/links.js`. All the names of one drawing go to `find` together. */
export function filesOf(session_id: string, find: (paths: string[]) => Promise<string[]>) {
  let batch: { paths: Set<string>; found: Promise<Set<string>> } | undefined;

  async function ask(paths: Set<string>): Promise<Set<string>> {
    await new Promise((resolve) => setTimeout(resolve));
    batch = undefined;
    // Without an answer, the names stay text.
    return new Set(await find([...paths]).catch(() => []));
  }

  return {
    async existing(wanted: string[]): Promise<string[]> {
      const paths = batch?.paths ?? new Set<string>();
      batch ??= { paths, found: ask(paths) };
      for (const path of wanted) paths.add(path);
      const found = await batch.found;
      return wanted.filter((path) => found.has(path));
    },
    open: (reference: FileReference) => act({ name: "openFile", session_id, reference }),
  };
}
