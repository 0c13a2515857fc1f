// Follows the state and the running jobs of the window's session.
// It does not subscribe, since the daemon sends no alerts for a session that has a subscriber.
import * as vscode from "vscode";
import type { Job, SessionInfo } from "../generated/protocol";
import type { Daemon } from "./daemon";
import type { Sessions } from "./sessions";

// Only a subscriber is told of a job's start, ports and end.
const POLL_MS = 2000;

export class Progress implements vscode.Disposable {
  info: SessionInfo | undefined;
  jobs: Job[] = [];

  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChange = this.changed.event;
  private timer: NodeJS.Timeout | undefined;
  private loads = 0;

  constructor(
    private readonly daemon: Daemon,
    private readonly sessions: Sessions,
  ) {
    daemon.onChange(() => this.load());
    sessions.onChange(() => this.load());
    daemon.onNotification(({ method, params }) => {
      if (method === "session/changed" && params.session_id === sessions.current) void this.load();
    });
  }

  async load(): Promise<void> {
    const [load, session_id] = [++this.loads, this.sessions.current];
    clearTimeout(this.timer);
    // The calls fail if the daemon is away or the session is deleted, and then there is nothing to show.
    const found = session_id
      ? await Promise.all([
          this.daemon.call("session/get", { session_id }),
          this.daemon.call("job/list", { session_id }),
        ]).catch(() => undefined)
      : undefined;
    if (load !== this.loads) return;
    this.info = found?.[0];
    this.jobs = found?.[1].jobs.filter(({ state }) => state === "running") ?? [];
    const working = this.info?.status === "running" || this.info?.stop_reason === "awaiting_child";
    if (working || this.jobs.length) this.timer = setTimeout(() => void this.load(), POLL_MS);
    this.changed.fire();
  }

  dispose(): void {
    this.loads++;
    clearTimeout(this.timer);
  }
}
