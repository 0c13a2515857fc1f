// Labels for the protocol's values. A value that is not known here is shown as it is.

export const MODES = {
  "read-only": "Reads, and changes nothing",
  plan: "Changes nothing until you accept a plan",
  ask: "Asks before changing anything",
  "sandbox-edit": "Edits and runs commands in the sandbox",
  "full-access": "Does anything, with no sandbox",
};

const PAUSES = {
  awaiting_human: "Needs approval",
  awaiting_child: "Waiting for subagents",
  step_limit: "Paused at the step limit",
  token_limit: "Paused at the token limit",
  cost_limit: "Paused at the cost limit",
  time_limit: "Paused at the time limit",
  repair_limit: "Paused: checks keep failing",
  looping: "Paused: it repeats itself",
  interrupted: "Interrupted",
  model_unavailable: "Paused: the model is unavailable",
  no_credentials: "Paused: no API key",
};

export const pauseLabel = (reason) => PAUSES[reason] ?? `Paused: ${reason}`;
export const titleOf = (info) => info?.title || "Untitled session";
export const actorName = (by) => (by ? `${by.name} (${by.client})` : "Harness");
export const plural = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const basename = (path) => path.split("/").findLast(Boolean) ?? path;
/** The folder in which a session's files are changed. */
export const workingFolder = (info) => info.worktree ?? info.folder;
export const relativePath = (path, folder) => (folder && path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path);

/** Gives a label for how the model's own commands ended, in a turn that no check covered, and its tone. */
export function runsState(ran) {
  if (ran.some(({ outcome }) => outcome === "failed")) return ["The model's run failed", "warn"];
  return ran.every(({ outcome }) => outcome === "passed") ? ["The model's run passed", "good"] : ["The model's run has no exit status", "plain"];
}

/** Gives a label for a session's state, and the tone to show it in. */
export function sessionState({ status, stop_reason, compacting, verdict, host_approvals, ran = undefined }) {
  if (host_approvals?.length) return [pauseLabel("awaiting_human"), "warn"];
  if (compacting) return ["Compacting", "busy"];
  if (status === "running") return ["Running", "busy"];
  if (status === "paused") return [pauseLabel(stop_reason), "warn"];
  if (stop_reason === "error") return ["Failed", "bad"];
  if (verdict === "failed") return ["Checks failed", "bad"];
  if (stop_reason === "done" && verdict && ran?.length) return runsState(ran);
  if (stop_reason === "done" && verdict === "verified") return ["Verified", "good"];
  if (stop_reason === "done") return ["Done", "good"];
  return [stop_reason === "cancelled" ? "Cancelled" : "Idle", "plain"];
}

/** Gives a label for a background job's state, and the tone to show it in. */
export function jobState({ state, exit_code }) {
  if (state !== "ended" || exit_code === null) return [capitalised(state), state === "running" ? "busy" : "plain"];
  if (exit_code < 0) return [`Killed by signal ${-exit_code}`, "bad"];
  return [`Exited with ${exit_code}`, exit_code ? "bad" : "good"];
}

/** Gives an approval request's heading. */
export function approvalTitle(approval) {
  const { title, tool, preview, choices } = approval;
  if (title || choices) return title ?? "Answer a question";
  if (preview.kind === "diff" && preview.path) return `Change ${basename(preview.path)}`;
  return preview.kind === "command" ? "Run a command" : `Use ${tool}`;
}

/** Gives a time of day, with its date unless that is today, and its year unless that is this one. */
export function dateAndTime(time) {
  const [then, now] = [new Date(time), new Date()];
  const date = then.toDateString() !== now.toDateString() && { month: "short", day: "numeric" };
  const year = then.getFullYear() !== now.getFullYear() && { year: "numeric" };
  return then.toLocaleString([], { ...year, ...date, hour: "2-digit", minute: "2-digit" });
}

const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };

export function relativeTime(time) {
  const ahead = Date.parse(time) - Date.now();
  const unit = Object.keys(UNITS).find((each) => Math.abs(ahead) >= UNITS[each]);
  if (unit) return RELATIVE.format(Math.round(ahead / UNITS[unit]), unit);
  return ahead > 5000 ? "within a minute" : "just now";
}
