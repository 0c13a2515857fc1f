// A JSON-RPC client for one WebSocket. It does not reconnect.
import { advised, UNREACHABLE } from "./advice.js";

export const UNAUTHORIZED = -32002;

/** A failed call. Without a `code`, the connection failed, and the call may or may not have been made. */
export class RpcError extends Error {
  constructor({ message, code, data }) {
    super(advised({ ...data, message }));
    Object.assign(this, { code, data });
  }
}

export const unreachable = () => new RpcError({ message: UNREACHABLE });

const OPEN_MS = 10_000;

export class Rpc {
  #socket;
  #waiting = new Map();
  #nextId = 1;
  #opened;
  #end;
  /** A promise of the socket's close code. */
  closed = new Promise((resolve) => (this.#end = resolve));
  /** The number of frames received, which shows whether the socket is alive. */
  received = 0;

  constructor(address, notify = () => {}) {
    const url = new URL("rpc", address);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    const timeout = setTimeout(() => this.close(), OPEN_MS);
    const open = new Promise((resolve) => (this.#socket.onopen = resolve));
    this.#opened = Promise.race([open, this.closed]).then(() => clearTimeout(timeout));
    this.#socket.onclose = ({ code }) => this.close(code);
    this.#socket.onmessage = ({ data }) => {
      this.received += 1;
      const { id, method, params, result, error } = JSON.parse(data);
      if (method) return notify(method, params);
      const call = this.#waiting.get(id);
      this.#waiting.delete(id);
      if (error) call?.reject(new RpcError(error));
      else call?.resolve(result);
    };
  }

  async call(method, params = {}) {
    await this.#opened;
    if (this.#socket.readyState !== WebSocket.OPEN) throw unreachable();
    const id = this.#nextId++;
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  /** Closes the socket and fails the pending calls at once, since a dead socket never ends its handshake. */
  close(code) {
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    for (const call of this.#waiting.values()) call.reject(unreachable());
    this.#waiting.clear();
    this.#end(code);
  }
}
