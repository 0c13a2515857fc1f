// The connection to one daemon: signs in with that daemon's token, and reconnects.
import { Observable } from "./observable.js";
import { OWN_ADDRESS } from "./pairing.js";
import { initialize, Rpc, UNAUTHORIZED, unreachable } from "./rpc.js";
import { load, nameOn, save } from "./storage.js";

const REVOKED = 4401;
const RETRY_MS = [200, 500, 1000, 2000, 5000];
// After bad data or a refusal, which trying again soon would only repeat.
const FAULT_RETRY_MS = 30_000;
const HEARTBEAT_MS = 20_000;
const ANSWER_MS = { routine: 15_000, wake: 3000 };

export class Connection extends Observable {
  /** One of signed-out, connecting, online and offline. */
  status = "signed-out";
  /** The latest result of `initialize`: this device's name, role and capabilities. */
  me = null;
  /** Why this device was signed out. */
  problem = "";
  /** Why it is offline, if the daemon does answer. */
  fault = "";
  /** The user's name for the machine, or else its address. The daemon has no say in it. */
  name = "";
  /** What marks this machine's entries: its name, or nothing while there is no other machine. */
  label = "";

  #token = null;
  #rpc = null;
  #failures = 0;
  #retry;
  #listeners = new Set();

  /** `machine` is the daemon's address, or "" for the page's own. */
  constructor(machine) {
    super();
    this.machine = machine;
    this.address = machine || OWN_ADDRESS;
    const wake = () => document.hidden || this.check(ANSWER_MS.wake);
    document.addEventListener("visibilitychange", wake);
    for (const name of ["online", "offline", "pageshow"]) addEventListener(name, wake);
    setInterval(() => this.online && this.check(ANSWER_MS.routine), HEARTBEAT_MS);
  }

  get online() {
    return this.status === "online";
  }

  get signedIn() {
    return this.status !== "signed-out";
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

  /** Starts to use the stored token, which another tab may have changed. */
  useStoredToken(delay = 0) {
    const token = load(nameOn(this, "token"));
    if (token !== this.#token) this.#use(token, delay);
  }

  /** Stores and uses a token, or none. Returns the earlier sign-in, if there was one, for `SignOuts` to end. */
  replaceToken(token) {
    const earlier = this.#token && { address: this.address, name: this.name, token: this.#token, device_id: this.me?.device_id };
    save(nameOn(this, "token"), token);
    this.problem = "";
    this.#use(token);
    return earlier;
  }

  dismissProblem() {
    this.#set({ problem: "" });
  }

  /** Disconnects from a daemon that misbehaves, and drops all that it has sent. */
  reject(fault) {
    this.#rpc?.reject(fault);
  }

  /** Pings the daemon and reconnects if it is silent, since after sleep a dead socket can look open. */
  check(timeout = ANSWER_MS.wake) {
    const rpc = this.#rpc;
    if (!rpc) return this.status === "offline" && this.#connect();
    const received = rpc.received;
    if (this.online) rpc.call("daemon/status").catch(() => {});
    setTimeout(() => rpc.received === received && rpc.close(), timeout);
  }

  #use(token, delay = 0) {
    this.#token = token;
    this.#drop();
    this.#emit("signed-out");
    this.#set({ me: null, fault: "", status: token ? "connecting" : "signed-out" });
    if (token) this.#retry = setTimeout(() => this.#connect(), delay);
  }

  #drop() {
    clearTimeout(this.#retry);
    this.#rpc?.close();
    this.#rpc = null;
  }

  async #connect() {
    this.#drop();
    const rpc = (this.#rpc = new Rpc(this.address, (method, params) => this.#emit(method, params)));
    const deadline = setTimeout(() => rpc.close(), ANSWER_MS.routine);
    let refusal = null;
    try {
      const me = await initialize(rpc, this.#token);
      this.#failures = 0;
      this.#set({ me, fault: "", status: "online" });
      this.#emit("connected");
    } catch (error) {
      if (error.code) refusal = error;
      rpc.close();
    }
    clearTimeout(deadline);
    const code = await rpc.closed;
    if (rpc !== this.#rpc) return;
    this.#rpc = null;
    if (refusal?.code === UNAUTHORIZED || code === REVOKED) {
      // Another tab may have paired again, and so revoked this token.
      if (load(nameOn(this, "token")) !== this.#token) return this.useStoredToken();
      // Drafts are kept, for when the device is paired again.
      this.replaceToken(null);
      return this.#set({ problem: "This device's access was revoked. Pair it again to continue." });
    }
    if (rpc.fault) this.#emit("signed-out");
    this.#set({ status: "offline", fault: rpc.fault || (refusal?.message ?? "") });
    const wait = rpc.fault ? FAULT_RETRY_MS : (RETRY_MS[this.#failures++] ?? RETRY_MS.at(-1));
    this.#retry = setTimeout(() => this.#connect(), wait);
  }

  #set(fields) {
    Object.assign(this, fields);
    this.changed();
  }

  #emit(method, params) {
    for (const listener of this.#listeners) listener(method, params);
  }
}
