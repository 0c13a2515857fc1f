// Folds events into what a transcript shows. Any stretch of a log will do, not only one from its start.

/**
 * `rows` are in reading order. Each is an event, except that all of one call's make a row of the type `call`.
 * A message takes its place when the model gets it, and until then is in `waiting`.
 */
export function fold(events) {
  const rows = [];
  const calls = new Map();
  const waiting = new Map();
  let running = null;

  function callOf({ type, call_id, tool, seq }) {
    if (type === "tool_call" || !calls.has(call_id)) {
      calls.set(call_id, { type: "call", seq, call_id, tool, arguments: {} });
      rows.push(calls.get(call_id));
    }
    return calls.get(call_id);
  }

  for (const event of events) {
    switch (event.type) {
      case "user_message":
        waiting.set(event.message_id, event);
        break;
      case "message_delivered":
      case "message_withdrawn": {
        const message = waiting.get(event.message_id);
        if (message) rows.push(event.type === "message_withdrawn" ? { ...message, withdrawn: true } : message);
        waiting.delete(event.message_id);
        break;
      }
      case "tool_call":
        callOf(event).arguments = event.arguments;
        break;
      case "tool_started":
        Object.assign(callOf(event), { started: true, child_id: event.child_id });
        break;
      case "tool_result":
        Object.assign(callOf(event), { tool: event.tool, result: event });
        break;
      case "approval_requested":
        callOf(event).asked = true;
        break;
      case "approval_resolved":
        Object.assign(callOf(event), { asked: false, answer: event });
        break;
      case "check_started":
      case "check_result":
      case "turn_ended":
        // A check that was cut off gets no result.
        if (running) rows.splice(rows.indexOf(running), 1);
        running = event.type === "check_started" ? event : null;
        rows.push(event);
        break;
      default:
        rows.push(event);
    }
  }
  return { rows, waiting: [...waiting.values()] };
}
