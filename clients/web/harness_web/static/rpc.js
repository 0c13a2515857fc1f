// A JSON-RPC client for one WebSocket. It does not reconnect.
import { advised, UNREACHABLE } from "./advice.js";
import { checked, MALFORMED } from "./shapes.js";

export const UNAUTHORIZED = -32002;
const METHOD_NOT_FOUND = -32601;
const INVALID_PARAMS = -32602;
const NOT_ADMITTED = 4403;
// A daemon that is still running after an upgrade serves the new page, and another machine's may be older too.
const TOO_OLD = "The daemon is older than this page, and cannot do this. Upgrade Harness on its machine if needed, and restart the daemon.";
// The protocol's limit for a frame, in bytes, of which a character takes at least one.
const MAX_FRAME = 1024 * 1024;

/** The command that has another daemon admit this page, and makes a link for it. */
export const PAIR_COMMAND = `harness pair --origin ${location.origin}`;

/** A failed call. Without a `code`, the connection failed, and the call may or may not have been made. */
export class RpcError extends Error {
  constructor({ message, code, data }) {
    const unknown = code === METHOD_NOT_FOUND || (code === INVALID_PARAMS && message.includes("is not a param"));
    super(unknown ? TOO_OLD : advised({ ...data, message }));
    Object.assign(this, { code, data });
  }
}

export const unreachable = () => new RpcError({ message: UNREACHABLE });

export const initialize = (rpc, token) => rpc.call("initialize", { token, protocol: 1, client: { name: "web" } });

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
  /** Why it was closed, if the daemon refused this page or sent bad data. */
  fault = "";

  constructor(address, notify = () => {}) {
    const url = new URL("rpc", address);
    url.protocol = url.protocol.replace("http", "ws");
    url.search = "refusal=close";
    this.#socket = new WebSocket(url);
    const timeout = setTimeout(() => this.close(), OPEN_MS);
    const open = new Promise((resolve) => (this.#socket.onopen = resolve));
    this.#opened = Promise.race([open, this.closed]).then(() => clearTimeout(timeout));
    this.#socket.onclose = ({ code }) => {
      if (code === NOT_ADMITTED) this.fault = `Its daemon does not admit this page. Have its owner run ${PAIR_COMMAND} there, and paste the new link.`;
      this.close(code);
    };
    this.#socket.onmessage = ({ data }) => {
      this.received += 1;
      try {
        this.#receive(data, notify);
      } catch (error) {
        console.warn(error);
        this.reject(MALFORMED);
      }
    };
  }

  #receive(data, notify) {
    if (typeof data !== "string" || data.length > MAX_FRAME) throw new Error("The frame is binary or too large.");
    const { id, method, params, result, error } = JSON.parse(data);
    // A daemon's notifications have a slash in their names, unlike the connection's own.
    if (method) return /\//.test(method) && notify(method, checked(method, params));
    const call = this.#waiting.get(id);
    if (error) call?.reject(new RpcError({ ...error, message: String(error.message).slice(0, 20_000) }));
    else call?.resolve(checked(call.method, result));
    this.#waiting.delete(id);
  }

  reject(fault) {
    this.fault = fault;
    this.close();
  }

  async call(method, params = {}) {
    await this.#opened;
    if (this.#socket.readyState !== WebSocket.OPEN) {
      // The close code may say why.
      await this.closed;
      throw unreachable();
    }
    const id = this.#nextId++;
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
    return new Promise((resolve, reject) => this.#waiting.set(id, { method, resolve, reject }));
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
