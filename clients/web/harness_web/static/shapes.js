// Checks what a daemon sends for the lists that all machines share, where one bad entry would break the others'.

export const MALFORMED = "The daemon sent data that this page cannot read. Check that both run the same version of Harness.";

const text = (value) => typeof value === "string";
const number = (value) => typeof value === "number";
const time = (value) => text(value) && !Number.isNaN(Date.parse(value));
const optional = (check) => (value) => value === null || value === undefined || check(value);
const list = (check) => (value) => Array.isArray(value) && value.every(check);
const object = (fields) => (value) =>
  typeof value === "object" && value !== null && Object.entries(fields).every(([name, check]) => check(value[name]));

const maybeText = optional(text);
const session = object({
  session_id: text, updated: time, model: text, status: maybeText, stop_reason: maybeText, title: maybeText,
  folder: maybeText, worktree: maybeText, parent_id: maybeText, cost: optional(number),
});
const approval = object({
  approval_id: text, session_id: text, time, expires: optional(time), tool: text, reason: text, title: maybeText,
  preview: object({ kind: text, text, path: maybeText, cwd: maybeText }), choices: optional(list(text)),
  scopes: list(object({ scope: text, rule: maybeText })),
});
const approvals = object({ approvals: list(approval) });
const resolution = object({ approval_id: text, time, decision: text, reason: maybeText, answer: maybeText });
const settled = object({ request: approval, resolution: optional(resolution) });
const EVENTS = new Map([["approval_requested", approval], ["approval_resolved", resolution]]);
const event = (value) => object({ type: text })(value) && (EVENTS.get(value.type)?.(value) ?? true);
const match = object({ seq: number, time, source: text, excerpt: list(text) });
const found = object({ session, status: text, matches: list(match), match_count: number });

/** By the name of a method, for its result, or of a notification. */
const SHAPES = new Map(Object.entries({
  initialize: object({ name: text, role: text, version: text, device_id: text, capabilities: object({ methods: list(text) }) }),
  "device/peek": object({ name: text, role: text }),
  "device/claim": object({ token: (token) => text(token) && token.length <= 1000 }),
  "session/list": object({ sessions: list(session) }),
  "session/search": object({ results: list(found), folders: list(text) }),
  "session/get": session,
  "session/changed": (value) => (value?.deleted ? text(value.session_id) : session(value)),
  "approval/list": approvals,
  "approval/subscribe": approvals,
  "approval/get": settled,
  "approval/answered": object({ approvals: list(settled) }),
  "approval/changed": event,
  "whole event": event,
}));

/** Returns the value, or throws if it is not of the named shape. */
export function checked(name, value) {
  if (SHAPES.get(name)?.(value) === false) throw new Error(MALFORMED);
  return value;
}
