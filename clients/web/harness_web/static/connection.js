// The connection to the daemon: pairs this device, signs in and reconnects.
import { Observable } from "./observable.js";
import { Rpc, UNAUTHORIZED, unreachable } from "./rpc.js";
import { clearStorage, load, nameOn, save } from "./storage.js";

const REVOKED = 4401;
const RETRY_MS = [200, 500, 1000, 2000, 5000];
const HEARTBEAT_MS = 20_000;
const ANSWER_MS = { routine: 15_000, wake: 3000 };

export class Connection extends Observable {
  /** One of signed-out, connecting, online and offline. */
  status = "signed-out";
  /** The latest result of `initialize`: this device's name, role and capabilities. */
  me = null;
  /** Why signing in failed, or why this device was signed out. */
  problem = "";
  pairing = false;

  /** What marks this machine's entries. It is empty while there is no other machine. */
  label = "";

  #token;
  #rpc = null;
  #failures = 0;
  #retry;
  #listeners = new Set();

  /** `machine` is the daemon's address, or "" for the page's own. */
  constructor(machine) {
    super();
    this.machine = machine;
    this.address = machine || new URL(".", location.href).href;
    this.name = new URL(this.address).host;
    this.#token = load(nameOn(this, "token"));
  }

  start() {
    const wake = () => document.hidden || this.check(ANSWER_MS.wake);
    document.addEventListener("visibilitychange", wake);
    for (const name of ["online", "offline", "pageshow"]) addEventListener(name, wake);
    setInterval(() => this.status === "online" && this.check(ANSWER_MS.routine), HEARTBEAT_MS);
    // Another tab has signed in or out.
    addEventListener("storage", () => load(nameOn(this, "token")) !== this.#token && this.#use(load(nameOn(this, "token"))));
    if (!this.pairing) this.#use(this.#token);
  }

  get online() {
    return this.status === "online";
  }

  may(method) {
    return this.me?.capabilities.methods.includes(method) ?? false;
  }

  call(method, params) {
    return this.online ? this.#rpc.call(method, params) : Promise.reject(unreachable());
  }

  /** Registers a callback for each notification, `connected` and `signed-out`. Returns a function that removes it. */
  listen(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Exchanges a pairing code for a token. If that fails, an earlier sign-in stays as it was. */
  async pair(code) {
    this.#set({ pairing: true, problem: "" });
    const rpc = new Rpc(this.address);
    try {
      const { token } = await rpc.call("device/claim", { code });
      await this.#revokeToken();
      save(nameOn(this, "token"), token);
      this.#use(token);
    } catch (error) {
      this.problem = error.message;
      if (!this.#rpc) this.#use(this.#token);
    }
    rpc.close();
    this.#set({ pairing: false });
  }

  /** Asks the daemon to revoke this browser's token before it is forgotten. Offline, the token stays valid. */
  async #revokeToken() {
    if (!this.#token) return;
    this.#drop();
    this.#set({ status: "connecting" });
    const rpc = new Rpc(this.address);
    const deadline = setTimeout(() => rpc.close(), ANSWER_MS.wake);
    await rpc
      .call("initialize", { token: this.#token, protocol: 1, client: { name: "web" } })
      .then(() => rpc.call("device/leave"))
      .catch(() => {});
    clearTimeout(deadline);
    rpc.close();
  }

  async signOut() {
    await this.#revokeToken();
    clearStorage();
    this.problem = "";
    this.#use(null);
  }

  dismissProblem() {
    this.#set({ problem: "" });
  }

  /** Pings the daemon and reconnects if it is silent, since after sleep a dead socket can look open. */
  check(timeout = ANSWER_MS.wake) {
    const rpc = this.#rpc;
    if (!rpc) return this.status === "offline" && this.#connect();
    const received = rpc.received;
    if (this.online) rpc.call("daemon/status").catch(() => {});
    setTimeout(() => rpc.received === received && rpc.close(), timeout);
  }

  #use(token) {
    this.#token = token;
    this.#drop();
    this.#emit("signed-out");
    this.#set({ me: null, status: token ? "connecting" : "signed-out" });
    if (token) this.#connect();
  }

  #drop() {
    clearTimeout(this.#retry);
    this.#rpc?.close();
    this.#rpc = null;
  }

  async #connect() {
    this.#drop();
    const rpc = (this.#rpc = new Rpc(this.address, (method, params) => this.#emit(method, params)));
    let refused = false;
    try {
      const me = await rpc.call("initialize", { token: this.#token, protocol: 1, client: { name: "web" } });
      this.#failures = 0;
      this.#set({ me, status: "online" });
      this.#emit("connected");
    } catch (error) {
      refused = error.code === UNAUTHORIZED;
      rpc.close();
    }
    const code = await rpc.closed;
    if (rpc !== this.#rpc) return;
    this.#rpc = null;
    if (refused || code === REVOKED) {
      // Another tab may have paired again, and so revoked this token.
      if (load(nameOn(this, "token")) !== this.#token) return this.#use(load(nameOn(this, "token")));
      // Drafts are kept, for when the device is paired again.
      save(nameOn(this, "token"), null);
      this.problem = "This device's access was revoked. Pair it again to continue.";
      return this.#use(null);
    }
    this.#set({ status: "offline" });
    this.#retry = setTimeout(() => this.#connect(), RETRY_MS[this.#failures++] ?? RETRY_MS.at(-1));
  }

  #set(fields) {
    Object.assign(this, fields);
    this.changed();
  }

  #emit(method, params) {
    for (const listener of this.#listeners) listener(method, params);
  }
}
