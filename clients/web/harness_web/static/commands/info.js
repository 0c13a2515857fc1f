// Slash commands that report on the session. Each returns the text to show.
import { wholeEvent } from "../blobs.js";
import { formatCost, formatUsage, midnight } from "../figures.js";
import { capitalised, titleOf } from "../labels.js";
import { standingRewinds } from "../rewinding.js";

const table = (rows) => rows.filter(([, value]) => value).map(([name, value]) => `${name}: ${value}`).join("\n");

export async function status({ store, info }) {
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

export async function usage({ store, info }) {
  const over = async (length) =>
    spent((await store.connection.call("usage/get", { days: Array.from({ length }, (_, ago) => midnight(ago)) })).total);
  return table([["This session", spent(info)], ["Today", await over(1)], ["30 days", await over(30)]]);
}

export async function skills({ store, info, menuOf }) {
  const found = await store.connection.call("session/skills", { session_id: info.session_id });
  const menu = menuOf(await store.connection.call("session/commands", { session_id: info.session_id }));
  const call = ({ name }) => (menu.some((each) => each.name === `skill:${name}`) ? `/skill:${name}` : `/${name}`);
  const lines = found.skills.map((each) => `${each.for_user ? call(each) : `${each.name} (only for the model)`}  ${each.description}`);
  if (!lines.length) lines.push("There are no skills. Write one as .agents/skills/NAME/SKILL.md.");
  return [...lines, ...found.left_out.map(({ path, reason }) => `Left out: ${path}: ${reason}.`)].join("\n");
}

export async function copy({ store, feed, rest }) {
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

export const cost = ({ info }) => spent(info);

export async function context({ call }) {
  const { parts, total, window, compacts_at, window_note } = await call("session/context");
  const rows = [...Object.entries(parts), ["Total", total], ["Compacts at", compacts_at], ["Window", window]];
  return table([...rows.map(([name, count]) => [capitalised(name.replaceAll("_", " ")), count && `${count.toLocaleString()} tokens`]), ["Note", window_note]]);
}

export const help = () => `Enter sends, and Shift+Enter makes a new line.
/ lists the commands and skills, and @ attaches a file of the project.
↑ recalls earlier messages, and Esc stops the turn.
Paste, drop or pick images and text files to attach them.`;
