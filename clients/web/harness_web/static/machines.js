// The daemons that this browser is paired with. Each has a connection and a store of its own, which share nothing.
import { UNREACHABLE } from "./advice.js";
import { Connection } from "./connection.js";
import { Observable } from "./observable.js";
import { OWN_ADDRESS, parseLink, sendCode } from "./pairing.js";
import { SignOuts } from "./sign-outs.js";
import { clearStorage, load, save } from "./storage.js";
import { Store } from "./store.js";

// More from one machine would make the page too slow to use for the others.
const MAX = { approvals: 500, sessions: 5000 };
const REDRAW_MS = 50;
// Chromium delays a socket by up to 5 s when many are opening at once.
const STAGGER_MS = 50;
const SLOW_MS = 3000;

const nameOfAddress = (address) => address.replace(/^https?:\/\/|\/$/g, "");

export class Machines extends Observable {
  route = { screen: "inbox", id: "", machine: "" };
  signOuts = new SignOuts();
  /** Links that would replace a sign-in, and wait for the user's answer. Each has the `offer` that its code makes. */
  replacements = [];
  /** Why pairing failed, a line for each link. */
  problem = "";
  pairing = false;
  /** Whether the page has been open for long enough to call a machine slow that has not loaded. */
  impatient = false;

  /** By machine: its address, or "" for the page's own daemon. */
  #stores = new Map();
  /** The `address` of each other machine, and the `name` of any that the user has named. */
  #saved = [];
  #redraw = null;

  start() {
    this.signOuts.watch(() => this.changed());
    this.signOuts.start();
    const restore = () => {
      this.#use(load("machines") ?? []);
      this.all.forEach(({ connection }, index) => connection.useStoredToken(index * STAGGER_MS));
    };
    // Another tab has signed in or out.
    addEventListener("storage", restore);
    restore();
    setTimeout(() => this.#set({ impatient: true }), SLOW_MS);
  }

  get own() {
    return this.#stores.get("");
  }

  /** The stores of all machines, also those whose access was revoked. */
  get all() {
    const [own, ...others] = this.#stores.values();
    return [own, ...others.sort((a, b) => a.connection.name.localeCompare(b.connection.name, "en", { numeric: true }))];
  }

  /** The stores of the machines that are signed in. */
  get stores() {
    return this.all.filter(({ connection }) => connection.signedIn);
  }

  /** The store of the machine that the route names, if it is signed in. */
  get current() {
    return this.stores.find(({ connection }) => connection.machine === this.route.machine);
  }

  show(route) {
    // A link that was copied from another daemon's page names this one by its address.
    this.route = route.machine === OWN_ADDRESS ? { ...route, machine: "" } : route;
    for (const store of this.all) this.#route(store);
    this.changed();
  }

  /** Pairs with the daemon of each line's link or code. Returns the lines that failed. */
  async pair(lines) {
    this.#set({ pairing: true, problem: "" });
    const problems = await Promise.all(lines.map((line) => this.#pairOne(line)));
    this.#set({ pairing: false, problem: [...new Set(problems.filter(Boolean))].join("\n") });
    return lines.filter((_, index) => problems[index]);
  }

  /** Answers one of the `replacements`. A link that is not used stays good for another browser. */
  async answer(link, replace) {
    this.#set({ replacements: this.replacements.filter((each) => each !== link) });
    if (replace) await this.#claim(link).catch((error) => this.#set({ problem: error.message }));
  }

  dismissProblem() {
    this.#set({ problem: "" });
  }

  rename(machine, name) {
    this.#checkName(machine, name);
    const entry = { address: machine, name };
    const known = this.#saved.some(({ address }) => address === machine);
    this.#save(known ? this.#saved.map((each) => (each.address === machine ? entry : each)) : [...this.#saved, entry]);
  }

  signOut({ connection }) {
    this.#end(connection.replaceToken(null));
    clearStorage(connection);
    this.#save(this.#saved.filter(({ address }) => address !== connection.machine));
  }

  async #pairOne(line) {
    let link;
    try {
      link = parseLink(line);
      this.#checkName(link.machine, link.name);
      if (this.#stores.get(link.machine)?.connection.signedIn) link.offer = await sendCode("device/peek", link);
      // The earlier sign-in may have turned out to be revoked meanwhile.
      if (link.offer && this.#stores.get(link.machine)?.connection.signedIn) {
        this.#set({ replacements: [...this.replacements.filter(({ machine }) => machine !== link.machine), link] });
      } else await this.#claim(link);
      return "";
    } catch (error) {
      return link?.machine ? `${nameOfAddress(link.machine)}: ${error.message}` : error.message;
    }
  }

  async #claim({ machine, code, name }) {
    const { token } = await sendCode("device/claim", { machine, code });
    if (!this.#stores.has(machine)) this.rename(machine, "");
    this.#end(this.#stores.get(machine).connection.replaceToken(token));
    if (name) this.rename(machine, name);
  }

  #end(signIn) {
    if (signIn) this.signOuts.add(signIn);
  }

  #checkName(machine, name) {
    if (name.length > 40) throw new Error("Give it a name of at most 40 characters.");
    if (this.all.some(({ connection }) => connection.machine !== machine && connection.name === name)) {
      throw new Error(`Another machine is called ${name}. Choose a different name.`);
    }
  }

  #save(saved) {
    save("machines", saved.length ? saved : null);
    this.#use(saved);
  }

  #use(saved) {
    this.#saved = saved;
    const names = new Map([["", ""], ...saved.map(({ address, name }) => [address, name])]);
    for (const [machine, { connection }] of this.#stores) {
      if (names.has(machine)) continue;
      connection.useStoredToken();
      this.#stores.delete(machine);
    }
    for (const [machine, name] of names) {
      const { connection } = this.#stores.get(machine) ?? this.#add(machine);
      connection.name = name || nameOfAddress(connection.address);
      connection.label = names.size > 1 ? connection.name : "";
    }
    this.changed();
  }

  #add(machine) {
    const store = new Store(new Connection(machine));
    this.#stores.set(machine, store);
    this.#route(store);
    store.connection.listen((method) => method === "connected" && this.problem === UNREACHABLE && this.dismissProblem());
    store.watch(() => this.#storeChanged(store));
    return store;
  }

  /** An id means something only to its own machine. */
  #route(store) {
    const { route } = this;
    store.show(store.connection.machine === route.machine ? route : { ...route, id: "" });
  }

  #storeChanged(store) {
    const { connection } = store;
    const over = connection.machine && Object.keys(MAX).find((name) => store[name].size > MAX[name]);
    if (over) connection.reject(`It has over ${MAX[over]} ${over}, too many to show beside the others. Open its own page.`);
    if (connection.machine === this.route.machine) return this.changed();
    // A busy machine in the background must not keep the page redrawing.
    this.#redraw ??= setTimeout(() => ((this.#redraw = null), this.changed()), REDRAW_MS);
  }

  #set(fields) {
    Object.assign(this, fields);
    this.changed();
  }
}
