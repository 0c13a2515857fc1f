// Slash commands that start a session, or change how this one works.
import { MODES } from "../labels.js";

const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/** Takes what has been typed since the command along to another session. */
function carryDraft(store, from, to) {
  const draft = store.draftOf(to);
  draft.put(store.draftOf(from).take());
  draft.wantsFocus = true;
}

export async function startSimilar({ store, info }) {
  const { connection } = store;
  const from = info.session_id;
  // A subagent's model and mode are its role's.
  while (info.parent_id) info = await connection.call("session/get", { session_id: info.parent_id });
  const { session_id, folder, model, mode, effort, added_folders: add_folders } = info;
  const { events } = await connection.call("session/events", { session_id, after: 0, limit: 1 });
  const settings = { folder, model, mode, effort, bare: events[0].bare, worktree: Boolean(info.worktree), add_folders };
  const { session_id: to } = await connection.call("session/create", settings);
  carryDraft(store, from, to);
  store.go("session", to);
}

export function openFork(store, session_id) {
  store.draftOf(session_id).show({ output: "This is a copy, working on the same files. The original is still among your sessions." });
  store.go("session", session_id);
}

export async function fork({ store, info, call }) {
  const { session_id } = await call("session/fork");
  carryDraft(store, info.session_id, session_id);
  openFork(store, session_id);
}

/** Makes a command that sets one of the session's settings to its argument. Without one, it offers the choices. */
export const configure = (name) => async ({ call, rest, offer }) => {
  if (!rest) return offer(name);
  const { stop_reason } = await call("session/configure", { [name]: rest });
  if (name === "model" && stop_reason === "model_unavailable") await call("session/resume");
};

export const modes = () => Object.entries(MODES).map(([value, description]) => ({ value, description }));
export const efforts = () => EFFORTS.map((value) => ({ value }));

export async function models({ store, info }) {
  // A name can be typed when the provider lists none.
  const listed = await store.connection.call("model/list", { provider: info.model.split("/")[0] }).catch(() => ({ models: [] }));
  return [...new Set([info, ...store.recentSessions, ...listed.models].map(({ model }) => model))].map((value) => ({ value }));
}

export async function rename({ call, rest }) {
  if (!rest) throw new Error("Give the title: /rename Fix the login page");
  await call("session/configure", { title: rest });
}

/** Reads an argument as one path, which may be quoted, escaped or written as a mention. */
export const pathOf = (rest) => /^@?(["'])(.+)\1$/.exec(rest)?.[2] ?? rest.replace(/^@/, "").replace(/\\(.)/g, "$1");

export async function move({ call, rest }) {
  if (!rest) throw new Error("Give the folder's new place, as an absolute path: /move /home/me/shop");
  const { stop_reason } = await call("session/configure", { folder: pathOf(rest) });
  return stop_reason === "interrupted" ? "/go carries on with the turn." : "";
}

export async function addFolder({ info: { added_folders = [] }, call, rest }) {
  if (rest) {
    const after = await call("session/configure", { add_folders: [pathOf(rest)] });
    return after.added_folders.length === added_folders.length ? "That folder is already added." : "";
  }
  if (!added_folders.length) return "No folder is added. /add-dir PATH lets this session use one outside the project.";
  return ["Added folders, which /remove-dir takes back:", ...added_folders].join("\n");
}

export async function removeFolder(context) {
  if (!context.rest) return addFolder(context);
  await context.call("session/configure", { remove_folders: [pathOf(context.rest)] });
}

/** `/plan` alone. With a task, the daemon expands it. */
export async function plan({ call }) {
  const { steps, markdown } = await call("session/plan");
  if (steps.length) return markdown;
  await call("session/configure", { mode: "plan" });
  return "There is no plan yet. This is plan mode: say what to plan.";
}

export function agents({ store, info, feed }) {
  const children = feed.events.filter(({ type, child_id }) => type === "tool_started" && child_id);
  if (!info.parent_id && !children.length) throw new Error("There is no subagent on this page. Ask the agent to delegate something.");
  store.go("session", info.parent_id ?? children.at(-1).child_id);
}
