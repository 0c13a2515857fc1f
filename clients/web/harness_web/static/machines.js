// The daemons that this browser is paired with. Each has a connection and a store of its own, which share nothing.
import { Connection } from "./connection.js";
import { Observable } from "./observable.js";
import { load } from "./storage.js";
import { Store } from "./store.js";

export class Machines extends Observable {
  route = { screen: "inbox", id: "", machine: "" };
  /** By machine: its address, or "" for the page's own daemon. */
  #stores = new Map();

  constructor() {
    super();
    this.own = this.#add("");
    for (const { address } of load("machines") ?? []) this.#add(address);
  }

  start() {
    for (const { connection } of this.#stores.values()) connection.start();
  }

  /** The stores of the machines that are signed in. */
  get stores() {
    return [...this.#stores.values()].filter(({ connection }) => connection.status !== "signed-out");
  }

  /** The store of the machine that the route names, if it is signed in. */
  get current() {
    return this.stores.find(({ connection }) => connection.machine === this.route.machine);
  }

  show(route) {
    this.route = route;
    // An id means something only to its own machine.
    for (const [machine, store] of this.#stores) store.show(machine === route.machine ? route : { ...route, id: "" });
  }

  #add(machine) {
    const store = new Store(new Connection(machine));
    this.#stores.set(machine, store);
    store.watch(() => {
      const { stores } = this;
      for (const { connection } of stores) connection.label = stores.length > 1 ? connection.name : "";
      this.changed();
    });
    return store;
  }
}
