// Ends the tokens of machines that were signed out of. One whose daemon is down is kept only for that, and tried again.
import { Observable } from "./observable.js";
import { initialize, Rpc, UNAUTHORIZED } from "./rpc.js";
import { load, save } from "./storage.js";

const ANSWER_MS = 10_000;
const RETRY_MS = 3000;

export class SignOuts extends Observable {
  #trying = new Set();
  #failed = new Set();
  #stored = load("sign-outs") ?? [];

  /** The sign-outs that are not finished. Each is `stuck` once a try has failed. */
  get pending() {
    return this.#stored.map((each) => ({ ...each, stuck: this.#failed.has(each.token) }));
  }

  start() {
    addEventListener("storage", () => this.#store(load("sign-outs") ?? []));
    for (const each of this.#stored) this.#finish(each);
  }

  /** @param {{address: string, name: string, token: string, device_id?: string}} signIn */
  add(signIn) {
    this.#update([...this.#stored, signIn]);
  }

  forget({ token }) {
    this.#update(this.#stored.filter((each) => each.token !== token));
  }

  #update(stored) {
    save("sign-outs", stored.length ? stored : null);
    this.#store(stored);
  }

  #store(stored) {
    this.#stored = stored;
    for (const each of stored) this.#finish(each);
    this.changed();
  }

  async #finish({ address, token }) {
    if (this.#trying.has(token)) return;
    this.#trying.add(token);
    while (this.#stored.some((each) => each.token === token)) {
      if (await revoke(address, token)) return this.forget({ token });
      this.#failed.add(token);
      this.changed();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** Returns whether the token is known to work no longer. */
async function revoke(address, token) {
  const rpc = new Rpc(address);
  const deadline = setTimeout(() => rpc.close(), ANSWER_MS);
  try {
    await initialize(rpc, token);
    await rpc.call("device/leave");
    return true;
  } catch (error) {
    return error.code === UNAUTHORIZED;
  } finally {
    clearTimeout(deadline);
    rpc.close();
  }
}
