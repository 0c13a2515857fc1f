// A typed JSON-RPC client for one WebSocket. It does not reconnect.
import { once } from "node:events";
import { connect } from "node:net";
import { JSONRPCClient, JSONRPCErrorException, type JSONRPCResponse } from "json-rpc-2.0";
import WebSocket from "ws";
import type { Protocol } from "../generated/protocol";

export type Method = keyof Protocol["methods"];
export type Params<M extends Method> = Protocol["methods"][M]["params"];
export type Result<M extends Method> = Protocol["methods"][M]["result"];
type Notifications = Protocol["notifications"];
export type RpcNotification = {
  [M in keyof Notifications]: { method: M; params: Notifications[M] };
}[keyof Notifications];

export const UNAUTHORIZED = -32002;
export const NOT_FOUND = -32004;

/** The daemon's error code. Without one, the call may or may not have been made. */
export const codeOf = (error: unknown) => (error instanceof JSONRPCErrorException && error.code) || undefined;
/** An error for a call that was certainly not made, with the code for invalid params. */
export const refusal = (message: string) => new JSONRPCErrorException(message, -32602);
export const dataOf = (error: unknown) =>
  error instanceof JSONRPCErrorException ? (error.data as { kind?: string } | undefined) : undefined;
export const kindOf = (error: unknown) => dataOf(error)?.kind;
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

export const unreachable = (where: string, error: unknown) =>
  new Error(`Cannot reach a daemon at ${where} (${messageOf(error)}). Check the address, and that it runs.`);

// The editor puts its proxy agent on every request that names no socket, and that agent would use TCP.
// The real path is given apart, since `ws` mangles one that has a space or a colon.
const ANY_SOCKET = "ws+unix:/dev/null:/rpc";
const OPEN_MS = 10_000;
const HEARTBEAT_MS = 20_000;
const LOST = "The connection to the daemon was lost. Try again soon.";

export class RpcSocket {
  readonly closed: Promise<void>;
  private readonly client = new JSONRPCClient((request) => {
    if (this.socket.readyState !== WebSocket.OPEN) throw new Error(LOST);
    this.socket.send(JSON.stringify(request));
  });

  /** Connects to `target`, which is a `ws:` or `wss:` URL, or the path of a Unix socket. */
  static async open(
    target: URL | string,
    notify: (notification: RpcNotification) => void = () => {},
  ): Promise<RpcSocket> {
    // One message to a tick, so that a reply is handled before the notifications that follow it.
    const options = { handshakeTimeout: OPEN_MS, allowSynchronousEvents: false };
    const socket =
      target instanceof URL
        ? new WebSocket(target, options)
        : new WebSocket(ANY_SOCKET, { ...options, createConnection: () => connect(target) });
    const rpc = new RpcSocket(socket, notify);
    await once(socket, "open");
    return rpc;
  }

  private constructor(
    private readonly socket: WebSocket,
    notify: (notification: RpcNotification) => void,
  ) {
    socket.on("message", (data: Buffer) => {
      let message: RpcNotification | JSONRPCResponse;
      try {
        message = JSON.parse(data.toString()) as typeof message;
      } catch {
        return this.close();
      }
      if ("method" in message) notify(message);
      else this.client.receive(message);
    });
    // Every error is followed by `close`.
    socket.on("error", () => {});
    socket.once("open", () => this.watchForSilence());
    this.closed = new Promise((resolve) => socket.once("close", () => resolve()));
    void this.closed.then(() => this.client.rejectAllPendingRequests(LOST));
  }

  async call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    return (await this.client.request(method, params)) as Result<M>;
  }

  close(): void {
    this.socket.terminate();
  }

  /** Pings the daemon and closes a silent socket, since after sleep a dead one can look open. */
  private watchForSilence(): void {
    let answered = true;
    this.socket.on("pong", () => (answered = true));
    const timer = setInterval(() => {
      if (!answered) return this.close();
      answered = false;
      this.socket.ping();
    }, HEARTBEAT_MS);
    this.socket.once("close", () => clearInterval(timer));
  }
}
