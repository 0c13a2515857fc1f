// The status bar's items: the state of the window's session with all pending approvals, and the session's running jobs.
import * as vscode from "vscode";
import { plural, sessionState, titleOf } from "web/labels.js";
import type { SessionInfo } from "../generated/protocol";
import type { Approvals } from "./approvals";
import type { Daemon } from "./daemon";
import type { Panel } from "./panel";
import type { Progress } from "./progress";
import { ONLY_ITS_DISK } from "./remote";

const ICONS = { working: "sync~spin", paused: "debug-pause", failed: "error", done: "pass" };

/** Gives one word for a session's state. A session that waits for an answer has none, as the count says that. */
function stateOf({ status, stop_reason, compacting, verdict }: SessionInfo): keyof typeof ICONS | undefined {
  if (status === "running" || compacting || stop_reason === "awaiting_child") return "working";
  if (status === "paused") return stop_reason === "awaiting_human" ? undefined : "paused";
  if (stop_reason === "error" || verdict === "failed") return "failed";
  return stop_reason && stop_reason !== "cancelled" ? "done" : undefined;
}

function createItem(id: string, name: string): vscode.StatusBarItem {
  return Object.assign(vscode.window.createStatusBarItem(id, vscode.StatusBarAlignment.Left), { name });
}

export function showStatus(
  daemon: Daemon,
  approvals: Approvals,
  progress: Progress,
  panel: Panel,
): vscode.Disposable {
  const item = createItem("approvals", "Harness");
  const jobsItem = createItem("jobs", "Harness jobs");
  jobsItem.command = "harness.showJobs";

  function drawSession(): void {
    const { info } = progress;
    const waiting = daemon.me ? [...approvals.waiting.values()] : [];
    const own = waiting.some(({ session_id }) => session_id === info?.session_id);
    const state = daemon.me && info && !own && !panel.visible ? stateOf(info) : undefined;
    const words = [!daemon.me && "offline", state, waiting.length && `${waiting.length} waiting`].filter(
      Boolean,
    );
    const icon = !daemon.me
      ? "debug-disconnect"
      : waiting.length
        ? "bell-dot"
        : state
          ? ICONS[state]
          : "check";
    item.text = `$(${icon}) Harness${words.length ? `: ${words.join(", ")}` : ""}`;
    const detail =
      info && `${String(titleOf(info))}: ${String(sessionState(info as Required<SessionInfo>)[0])}`;
    const count = `Pending approvals in all sessions: ${waiting.length}`;
    const paired = !daemon.isLocal && ONLY_ITS_DISK;
    item.tooltip = daemon.me ? [detail, count, paired].filter(Boolean).join("\n") : daemon.problem;
    const tone = waiting.length || state === "paused" ? "warning" : state === "failed" && "error";
    item.backgroundColor = tone ? new vscode.ThemeColor(`statusBarItem.${tone}Background`) : undefined;
    const elsewhere = waiting.some(({ session_id }) => session_id !== info?.session_id);
    item.command = elsewhere ? "harness.showApprovals" : "harness.focus";
  }

  function drawJobs(): void {
    const { jobs } = progress;
    if (!jobs.length) return jobsItem.hide();
    const ports = jobs.flatMap((job) => job.ports.map(({ port }) => ` :${port}`)).slice(0, 3);
    jobsItem.text = `$(server-process) ${plural(jobs.length, "job")}${ports.join("")}`;
    jobsItem.tooltip = jobs.map(({ command }) => command).join("\n");
    jobsItem.show();
  }

  for (const source of [daemon, approvals, progress]) source.onChange(drawSession);
  progress.onChange(drawJobs);
  panel.onVisibility(() => {
    drawSession();
    // A command that the user ran in the panel may have started a job.
    void progress.load();
  });
  drawSession();
  item.show();
  return vscode.Disposable.from(item, jobsItem);
}
