// Shows the number of pending approvals in the status bar.
import * as vscode from "vscode";
import type { Approvals } from "./approvals";
import type { Daemon } from "./daemon";

export function showStatus(daemon: Daemon, approvals: Approvals): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("approvals", vscode.StatusBarAlignment.Left);
  item.name = "Harness approvals";
  function draw(): void {
    const count = daemon.me ? approvals.waiting.size : 0;
    if (count) item.text = `$(bell-dot) Harness: ${count} waiting`;
    else item.text = daemon.me ? "$(check) Harness" : "$(debug-disconnect) Harness: offline";
    item.tooltip = daemon.me ? `Pending approvals in all sessions: ${count}` : daemon.problem;
    item.backgroundColor = count ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    item.command = count || !daemon.me ? "harness.showApprovals" : "harness.chat.focus";
  }
  daemon.onChange(draw);
  approvals.onChange(draw);
  draw();
  item.show();
  return item;
}
