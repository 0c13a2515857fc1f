// Shows proposed edits in the diff view, with Allow and Deny.
import { basename } from "node:path";
import * as vscode from "vscode";
import type { Approvals } from "./approvals";
import type { Daemon } from "./daemon";
import { escapeText } from "./notify";
import { acceptsUnmarked } from "./unmarked";
import { approvalOf, fetchVersions, diffUris } from "./versions";

// The next edit opens where the last one was, and must not get the second half of a double click.
const SETTLE_MS = 800;
// When an answered diff closes, another edit's Allow may be under the pointer before it has been read.
const AFTER_ANSWER_MS = 2800;

function approvalIn(tab: vscode.Tab | undefined): string | undefined {
  // The API has no stable type for the tab that compares several files.
  const input = (tab?.input as { textDiffs?: unknown[] } | undefined)?.textDiffs?.[0] ?? tab?.input;
  return input instanceof vscode.TabInputTextDiff ? approvalOf(input.modified) : undefined;
}

export class Edits {
  private settling: NodeJS.Timeout | undefined;
  private heldUntil = 0;

  constructor(
    private readonly daemon: Daemon,
    private readonly approvals: Approvals,
  ) {
    approvals.onChange(() => void this.closeAnswered());
  }

  async show(approval_id: string, { preserveFocus = false } = {}): Promise<void> {
    const approval = this.approvals.waiting.get(approval_id);
    if (!approval) throw new Error("That edit is no longer waiting.");
    const wanted = { session_id: approval.session_id, approval_id };
    const { paths } = approval.preview;
    // The files are fetched first, so that an edit that cannot be shown opens no tab with an Allow button.
    const { path, before } = await fetchVersions(this.daemon, { ...wanted, path: paths?.[0] });
    for (const path of paths?.slice(1) ?? []) await fetchVersions(this.daemon, { ...wanted, path });
    const { folder } = await this.daemon.call("session/get", { session_id: approval.session_id });
    const project = folder ? ` in ${basename(folder)}` : "";
    const title = escapeText(`${basename(path)} (proposed ${before === null ? "file" : "edit"})${project}`);
    this.holdAllow();
    if (paths) {
      const files = paths.map((path) => [vscode.Uri.file(path), ...diffUris(path, { ...wanted, path })]);
      await vscode.commands.executeCommand("vscode.changes", escapeText(`Proposed patch${project}`), files);
    } else {
      await vscode.commands.executeCommand("vscode.diff", ...diffUris(path, wanted), title, {
        preserveFocus,
        preview: false,
      });
    }
    // The edit may have been answered while its diff opened.
    await this.closeAnswered();
    this.holdAllow();
  }

  async allow(uri?: vscode.Uri): Promise<void> {
    const approval_id = this.approvalFor(uri);
    const approval = this.approvals.waiting.get(approval_id);
    if (approval && !(await acceptsUnmarked(approval.preview))) return;
    await this.approvals.answer({ approval_id, decision: "allow" });
  }

  async deny(uri?: vscode.Uri): Promise<void> {
    const approval_id = this.approvalFor(uri);
    const reason = await vscode.window.showInputBox({
      title: "Deny the edit",
      prompt: "A reason for the model, if you like",
    });
    if (reason === undefined) return;
    await this.approvals.answer({ approval_id, decision: "deny", reason: reason.trim() || null });
  }

  /** Finds the approval that a command is for: a button passes its editor's URI, and the palette passes none. */
  private approvalFor(uri?: vscode.Uri): string {
    const id = approvalOf(uri) ?? approvalIn(vscode.window.tabGroups.activeTabGroup.activeTab);
    if (!id)
      throw new Error('No proposed edit is in front. Open one with "Harness: Show Waiting Approvals".');
    return id;
  }

  private holdAllow(ms = SETTLE_MS): void {
    this.heldUntil = Math.max(this.heldUntil, Date.now() + ms);
    const hold = (held: boolean) =>
      void vscode.commands.executeCommand("setContext", "harness.settling", held);
    hold(true);
    clearTimeout(this.settling);
    this.settling = setTimeout(() => hold(false), this.heldUntil - Date.now());
  }

  private async closeAnswered(): Promise<void> {
    const answered = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter((tab) => {
        const id = approvalIn(tab);
        return id && !this.approvals.waiting.has(id);
      });
    if (!answered.length) return;
    this.holdAllow(AFTER_ANSWER_MS);
    // Closing fails if a tab has been closed meanwhile.
    await vscode.window.tabGroups.close(answered, true).then(undefined, () => {});
  }
}
