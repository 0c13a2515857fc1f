// The extension's connection to the daemon, which reconnects, and starts a local daemon when needed.
import * as vscode from "vscode";
import { type Initialized, PROTOCOL } from "../generated/protocol";
import * as local from "./local";
import * as remote from "./remote";
import {
  codeOf,
  messageOf,
  type Method,
  type RpcNotification,
  type Params,
  type Result,
  UNAUTHORIZED,
  unreachable,
  RpcSocket,
} from "./rpc";

const RETRY_MS = [200, 500, 1000, 2000];
const SLOWEST_RETRY_MS = 3000;
// The retry at which a crashed daemon is restarted. Until then, a supervisor such as systemd may do it.
const RESTART_AT_RETRY = RETRY_MS.length - 1;

export class Daemon implements vscode.Disposable {
  /** The result of `initialize`, while connected. */
  me: Initialized | undefined;
  /** Why there is no connection. Empty while that is not known yet. */
  problem = "";

  private readonly changed = new vscode.EventEmitter<void>();
  private readonly notified = new vscode.EventEmitter<RpcNotification>();
  /** Fires when the connection opens, fails to open, or is lost. */
  readonly onChange = this.changed.event;
  readonly onNotification = this.notified.event;

  private socket: RpcSocket | undefined;
  private attempts: Promise<unknown> = Promise.resolve();
  private retry: NodeJS.Timeout | undefined;
  private failures = 0;
  private used = false;
  private disposed = false;

  constructor(private readonly secrets: vscode.SecretStorage) {}

  get isLocal(): boolean {
    return !remote.address();
  }

  /** Connects for a user's command, starting a local daemon if none runs. Throws if that fails. */
  async ready(): Promise<void> {
    this.used = true;
    await this.enqueue(() => this.connect(true));
    if (!this.socket) throw new Error(this.problem);
  }

  /** Drops the connection, and connects to the daemon that the settings now name, without starting one. */
  async reconnect(): Promise<void> {
    await this.enqueue(async () => {
      this.socket?.close();
      await this.socket?.closed;
      await this.connect(false);
    });
  }

  async call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    if (!this.socket) throw new Error(this.problem || "The daemon cannot be reached. Try again soon.");
    return this.socket.call(method, params);
  }

  /** Sends a local daemon this environment, since a restart makes it forget a session's secret variables. */
  async offerEnvironment(session_id: string): Promise<void> {
    if (this.isLocal) await this.call("session/configure", { session_id, offer_env: local.environment() });
  }

  dispose(): void {
    this.disposed = true;
    clearTimeout(this.retry);
    this.socket?.close();
  }

  private enqueue(attempt: () => Promise<void>): Promise<unknown> {
    return (this.attempts = this.attempts.then(attempt));
  }

  private async connect(mayStart: boolean): Promise<void> {
    if (this.socket || this.disposed) return;
    clearTimeout(this.retry);
    try {
      await this.open().catch(async (error: unknown) => {
        if (!this.isLocal || codeOf(error) || !(mayStart || (await this.crashed()))) throw error;
        await local.start();
        await this.open();
      });
      this.failures = 0;
      this.problem = "";
    } catch (error) {
      const refused = codeOf(error) === UNAUTHORIZED && !this.isLocal;
      // A retry that finds no daemon must not hide why starting one failed.
      if (mayStart || !this.problem || !(error instanceof NotRunning)) {
        this.problem = refused
          ? `The daemon has revoked this editor. ${remote.PAIR_AGAIN}`
          : messageOf(error);
      }
      // Wrong tokens count against this address, and would lock its other devices out.
      if (!refused) this.retryLater();
    }
    this.changed.fire();
  }

  private async crashed(): Promise<boolean> {
    return this.used && this.failures === RESTART_AT_RETRY && Boolean(await local.find());
  }

  private async open(): Promise<void> {
    const found = await (this.isLocal ? local.find() : remote.find(this.secrets));
    if (!found) throw new NotRunning();
    const socket = await RpcSocket.open(found.target, (notification) =>
      this.notified.fire(notification),
    ).catch((error: unknown) => {
      const { code } = error as NodeJS.ErrnoException;
      if (this.isLocal && (code === "ENOENT" || code === "ECONNREFUSED")) throw new NotRunning();
      throw unreachable(remote.address() || String(found.target), error);
    });
    try {
      this.me = await socket.call("initialize", {
        token: found.token,
        protocol: PROTOCOL,
        client: { name: "vscode" },
      });
    } catch (error) {
      socket.close();
      throw error;
    }
    this.socket = socket;
    void socket.closed.then(() => {
      this.socket = this.me = undefined;
      this.changed.fire();
      this.retryLater();
    });
    if (this.disposed) socket.close();
  }

  private retryLater(): void {
    if (this.disposed) return;
    const again = () => void this.enqueue(() => this.connect(false));
    this.retry = setTimeout(again, RETRY_MS[this.failures++] ?? SLOWEST_RETRY_MS);
  }
}

class NotRunning extends Error {
  override message = "The daemon is not running.";
}
