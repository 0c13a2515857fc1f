// The wording of a transcript's notices. Python's `harness/notices.py` is its twin.
import { advised } from "./advice.js";
import { plural, actorName } from "./labels.js";

export const UNDO_IN_ADDED_FOLDER = "Undo covers the file tools' edits there, but not what commands change.";
const VERDICTS = {
  verified: ["✓", "good", "the checks passed"],
  failed: ["✗", "bad", "the checks did not pass"],
  unchecked: ["○", "info", "no check covers these changes"],
};
// How many files a notice names for each thing done to them. Its `detail` has the rest.
const MAX_LISTED = 10;
const REWOUND = { both: "the files and the conversation", files: "the files", conversation: "the conversation" };
const DECISIONS = { allow: "allowed", deny: "denied", expired: "not answered in time" };
const HOOK_DECISIONS = { ask: "asks", deny: "denied the call", block: "objects", stop: "stopped the turn" };
// What "block" means at the events where it is more than an objection.
const HOOK_BLOCKS = { UserPromptSubmit: "kept the message from the model", PreCompact: "blocked the compaction" };

const notice = (topic, text, tone = "info", detail = "") => ({ type: "notice", topic, text, tone, detail });
const author = (by) => (by ? ` by ${actorName(by)}` : "");

function shorten(text, width) {
  const line = [...text.trim().replace(/\s+/g, " ")];
  return line.length > width ? `${line.slice(0, width - 1).join("")}…` : line.join("");
}

export const hookLabel = ({ event, command }) => `${event} hook (${shorten(command, 50)})`;
export const checkOutcome = ({ passed, failed_before }) =>
  passed ? "passed" : failed_before ? "failed, as it did before this turn" : "failed";

export function formatDecision({ decision, by, scope, reason, answer, edited }) {
  if (decision === "stale") return "not run: its target changed after the preview";
  const verb = answer ? "answered" : (DECISIONS[decision] ?? decision);
  const decided = verb + (edited?.length ? " with changes" : "") + author(by) + (scope && scope !== "once" ? `, for the ${scope}` : "");
  return answer || reason ? `${decided}: ${answer || reason}` : decided;
}

/** Says what an undo, redo or rewind did, and to which turn. Events of the first release name no turn. */
function restoreHeading({ type, turn, title, restore = "both", rewind, partial, restored, left, git = [] }) {
  const which = turn ? ` turn ${turn}${title ? `, “${shorten(title, 60)}”` : ""}` : "";
  if (type === "rewound") return `Rewound ${REWOUND[restore] ?? restore} to before${which}`;
  if (type === "redone" && rewind) return `Redone: everything from${which}`;
  if (Object.keys(left).length && !restored.length && !git.length) return `Nothing was ${type}${which && " in"}${which}`;
  if (type === "redone") return `Redone:${which}`;
  return partial ? `Undone: part of${which}` : `Undone:${which}`;
}

/** Lists what an undo, redo or rewind did to files, git and jobs, by verb. */
function restoreActions({ restored, left, removed = [], merged = [], git = [], stopped_jobs = [] }) {
  const verbs = new Map([...merged.map((path) => [path, "merged"]), ...removed.map((path) => [path, "removed"])]);
  const actions = { restored: [], removed: [], merged: [] };
  for (const path of restored) actions[verbs.get(path) ?? "restored"].push(path);
  return { ...actions, git, stopped: stopped_jobs, left: Object.entries(left).map(([path, reason]) => `${path}: ${reason}`) };
}

function restoreNotice(event) {
  const rewound = event.type === "rewound";
  const shown = [restoreHeading(event)];
  if (rewound && event.restore !== "files") shown.push("the model no longer has that turn, or those after it");
  const actions = restoreActions(event);
  const lists = Object.entries(actions).map(([verb, subjects]) => {
    const lines = subjects.map((subject) => `${verb === "git" ? "git:" : verb} ${subject}`);
    shown.push(...lines.slice(0, MAX_LISTED));
    if (lines.length > MAX_LISTED) shown.push(`${verb} ${(lines.length - MAX_LISTED).toLocaleString()} more`);
    return lines;
  });
  const detail = lists.some((lines) => lines.length > MAX_LISTED) ? lists.flat().join("\n") : "";
  return notice(rewound ? "rewind" : "undo", shown.join("\n- "), actions.left.length ? "warn" : "info", detail);
}

const toneOfRuns = (runs) =>
  runs.some(({ outcome }) => outcome === "failed") ? "warn" : runs.every(({ outcome }) => outcome === "passed") ? "good" : "info";

// By event type, a function that gives a notice or a list of them. Falsy ones are dropped.
const NOTICES = {
  session_created: ({ folder, worktree, profile }) => [
    folder && worktree
      ? notice("worktree", `Started in a worktree of ${folder}, at ${worktree}.`)
      : notice("started", `Started in ${folder || "no folder"}.`),
    profile === "tiny" &&
      notice("profile", "profile: tiny. This model is very small, so it gets simpler tools. Review what it writes."),
  ],
  session_forked: ({ by }) => notice("forked", `Forked from another session${author(by)}.`),
  session_configured: ({ added_folders = [], removed_folders = [], ...event }) => [
    ...["model", "mode", "effort", "title", "folder"].map(
      (name) => event[name] && notice("configured", `${name}: ${event[name]}${event.by ? `, set${author(event.by)}` : ""}`),
    ),
    ...added_folders.map((each) => notice("folders", `Added the folder ${each}${author(event.by)}. ${UNDO_IN_ADDED_FOLDER}`)),
    ...removed_folders.map((each) => notice("folders", `Removed the added folder ${each}${author(event.by)}.`)),
  ],
  instructions({ files, warnings, text }) {
    const read = files.filter(({ status }) => status === "read" || status === "cut");
    const size = read.reduce((sum, { bytes }) => sum + bytes, 0).toLocaleString();
    const line = `instructions: ${read.map(({ path }) => path).join(", ")} (${size} B)`;
    return [read.length && notice("instructions", line, "info", text), ...warnings.map((message) => NOTICES.warning({ message }))];
  },
  notes_loaded: ({ names, total }) =>
    notice("memory", `memory: ${names.length < total ? `${names.length} of ` : ""}${plural(total, "note")}`),
  skills_listed({ names, total }) {
    const [listed, all] = [shorten(names.join(", "), 60), `${total} available`];
    return notice("skills", `skills: ${listed || all}${listed && total > 1 ? ` (${all})` : ""}`);
  },
  files_attached: ({ attachments }) => notice("attached", `attached: ${attachments.map(({ path }) => path).join(", ")}`),
  hook_result(event) {
    const { decision, reason, context, message } = event;
    const verb = (decision === "block" && !event.background && HOOK_BLOCKS[event.event]) || (HOOK_DECISIONS[decision] ?? decision);
    // When a hook asks, the approval that follows gives its reason.
    const decided = decision !== "pass" && verb + (reason && decision !== "ask" ? `: ${reason}` : "");
    return [decided, context && `added context: ${context}`, message && `says: ${message}`].filter(Boolean).map((report) =>
      notice("hook", `${hookLabel(event)} ${shorten(report, 400)}`, decided ? "warn" : "info", report.length > 400 ? report : ""),
    );
  },
  nudge: ({ message }) => notice("nudge", message, "warn"),
  files_changed: ({ paths }) => notice("files_changed", `Changed since the model read them: ${paths.join(", ")}`),
  git_result: ({ message, output = "", status }) => notice("git", `${message}\n${output}`.trim(), status === "ok" ? "good" : "bad"),
  worktree_changed: (event) => notice("worktree_changed", advised({ ...event, kind: event.action }), event.conflicts ? "warn" : "info"),
  undone: restoreNotice,
  rewound: restoreNotice,
  redone: restoreNotice,
  compacted: ({ tokens_before: before, tokens_after: after, summary }) =>
    notice("compacted", `compacted: ${before.toLocaleString()} tokens to ${after.toLocaleString()}`, "info", summary ?? ""),
  warning: (event) => event.kind !== "repeated" && notice(event.kind ?? "warning", `warning: ${advised(event)}`, "warn"),
  turn_paused: ({ stop_reason, message, cli_advice }) =>
    !stop_reason.startsWith("awaiting_") &&
    notice(stop_reason === "repair_limit" ? stop_reason : "paused", `Paused: ${advised({ message: message || stop_reason, cli_advice, kind: stop_reason })}`, "warn"),
  turn_ended({ stop_reason, error, verdict, verdict_reason, ran = [], suggested_check }) {
    const [mark, tone, usual] = VERDICTS[verdict] ?? ["○", "info", "see the trace"];
    const cancelled = stop_reason === "cancelled" && notice("cancelled", "Cancelled.", "warn");
    const judged = ran.length
      ? notice("verdict", `○ ${verdict_reason}`, toneOfRuns(ran))
      : verdict && notice("verdict", `${mark} ${verdict}: ${verdict_reason || usual}`, tone);
    const offer = suggested_check && notice("suggested_check", `Harness can run \`${suggested_check}\` after every change, as this project's check.`);
    return [error ? notice("error", `error: ${advised(error)}`, "bad") : cancelled, judged, offer];
  },
};

export const noticesFor = (event) => [NOTICES[event.type]?.(event)].flat().filter(Boolean);
