/** A base class for state that views watch, so that they redraw when it changes. */
export class Observable {
  #watchers = new Set();

  /** Registers a callback for changes. Returns a function that removes it. */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  changed() {
    for (const watcher of this.#watchers) watcher();
  }
}

/** Changes whenever a connection comes back, which makes "cannot be reached" out of date wherever it shows. */
export const reconnections = new Observable();
