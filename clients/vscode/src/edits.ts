// Shows proposed edits in the diff view, with Allow and Deny.
import { basename } from "node:path";
import * as vscode from "vscode";
import type { Approvals, Answer, Send } from "./approvals";
import type { Daemon } from "./daemon";
import { escapeText } from "./notify";
import type { Drafts, Proposals } from "./proposals";
import { allTabs } from "./tabs";
import { acceptsUnmarked } from "./unmarked";
import { activeTab, approvalOf, diffUris, rightSides, showFiles } from "./versions";

// The next edit opens where the last one was, and must not get the second half of a double click.
const SETTLE_MS = 800;
// When an answered diff closes, another edit's Allow may be under the pointer before it has been read.
const AFTER_ANSWER_MS = 2800;

const approvalIn = (tab: vscode.Tab | undefined) => approvalOf(rightSides(tab)[0]);
const tabsOf = (approval_id: string) => allTabs().filter((tab) => approvalIn(tab) === approval_id);

export class Edits {
  private settling: NodeJS.Timeout | undefined;
  private heldUntil = 0;
  private opening = 0;
  /** Until the first list has come, a restored tab's approval only seems to be answered. */
  private listed = false;
  /** The approvals that this window is answering, and those that it has answered. */
  private readonly answering = new Set<string>();
  private readonly answeredHere = new Set<string>();
  /** The approvals whose drafts have been reported as not written. */
  private readonly reported = new Set<string>();

  constructor(
    private readonly daemon: Daemon,
    private readonly approvals: Approvals,
    private readonly proposals: Proposals,
  ) {
    approvals.aroundAnswer = (answer, send) => this.answerWithDrafts(answer, send);
  }

  register(): vscode.Disposable[] {
    const tidy = () => void this.tidy();
    return [
      this.approvals.onChange(() => {
        this.listed = true;
        tidy();
      }),
      this.proposals.onType(tidy),
      vscode.window.tabGroups.onDidChangeTabs(tidy),
      vscode.window.tabGroups.onDidChangeTabGroups(tidy),
    ];
  }

  /** Opens an edit's diff. One that the user has not `asked` for leaves the keyboard and their document alone. */
  async show(approval_id: string, { asked = true } = {}): Promise<void> {
    const approval = this.approvals.waiting.get(approval_id);
    if (!approval) throw new Error("That edit is no longer waiting.");
    const { session_id, preview } = approval;
    // The view of several files always takes the keyboard.
    if (preview.paths && !asked) return;
    const path = preview.path ?? "";
    const files = (preview.paths ?? [path]).map((path) => ({ session_id, approval_id, path }));
    // The files are fetched first, so that an edit that cannot be shown opens no tab with an Allow button.
    const [first] = await Promise.all(files.map((wanted) => this.proposals.fetch(wanted)));
    const { folder } = await this.daemon.call("session/get", { session_id });
    const project = folder ? ` in ${basename(folder)}` : "";
    // A reloaded window restores the diff by itself.
    if (!asked && tabsOf(approval_id).length) return;
    await this.whileHeld(async () => {
      if (preview.paths) return showFiles(escapeText(`Proposed patch${project}`), files);
      const title = `${basename(path)} (proposed ${first?.before === null ? "file" : "edit"})${project}`;
      // In the active group, the diff would hide the document that is being typed in, even without the focus.
      const beside = !asked && activeTab() ? vscode.ViewColumn.Beside : undefined;
      const viewColumn = asked ? tabsOf(approval_id)[0]?.group.viewColumn : beside;
      const sides = diffUris({ session_id, approval_id, path });
      const options = { viewColumn, preserveFocus: !asked, preview: false };
      await vscode.commands.executeCommand("vscode.diff", ...sides, escapeText(title), options);
    });
    // The edit may have been answered while its diff opened.
    await this.tidy();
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
    const id = approvalOf(uri) ?? approvalIn(activeTab());
    if (!id)
      throw new Error('No proposed edit is in front. Open one with "Harness: Show Waiting Approvals".');
    if (!this.approvals.waiting.has(id)) throw new Error("That edit is no longer waiting.");
    return id;
  }

  /** Keeps Allow off for however long a diff takes to open, and briefly after. */
  private async whileHeld(open: () => Promise<void>): Promise<void> {
    this.opening++;
    this.holdAllow();
    await open().finally(() => {
      this.opening--;
      this.holdAllow();
    });
  }

  private holdAllow(ms = SETTLE_MS): void {
    this.heldUntil = Math.max(this.heldUntil, Date.now() + ms);
    const hold = (held: boolean) =>
      void vscode.commands.executeCommand("setContext", "harness.settling", held);
    hold(true);
    clearTimeout(this.settling);
    this.settling = setTimeout(() => hold(this.opening > 0), this.heldUntil - Date.now());
  }

  /** Sends an answer from anywhere in this window with what the user has typed in the diff. */
  private async answerWithDrafts(answer: Answer, send: Send): ReturnType<Send> {
    const id = answer.approval_id;
    const drafts = this.proposals.drafts.get(id);
    let edited = answer.decision === "allow" ? drafts : undefined;
    if (edited && !tabsOf(id).length) {
      const question = "You changed this edit in a diff that is now closed. Which version should be written?";
      const choice = await vscode.window.showWarningMessage(question, { modal: true }, "Mine", "As Proposed");
      if (!choice) return null;
      if (choice !== "Mine") edited = undefined;
    }
    this.answering.add(id);
    try {
      const result = await send({ ...answer, edited });
      if (result && result.decision !== "stale") this.proposals.settle(id, drafts ?? {});
      if (result) this.answeredHere.add(id);
      return result;
    } finally {
      this.answering.delete(id);
      void this.tidy();
    }
  }

  /** Closes the diffs of answered edits, but for those that have the keyboard or the user's unwritten changes. */
  private async tidy(): Promise<void> {
    if (!this.listed) return;
    const isOpen = (id: string) => this.approvals.waiting.has(id) || this.answering.has(id);
    for (const [id, drafts] of this.proposals.drafts) {
      if (isOpen(id) || this.reported.has(id)) continue;
      this.reported.add(id);
      void this.reportUnwritten(id, drafts);
    }
    this.proposals.prune((id) => isOpen(id) || tabsOf(id).length > 0);
    const mayClose = (tab: vscode.Tab) => {
      const id = approvalIn(tab);
      if (!id || isOpen(id) || this.proposals.drafts.has(id)) return false;
      // Closing the tab in front would send the next keys to another document.
      return this.answeredHere.has(id) || tab !== activeTab() || allTabs().length === 1;
    };
    const ids = new Set(allTabs().filter(mayClose).map(approvalIn));
    if (!ids.size) return;
    this.holdAllow(AFTER_ANSWER_MS);
    for (const document of vscode.workspace.textDocuments)
      if (document.isDirty && ids.has(approvalOf(document.uri) ?? "")) await this.proposals.discard(document);
    // The tabs are listed again, since a new group replaces them all. Closing fails if one has been closed meanwhile.
    await vscode.window.tabGroups.close(allTabs().filter(mayClose), true).then(undefined, () => {});
  }

  private async reportUnwritten(approval_id: string, drafts: Drafts): Promise<void> {
    const names = Object.keys(drafts).map((path) => basename(path));
    const text = `Your changes to the edit of ${names.join(", ")} were not written: it was answered elsewhere, or is out of date.`;
    if (!(await vscode.window.showWarningMessage(escapeText(text), "Open My Version"))) return;
    for (const content of Object.values(this.proposals.drafts.get(approval_id) ?? drafts))
      await vscode.window.showTextDocument(await vscode.workspace.openTextDocument({ content }), {
        preview: false,
      });
  }
}
