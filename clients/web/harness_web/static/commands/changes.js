// Slash commands that show and take back a session's changes. In an editor, they use its own views where it has them.
import { workingFolder } from "../labels.js";
import { nameOn, newKey, save } from "../storage.js";
import { pathOf } from "./sessions.js";

export function diff({ store, info: { session_id }, rest }) {
  if (!["", "last", "all"].includes(rest)) throw new Error("/diff takes `last`, `all`, or nothing.");
  const { editor } = store.connection;
  if (!editor || rest === "all") store.go("changes", session_id);
  else if (rest) editor.run("showChanges", session_id);
  else editor.showChanges(session_id);
}

export async function undo({ store, info, rest, restore }) {
  const { editor } = store.connection;
  if (editor && !rest) return editor.run("undo", info.session_id);
  const path = pathOf(rest);
  await restore("session/undo", path ? { path: path.startsWith("/") ? path : `${workingFolder(info)}/${path}` } : {});
}

export async function redo({ store, info, restore }) {
  const { editor } = store.connection;
  await (editor ? editor.run("redo", info.session_id) : restore("session/redo"));
}

export function rewind({ store, info }) {
  const { editor } = store.connection;
  if (editor) editor.run("rewind", info.session_id);
  else store.go("rewind", info.session_id);
}

export function worktree({ store, info }) {
  if (!info.worktree) throw new Error("This session has no worktree. /diff shows its changes.");
  store.go("worktree", info.session_id);
}

/** Sends a command to the daemon if the user has a skill of its name. Returns whether it did. */
async function sentAsSkill(name, { call, rest }) {
  if (!(await call("session/commands")).commands.some((each) => each.name === name)) return false;
  await call("session/send", { text: `/${name} ${rest}`.trim(), expand: true, key: newKey() });
  return true;
}

export async function commit(context) {
  const { store, info, rest } = context;
  if (await sentAsSkill("commit", context)) return;
  if (rest) save(nameOn(store.connection, `commit:${info.session_id}`), rest);
  store.go(info.worktree ? "branch" : "commit", info.session_id);
}

export async function push(context) {
  if (await sentAsSkill("push", context)) return;
  if (context.rest) throw new Error("/push takes nothing after it here. Its screen offers the remotes.");
  context.store.go("push", context.info.session_id);
}

export async function check({ feed, call, rest }) {
  // The model wrote the suggested command, so it is kept only while its offer is the last thing on the screen.
  const last = feed.events.findLast(({ type }) => ["turn_started", "turn_ended", "rewound"].includes(type));
  const command = rest || last?.suggested_check;
  if (!command) throw new Error("The last turn suggested no check. Name the command: /check make test");
  const added = await call("check/add", { command });
  return `${added.command} is now the check “${added.name}”, in ${added.path}.`;
}
