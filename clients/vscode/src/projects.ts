// Tells whether a file is in a session's project. The panel's page uses it too.
import type { SessionInfo } from "../generated/protocol";

export type Folders = Pick<SessionInfo, "worktree" | "added_folders"> & { folder?: string | null };

export const isWithin = (path: string, folder: string) => `${path}/`.startsWith(folder.replace(/\/?$/, "/"));

/** `path` must be a real path, as a session's folders are. */
export function isInProject(path: string, { folder, worktree, added_folders = [] }: Folders): boolean {
  return [folder, worktree, ...added_folders].some((each) => each && isWithin(path, each));
}
