// Names and fetches the two sides of a diff. Their text comes from the daemon, never from the disk.
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { kindOf, type Params, type Result } from "./rpc";

/** The URI schemes of a proposed edit and of applied changes. package.json puts buttons on their editors. */
export const PROPOSED_SCHEME = "harness-edit";
export const APPLIED_SCHEME = "harness-change";

export type Wanted = Params<"session/versions"> & { path: string };
type Query = { wanted: Wanted; side: "before" | "after" };

export function diffUris(wanted: Wanted): [vscode.Uri, vscode.Uri] {
  const scheme = wanted.approval_id ? PROPOSED_SCHEME : APPLIED_SCHEME;
  const uri = (side: Query["side"]) =>
    vscode.Uri.from({ scheme, path: wanted.path, query: JSON.stringify({ wanted, side } satisfies Query) });
  return [uri("before"), uri("after")];
}

export const queryOf = (uri: vscode.Uri) => JSON.parse(uri.query) as Query;

export function approvalOf(uri: vscode.Uri | undefined): string | undefined {
  return (uri?.scheme === PROPOSED_SCHEME && queryOf(uri).wanted.approval_id) || undefined;
}

/** Gives the session, turn and file of a diff of applied changes. */
export function changeOf(uri: vscode.Uri | undefined): Wanted | undefined {
  return uri?.scheme === APPLIED_SCHEME ? queryOf(uri).wanted : undefined;
}

export const activeTab = () => vscode.window.tabGroups.activeTabGroup.activeTab;

/** Lists the right sides of the diffs in a tab. */
export function rightSides(tab: vscode.Tab | undefined): vscode.Uri[] {
  // The API has no stable type for the tab that compares several files.
  const inputs = (tab?.input as { textDiffs?: unknown[] } | undefined)?.textDiffs ?? [tab?.input];
  return inputs.filter((each) => each instanceof vscode.TabInputTextDiff).map((each) => each.modified);
}

/** Opens one tab that compares several files. It always takes the keyboard. */
export async function showFiles(title: string, files: Wanted[]): Promise<void> {
  const rows = files.map((wanted) => [vscode.Uri.file(wanted.path), ...diffUris(wanted)]);
  await vscode.commands.executeCommand("vscode.changes", title, rows);
}

/** Keeps the context key `harness.inFront` at the scheme of the active diff, which a tab of several files hides. */
export function trackDiffInFront(): vscode.Disposable[] {
  const update = () =>
    void vscode.commands.executeCommand("setContext", "harness.inFront", rightSides(activeTab())[0]?.scheme);
  update();
  const { tabGroups } = vscode.window;
  return [tabGroups.onDidChangeTabs(update), tabGroups.onDidChangeTabGroups(update)];
}

export async function fetchVersions(daemon: Daemon, wanted: Wanted): Promise<Result<"session/versions">> {
  try {
    return await daemon.call("session/versions", wanted);
  } catch (error) {
    // The daemon cannot know where this editor shows a diff as text.
    if (["too_large", "not_text"].includes(kindOf(error) ?? ""))
      (error as Error).message = "Binary, or too large to show here. See the Harness panel.";
    throw error;
  }
}
