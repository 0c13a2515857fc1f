import { realpath } from "node:fs/promises";

/** Resolves a path's symlinks, as the daemon does when it names a file. */
export const realPath = (path: string) => realpath(path).catch(() => path);
