// Keeps the token and drafts in localStorage. Daemons behind one proxy share an origin, so keys carry the path.
const PREFIX = `harness:${new URL(".", location.href).pathname}:`;

let hostStorage = null;
const storage = () => hostStorage ?? localStorage;

/** Replaces localStorage with a host's own store, which has `getItem`, `setItem` and `removeItem`. */
export function setStorage(store) {
  hostStorage = store;
}

export function load(name) {
  try {
    return JSON.parse(storage().getItem(PREFIX + name));
  } catch {
    return null;
  }
}

/** Stores a value as JSON, or removes it if it is null. */
export function save(name, value) {
  try {
    if (value === null) storage().removeItem(PREFIX + name);
    else storage().setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // Storage is full or blocked. The page still holds the value for as long as it is open.
  }
}

export function clearStorage() {
  for (const name of Object.keys(localStorage)) if (name.startsWith(PREFIX)) localStorage.removeItem(name);
}
