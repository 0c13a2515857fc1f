/** State that views draw again when it says that it has changed. */
export class Observable {
  #watchers = new Set();

  /** Returns the function that stops watching. */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  changed() {
    for (const watcher of this.#watchers) watcher();
  }
}
