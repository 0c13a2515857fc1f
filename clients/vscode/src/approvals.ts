// Tracks all sessions' pending approvals, and sends the answers to them.
import * as vscode from "vscode";
import type { ApprovalRequested } from "../generated/protocol";
import type { Daemon } from "./daemon";
import { showError } from "./notify";
import { codeOf, type Params, type Result } from "./rpc";

export type Answer = Params<"approval/resolve">;
export type Send = (answer: Answer) => Promise<Result<"approval/resolve"> | null>;

export class Approvals {
  readonly waiting = new Map<string, ApprovalRequested>();

  private readonly changed = new vscode.EventEmitter<void>();
  private readonly asked = new vscode.EventEmitter<ApprovalRequested>();
  readonly onChange = this.changed.event;
  readonly onRequest = this.asked.event;

  /** Lets the diff view add what the user has typed in it to every answer. */
  aroundAnswer = (answer: Answer, send: Send) => send(answer);
  readonly answer: Send = (answer) => this.aroundAnswer(answer, (params) => this.send(params));

  constructor(private readonly daemon: Daemon) {
    daemon.onChange(() => {
      // If the connection is lost meanwhile, the next one loads them again.
      if (daemon.me) this.load().catch((error: unknown) => codeOf(error) && showError(error));
    });
    daemon.onNotification(({ method, params }) => {
      if (method === "session/changed" && params.deleted) this.forget(params.session_id);
      if (method !== "approval/changed") return;
      if (params.type === "approval_requested") this.add(params);
      else if (params.type === "approval_resolved") this.waiting.delete(params.approval_id);
      this.changed.fire();
    });
  }

  /** Answers an approval, after offering its session the editor's environment. */
  private async send(params: Params<"approval/resolve">): Promise<Result<"approval/resolve">> {
    // The panel may have received the request first.
    if (!this.waiting.has(params.approval_id)) await this.load();
    const approval = this.waiting.get(params.approval_id);
    if (approval) await this.daemon.offerEnvironment(approval.session_id);
    return this.daemon.call("approval/resolve", params);
  }

  private async load(): Promise<void> {
    // The daemon reports deleted sessions only to a client that has listed sessions.
    await this.daemon.call("session/list", { limit: 1 });
    const gone = new Set(this.waiting.keys());
    let page = await this.daemon.call("approval/subscribe", {});
    for (;;) {
      for (const approval of page.approvals) {
        gone.delete(approval.approval_id);
        this.add(approval);
      }
      if (!page.cursor) break;
      page = await this.daemon.call("approval/list", { cursor: page.cursor });
    }
    for (const id of gone) this.waiting.delete(id);
    this.changed.fire();
  }

  private forget(sessionId: string): void {
    for (const [id, { session_id }] of this.waiting) if (session_id === sessionId) this.waiting.delete(id);
    this.changed.fire();
  }

  private add(approval: ApprovalRequested): void {
    if (this.waiting.has(approval.approval_id)) return;
    this.waiting.set(approval.approval_id, approval);
    this.asked.fire(approval);
  }
}
