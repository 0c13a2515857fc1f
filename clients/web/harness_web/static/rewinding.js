// What the web app and the VS Code extension both know about undo and rewind. It has no views.
import { wholeEvent } from "./blobs.js";
import { basename, plural } from "./labels.js";

const NAMES_SHOWN = 3;

/** What a rewind can restore: a label and a description for each scope. */
export const SCOPES = {
  both: ["Files and conversation", "Takes back this turn and every later one"],
  conversation: ["Conversation only", "The model forgets those turns, and the files stay as they are"],
  files: ["Files only", "The files go back, and the model remembers those turns"],
};

export const UNCERTAIN = "Someone else may have made these changes, since Harness could not see who wrote them.";

/** Says in one line what a turn of `session/turns` changed. */
export function describeChanges({ files, paths, undone }) {
  if (!files) return "No files changed";
  const names = paths.slice(0, NAMES_SHOWN).map(basename);
  return `${plural(files, "file")}${undone ? ", undone" : ""}: ${[...names, ...(files > names.length ? ["…"] : [])].join(", ")}`;
}

/** Rewrites the report of an undo, redo or rewind to name its files relative to `folder`. */
export const withRelativePaths = (report, folder) => (folder ? report.replaceAll(` ${folder}/`, " ") : report);

/** Fetches the whole event of an undo, redo or rewind, which says more than the method's result does. */
export async function fetchEvent(connection, session_id, seq) {
  const [event] = (await connection.call("session/events", { session_id, after: seq - 1, limit: 1 })).events;
  return event.whole_blob_id ? wholeEvent(connection, event) : event;
}

/** Finds the rewinds of the conversation that have not been taken back, latest first. */
export function standingRewinds(events) {
  const takenBack = new Set(events.map((event) => event.type === "redone" && event.rewind));
  return events.filter(({ type, restore, seq }) => type === "rewound" && restore !== "files" && !takenBack.has(seq)).reverse();
}

/** Finds the undo or rewind that `session/redo` would take back, if it is among the events. */
export function lastRestoration(events) {
  const stack = [];
  for (const event of events) {
    if (event.type === "undone" || event.type === "rewound") stack.push(event);
    else if (event.type === "redone") stack.pop();
  }
  return stack.at(-1);
}
