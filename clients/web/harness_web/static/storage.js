// Keeps the tokens and drafts in localStorage, and drafts' attachments in IndexedDB.
// Daemons behind one proxy share an origin, so keys carry the path.
const PREFIX = `harness:${new URL(".", location.href).pathname}:`;

let hostStorage = null;
const storage = () => hostStorage ?? localStorage;

/** Replaces localStorage with a host's own store, which has `getItem`, `setItem` and `removeItem`. */
export function setStorage(store) {
  hostStorage = store;
}

/** Gives a value's name on the connection's machine, so that no daemon's ids stand for another's. */
export const nameOn = ({ machine = "" }, name) => (machine ? `machine:${encodeURIComponent(machine)}:${name}` : name);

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

/** Like `load`, for what only this tab keeps, across a reload. */
export function loadForTab(name) {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

export function saveForTab(name, value) {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // As in `save`.
  }
}

// Makes an idempotency key. `randomUUID` is missing where the page is not served securely.
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const blobs = new Map();
let database;

/** Makes one request of the blobs' store. It gives nothing if the store is full or blocked. */
async function inDatabase(request) {
  const settled = (made) => new Promise((resolve, reject) => Object.assign(made, { onsuccess: () => resolve(made.result), onerror: reject }));
  const onupgradeneeded = ({ target }) => target.result.createObjectStore("blobs");
  try {
    database ??= settled(Object.assign(indexedDB.open(PREFIX), { onupgradeneeded }));
    return await settled(request((await database).transaction("blobs", "readwrite").objectStore("blobs")));
  } catch {
    return undefined;
  }
}

export const loadBlob = async (id) => blobs.get(id) ?? inDatabase((store) => store.get(id));

/** Stores a blob, or removes it if it is null. */
export function saveBlob(id, blob) {
  blobs.set(id, blob);
  inDatabase((store) => (blob ? store.put(blob, id) : store.delete(id)));
}

/** Removes all that is stored for the connection's machine, with its drafts' attachments. */
export function clearStorage(connection) {
  const names = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length));
  const shared = (name) => name.startsWith("machine:") || ["machines", "sign-outs"].includes(name);
  for (const name of names.filter((name) => (connection.machine ? name.startsWith(nameOn(connection, "")) : !shared(name)))) {
    for (const message of [load(name)].flat()) for (const { id } of message?.attachments ?? []) saveBlob(id, null);
    save(name, null);
  }
  saveForTab("search", null);
  if (!load("machines") && !load("token")) {
    blobs.clear();
    inDatabase((store) => store.clear());
  }
}
