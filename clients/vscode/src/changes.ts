// Shows turns' changes in the diff view.
import { basename } from "node:path";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { escapeText, showInfo } from "./notify";
import { diffUris } from "./versions";

/** Opens a turn's changes in the diff view. Without a turn, opens all the session's that are not undone. */
export async function showChanges(daemon: Daemon, session_id: string, turn_id?: string): Promise<void> {
  const { paths } = await daemon.call("session/diff", { session_id, turn_id });
  const { last_seq } = await daemon.call("session/get", { session_id });
  const pair = (path: string) => diffUris(path, { session_id, turn_id, path }, last_seq);
  const whose = turn_id ? "turn's changes" : "session's changes";
  const [first] = paths;
  if (!first) return showInfo("The files are as they were before.");
  if (paths.length === 1) {
    await vscode.commands.executeCommand(
      "vscode.diff",
      ...pair(first),
      `${escapeText(basename(first))} (${whose})`,
    );
  } else {
    const files = paths.map((path) => [vscode.Uri.file(path), ...pair(path)]);
    await vscode.commands.executeCommand("vscode.changes", `Harness: ${whose}`, files);
  }
}

/** Opens the changes of the turn that `undo` would undo. */
export async function showLastTurn(daemon: Daemon, session_id: string): Promise<void> {
  const { turns } = await daemon.call("session/diff", { session_id });
  const last = turns.findLast((turn) => !turn.undone);
  if (last) await showChanges(daemon, session_id, last.turn_id);
  else showInfo("This session has no changes to show.");
}
