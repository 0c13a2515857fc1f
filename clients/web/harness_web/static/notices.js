// The wording of a transcript's notices. Python's `harness/notices.py` is its twin.
import { plural, actorName } from "./labels.js";

const VERDICTS = {
  verified: ["✓", "good", "the checks passed"],
  failed: ["✗", "bad", "the checks did not pass"],
  unchecked: ["○", "info", "no check covers these changes"],
};
const DECISIONS = { allow: "allowed", deny: "denied", expired: "not answered in time" };
const HOOK_DECISIONS = { ask: "asks", deny: "denied the call", block: "objects", stop: "stopped the turn" };

const notice = (topic, text, tone = "info", detail = "") => ({ type: "notice", topic, text, tone, detail });
const author = (by) => (by ? ` by ${actorName(by)}` : "");

function shorten(text, width) {
  const line = [...text.trim().replace(/\s+/g, " ")];
  return line.length > width ? `${line.slice(0, width - 1).join("")}…` : line.join("");
}

export const hookLabel = ({ event, command }) => `${event} hook (${shorten(command, 50)})`;
export const checkOutcome = ({ passed, failed_before }) =>
  passed ? "passed" : failed_before ? "failed, as it did before this turn" : "failed";

export function formatDecision({ decision, by, scope, reason, answer }) {
  if (decision === "stale") return "not run: its target changed after the preview";
  const verb = answer ? "answered" : (DECISIONS[decision] ?? decision);
  const decided = verb + author(by) + (scope && scope !== "once" ? `, for the ${scope}` : "");
  return answer || reason ? `${decided}: ${answer || reason}` : decided;
}

/** Lists what an undo or redo did to each file, below `heading`. */
export function formatUndo(heading, { restored, left, removed = [] }) {
  const files = restored.map((path) => `${removed.includes(path) ? "removed" : "restored"} ${path}`);
  return [heading, ...files, ...Object.entries(left).map(([path, reason]) => `left ${path}: ${reason}`)].join("\n- ");
}

const undoNotice = (heading) => (event) =>
  notice("undo", formatUndo(heading, event), Object.keys(event.left).length ? "warn" : "info");

// By event type, a function that gives a notice or a list of them. Falsy ones are dropped.
const NOTICES = {
  session_created: ({ folder, worktree }) =>
    folder && worktree
      ? notice("worktree", `Started in a worktree of ${folder}, at ${worktree}.`)
      : notice("started", `Started in ${folder || "no folder"}.`),
  session_forked: ({ by }) => notice("forked", `Forked from another session${author(by)}.`),
  session_configured: (event) =>
    ["model", "mode", "effort", "title", "folder"].map(
      (name) => event[name] && notice("configured", `${name}: ${event[name]}${event.by ? `, set${author(event.by)}` : ""}`),
    ),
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
  hook_result(event) {
    const { decision, reason, context, message } = event;
    // When a hook asks, the approval that follows gives its reason.
    const decided = decision !== "pass" && (HOOK_DECISIONS[decision] ?? decision) + (reason && decision !== "ask" ? `: ${reason}` : "");
    return [decided, context && `added context: ${context}`, message && `says: ${message}`].filter(Boolean).map((report) =>
      notice("hook", `${hookLabel(event)} ${shorten(report, 400)}`, decided ? "warn" : "info", report.length > 400 ? report : ""),
    );
  },
  nudge: ({ message }) => notice("nudge", message, "warn"),
  files_changed: ({ paths }) => notice("files_changed", `Changed since the model read them: ${paths.join(", ")}`),
  worktree_changed: ({ message, conflicts }) => notice("worktree_changed", message, conflicts ? "warn" : "info"),
  undone: undoNotice("Undone:"),
  redone: undoNotice("Redone:"),
  compacted: ({ tokens_before: before, tokens_after: after, summary }) =>
    notice("compacted", `compacted: ${before.toLocaleString()} tokens to ${after.toLocaleString()}`, "info", summary ?? ""),
  warning: ({ kind, message }) => notice(kind ?? "warning", `warning: ${message}`, "warn"),
  turn_paused: ({ stop_reason, message }) =>
    !stop_reason.startsWith("awaiting_") &&
    notice(stop_reason === "repair_limit" ? stop_reason : "paused", `Paused: ${message || stop_reason}`, "warn"),
  turn_ended({ stop_reason, error, verdict, verdict_reason }) {
    const [mark, tone, usual] = VERDICTS[verdict] ?? ["○", "info", "see the trace"];
    const cancelled = stop_reason === "cancelled" && notice("cancelled", "Cancelled.", "warn");
    const judged = verdict && notice("verdict", `${mark} ${verdict}: ${verdict_reason || usual}`, tone);
    return [error ? notice("error", `error: ${error.message}`, "bad") : cancelled, judged];
  },
};

export const noticesFor = (event) => [NOTICES[event.type]?.(event)].flat().filter(Boolean);
