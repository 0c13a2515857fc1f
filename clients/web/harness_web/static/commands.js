// The slash commands that the page runs itself. Any other goes to the daemon.
import { wholeEvent } from "./blobs.js";
import { formatCost, formatUsage, midnight } from "./figures.js";
import { titleOf } from "./labels.js";
import { standingRewinds } from "./rewinding.js";

const table = (rows) => rows.filter(([, value]) => value).map(([name, value]) => `${name}: ${value}`).join("\n");
const open = (screen) => ({ store, info }) => store.go(screen, info.session_id);
const list = ({ store }) => store.go("sessions", "");

async function startSimilar({ store, info }) {
  const { connection } = store;
  // A subagent's model and mode are its role's.
  while (info.parent_id) info = await connection.call("session/get", { session_id: info.parent_id });
  const { session_id, folder, model, mode, effort, added_folders: add_folders } = info;
  const { events } = await connection.call("session/events", { session_id, after: 0, limit: 1 });
  const settings = { folder, model, mode, effort, bare: events[0].bare, worktree: Boolean(info.worktree), add_folders };
  store.go("session", (await connection.call("session/create", settings)).session_id);
}

async function status({ store, info }) {
  const { total, window } = await store.connection.call("session/context", { session_id: info.session_id });
  return table([
    ["Session", `${titleOf(info)} · harness attach ${info.session_id.slice(0, 8)}`],
    ["Folder", info.folder],
    ["Worktree", info.worktree],
    ["Added", info.added_folders?.join(", ")],
    ["Model", info.model + (info.effort ? `, ${info.effort} effort` : "")],
    ["Mode", info.mode],
    ["Context", `${total.toLocaleString()} tokens${window ? ` of ${window.toLocaleString()}` : ""}`],
    ["Usage", spent(info)],
  ]);
}

const spent = ({ cost, usage }) => `${formatCost(cost)} · ${formatUsage(usage)}`;

async function usage({ store, info }) {
  const over = async (length) =>
    spent((await store.connection.call("usage/get", { days: Array.from({ length }, (_, ago) => midnight(ago)) })).total);
  return table([["This session", spent(info)], ["Today", await over(1)], ["30 days", await over(30)]]);
}

async function skills({ store, info }) {
  const found = await store.connection.call("session/skills", { session_id: info.session_id });
  const menu = menuOf(await store.connection.call("session/commands", { session_id: info.session_id }));
  const call = ({ name }) => (menu.some((each) => each.name === `skill:${name}`) ? `/skill:${name}` : `/${name}`);
  const lines = found.skills.map((each) => `${each.for_user ? call(each) : `${each.name} (only for the model)`}  ${each.description}`);
  if (!lines.length) lines.push("There are no skills. Write one as .agents/skills/NAME/SKILL.md.");
  return [...lines, ...found.left_out.map(({ path, reason }) => `Left out: ${path}: ${reason}.`)].join("\n");
}

async function copy({ store, feed, rest }) {
  if (!/^([1-9]\d*)?$/.test(rest)) throw new Error("/copy takes a number, such as 2 for the reply before the last, or nothing.");
  const rewinds = standingRewinds(feed.events);
  const stands = ({ seq }) => !rewinds.some((rewind) => rewind.since <= seq && seq < rewind.seq);
  const replies = feed.events.filter((event) => event.type === "assistant_message" && event.text.trim() && stands(event));
  const reply = replies.at(-(rest || 1));
  if (!reply) throw new Error("There is no such reply on this page.");
  if (!navigator.clipboard) throw new Error("The browser lets a page copy only over HTTPS or on localhost. Select the text instead.");
  await navigator.clipboard.writeText((reply.whole_blob_id ? await wholeEvent(store.connection, reply) : reply).text);
  return "Copied.";
}

/** A command's `run` may return text to show. It takes an argument only with a `hint` or `anyArgument`. */
const COMMANDS = {
  new: { run: startSimilar, description: "Start a new session, with the same model and mode" },
  clear: { run: startSimilar, description: "The same as /new" },
  resume: { run: list, description: "Switch to another session" },
  status: { run: status, description: "Show the session's folder, model, mode and context" },
  usage: { run: usage, description: "Show tokens and cost: here, today and for 30 days" },
  copy: { run: copy, description: "Copy the last reply", hint: "2 for the one before" },
  skills: { run: skills, description: "List the skills and command files" },
  config: { run: open("settings"), description: "Change the session's model and mode" },
  mcp: { run: open("mcp"), description: "Show the MCP servers", anyArgument: true },
  jobs: { run: open("jobs"), description: "Show the background jobs", anyArgument: true },
  rewind: { run: open("rewind"), description: "Return to before an earlier message", anyArgument: true },
  exit: { run: list, description: "Leave this session; a running turn continues" },
};

/** Joins the session's commands and the page's own. A skill that one of those hides gets its prefix. */
export function menuOf({ commands = [] }) {
  const hidden = ({ name }) => Object.hasOwn(COMMANDS, name);
  return [
    ...commands.filter((each) => !hidden(each)),
    ...Object.entries(COMMANDS).map(([name, { description, hint }]) => ({ name, description, hint })),
    ...commands.filter(hidden).map((each) => ({ ...each, name: `skill:${each.name}` })),
  ];
}

/** Returns a function that runs the text's command, if it is one of the page's own. */
export function findCommand(text) {
  const [, name, rest = ""] = /^\/(\w+)(?:\s+(.*))?$/s.exec(text.trim()) ?? [];
  if (!Object.hasOwn(COMMANDS, name)) return null;
  const { run, hint, anyArgument } = COMMANDS[name];
  return (context) => {
    if (rest && !hint && !anyArgument) throw new Error(`/${name} takes nothing after it.`);
    return run({ ...context, rest });
  };
}
