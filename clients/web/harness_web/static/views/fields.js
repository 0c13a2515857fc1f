// Keeps what is typed in a form until it is sent or given up, so that Back and a reload lose nothing.
import { load, nameOn, save } from "../storage.js";
import { useState } from "../vendor/htm-preact.mjs";

// A form can lose its subject, as when someone else answers the question, so only the latest are kept.
const FORMS_KEPT = 50;

const stored = (connection) => load(nameOn(connection, "forms")) ?? [];

/** Gives the edited fields of the form `name`, or undefined if nothing is typed in it. */
export const typedIn = (connection, name) => stored(connection).find((form) => form.name === name)?.edits;

function keep(connection, name, edits) {
  const others = stored(connection).filter((form) => form.name !== name);
  save(nameOn(connection, "forms"), (edits ? [...others, { name, edits }] : others).slice(-FORMS_KEPT));
}

/**
 * A form's `values`: what the user has edited, over `initial`. `field(key)` gives an input's properties, and `clear`
 * forgets the edits. The `name` must say what the form is about, and stay the same while the view lives.
 */
export function useForm(connection, name, initial = {}) {
  const [edits, setEdits] = useState(() => typedIn(connection, name) ?? {});
  const values = { ...initial, ...edits };
  function set(changes) {
    keep(connection, name, { ...Object.assign(edits, changes) });
    setEdits({ ...edits });
  }
  function clear() {
    keep(connection, name, null);
    setEdits({});
  }
  const field = (key) => ({ value: values[key] ?? "", onInput: ({ target }) => set({ [key]: target.value }) });
  return { values, edits, field, set, clear };
}
