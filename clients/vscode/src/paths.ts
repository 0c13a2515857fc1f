import { realpath } from "node:fs/promises";

/** The daemon names files with their links resolved. */
export const resolved = (path: string) => realpath(path).catch(() => path);
