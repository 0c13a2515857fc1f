// The transcript model: turns a session's events into the rows that the views draw.
// Python's `harness/transcript.py` is its twin, and the cases in tests/clients/transcripts hold the two together.
import { checkOutcome, formatDecision, hookLabel, noticesFor } from "./notices.js";

const MAIN_ARGUMENTS = ["command", "pattern", "path", "url", "action", "query", "id", "name", "text", "task"];

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** A call's `display`, or a guess from its arguments if it has none, as `display_of` makes in Python. */
export function displayOf({ display, arguments: given }) {
  const main = MAIN_ARGUMENTS.find((name) => name in given);
  const [kind, output] = main === "command" ? ["execute", "tail"] : ["other", "collapsed"];
  return display ?? { kind, verb: "", subject: main ? asText(given[main]) : "", output };
}

/** Gives `rows` in reading order, and the `queued` messages. The events may start anywhere in the log. */
export function buildTranscript(events) {
  const rows = [];
  const queued = new Map();
  // The unfinished calls, checks and hooks.
  const open = new Map();
  // The titles of the open requests for a host, by approval.
  const hostTitles = new Map();
  let plan = [];

  for (const event of events) {
    const { type, call_id, message_id, status, output, duration_ms } = event;
    const add = (row, key = event.seq) => (rows.push({ key, ...row }), rows.at(-1));
    const start = (row) => open.set(row.id, add(row, `${event.seq} ${row.id}`)).get(row.id);
    const finish = (row, fields) => open.delete(Object.assign(row, fields).id);
    const call = () => open.get(call_id) ?? start(callRow("call", call_id, event.tool, { arguments: {}, ...event }));

    if (["check_started", "turn_ended", "turn_paused"].includes(type) || event.kind === "restarted") {
      // A check or hook gets no result after a cancel or a restart.
      for (const row of open.values()) {
        if (row.type === "check") finish(row, { status: "cancelled", outcome: "was cut off" });
        if (row.type === "hook") finish(row, { finished: true });
      }
    }
    switch (type) {
      case "user_message":
        queued.set(message_id, event);
        break;
      case "message_delivered":
      case "message_withdrawn":
        if (!queued.has(message_id)) break;
        add({ type: "message", event: queued.get(message_id), withdrawn: type === "message_withdrawn" });
        queued.delete(message_id);
        break;
      case "assistant_message":
      case "user_command":
      case "reviewed":
        add(event);
        break;
      case "tool_call":
        call();
        break;
      case "tool_started":
        Object.assign(call(), { status: "running", child_id: event.child_id });
        break;
      case "tool_result":
        finish(call(), { status, output, duration_ms, diff: event.diff, summary: event.summary, images: event.images });
        break;
      case "approval_requested":
      case "approval_resolved": {
        const decision = event.decision ? formatDecision(event) : "";
        if (event.running) hostTitles.set(event.approval_id, event.title ?? event.tool);
        if (hostTitles.has(event.approval_id)) {
          const text = decision && `${hostTitles.get(event.approval_id)}: ${decision}`;
          add({ type: "approval", event, text, for_host: Boolean(decision) });
          break;
        }
        Object.assign(open.get(call_id) ?? {}, { status: decision ? "waiting" : "asking", decision });
        add({ type: "approval", event, text: decision });
        break;
      }
      case "child_approval": {
        const relayed = event.event;
        const task = open.has(call_id) ? ` (${open.get(call_id).label})` : "";
        const text = relayed.decision ? formatDecision(relayed) : `The subagent ${relayed.session_id.slice(0, 8)} asks${task}`;
        add({ type: "approval", event: relayed, text, from_subagent: true });
        break;
      }
      case "check_started":
      case "check_result": {
        const { check_id, name, command, passed } = event;
        const display = { kind: "execute", verb: `Check ${name}:`, subject: command, output: "collapsed" };
        const check = open.get(check_id) ?? start(callRow("check", check_id, name, { display, arguments: { command } }));
        if (type === "check_started") check.status = "running";
        else finish(check, { status: passed ? "ok" : "error", outcome: checkOutcome(event), output, duration_ms });
        break;
      }
      case "hook_started":
        if (!event.background) start({ type: "hook", id: event.hook_id, label: hookLabel(event) });
        break;
      case "hook_result":
        finish(open.get(event.hook_id) ?? {}, { finished: true });
        break;
      case "plan_updated":
        add({ type: "plan", steps: event.steps, previous: plan });
        plan = event.steps;
    }
    noticesFor(event).forEach((notice, index) => add(notice, `${event.seq} ${index}`));
  }
  return { rows, queued: [...queued.values()] };
}

function callRow(type, id, name, call) {
  const display = displayOf(call);
  const { command } = call.arguments;
  // The display's subject is clipped, and a command must be available whole.
  const subject = display.kind === "execute" && typeof command === "string" ? command : display.subject;
  const label = `${display.verb || name} ${subject}`.trimEnd();
  return { type, id, name, display, arguments: call.arguments, label, status: "waiting" };
}
