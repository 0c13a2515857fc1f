// What outlives the page. Daemons behind one proxy share an origin, so names carry the path.
const PREFIX = `harness:${new URL(".", location.href).pathname}:`;

let elsewhere = null;
const storage = () => elsewhere ?? localStorage;

/** For a host that has a store of its own, with the same three methods. */
export function keepIn(store) {
  elsewhere = store;
}

export function load(name) {
  try {
    return JSON.parse(storage().getItem(PREFIX + name));
  } catch {
    return null;
  }
}

/** Null removes the value. */
export function save(name, value) {
  try {
    if (value === null) storage().removeItem(PREFIX + name);
    else storage().setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // Storage is full or blocked. The page still holds the value for as long as it is open.
  }
}

export function forgetAll() {
  for (const name of Object.keys(localStorage)) if (name.startsWith(PREFIX)) localStorage.removeItem(name);
}
