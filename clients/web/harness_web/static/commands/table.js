// The slash commands that the page runs itself. Any other goes to the daemon.
import * as changes from "./changes.js";
import * as info from "./info.js";
import * as sessions from "./sessions.js";

const open = (screen) => ({ store, info }) => store.go(screen, info.session_id);
const list = ({ store }) => store.go("sessions", "");
const request = (method) => async ({ call }) => void (await call(method));

/**
 * The commands, in the menu's order. `run` may return text to show. A command takes an argument only with a `hint`,
 * `choices` or `anyArgument`. One that `switches` opens another session, and one that is `alone` is the daemon's
 * when it has an argument. One that `yields` gives way to a skill of its name.
 */
const COMMANDS = {
  help: { run: info.help, description: "Show the keys" },
  new: { run: sessions.startSimilar, description: "Start a new session, with the same model and mode", switches: true },
  clear: { run: sessions.startSimilar, description: "The same as /new", switches: true },
  resume: { run: list, description: "Switch to another session", anyArgument: true },
  model: { run: sessions.configure("model"), description: "Change this session's model", choices: sessions.models },
  mode: { run: sessions.configure("mode"), description: "Change what runs without asking", choices: sessions.modes },
  effort: { run: sessions.configure("effort"), description: "Change how hard the model thinks", choices: sessions.efforts },
  plan: { run: sessions.plan, description: "Plan a task first, or show the plan", hint: "the task", alone: true },
  diff: { run: changes.diff, description: "Show the session's changes", hint: "last, or all" },
  undo: { run: changes.undo, description: "Undo the last turn's file changes", hint: "one file" },
  redo: { run: changes.redo, description: "Take back the last undo or rewind" },
  rewind: { run: changes.rewind, description: "Return to before an earlier message", anyArgument: true },
  check: { run: changes.check, description: "Keep the model's test command as the project's check", hint: "or yours" },
  go: { run: request("session/resume"), description: "Resume a paused turn" },
  compact: { run: request("session/compact"), description: "Summarise the conversation to free up context" },
  context: { run: info.context, description: "Show what fills the context window" },
  status: { run: info.status, description: "Show the session's folder, model, mode and context" },
  cost: { run: info.cost, description: "Show this session's tokens and cost" },
  usage: { run: info.usage, description: "Show tokens and cost: here, today and for 30 days" },
  trace: { run: open("timeline"), description: "Show each step's time and cost", anyArgument: true },
  jobs: { run: open("jobs"), description: "Show the background jobs", anyArgument: true },
  agents: { run: sessions.agents, description: "Open the latest subagent, or go back to its parent" },
  worktree: { run: changes.worktree, description: "Show the worktree's changes, to accept or discard", anyArgument: true },
  commit: { run: changes.commit, description: "Commit the session's changes", hint: "the message", yields: true },
  push: { run: changes.push, description: "Push the branch, after showing what goes where", anyArgument: true, yields: true },
  fork: { run: sessions.fork, description: "Continue in a copy of this session", switches: true },
  rename: { run: sessions.rename, description: "Give the session a title", hint: "the title" },
  move: { run: sessions.move, description: "Update the session's folder after it has moved", hint: "its path" },
  "add-dir": { run: sessions.addFolder, description: "Let this session use a folder outside the project", hint: "its path" },
  "remove-dir": { run: sessions.removeFolder, description: "Take an added folder back", hint: "its path" },
  copy: { run: info.copy, description: "Copy the last reply", hint: "2 for the one before" },
  skills: { run: (context) => info.skills({ ...context, menuOf }), description: "List the skills and command files" },
  memory: { run: open("memory"), description: "Show the project's notes", anyArgument: true },
  mcp: { run: open("mcp"), description: "Show the MCP servers", anyArgument: true },
  config: { run: open("settings"), description: "Show the session's settings" },
  exit: { run: list, description: "Leave this session; a running turn continues" },
};

/** Where to do what the chat's other commands do. They are in no menu, and a skill of the same name comes first. */
const ELSEWHERE = {
  export: "Use it in the terminal: `harness attach` opens this session there.",
  older: "Use Show earlier, at the top of the transcript.",
  permissions: "Run `harness permissions` in a terminal.",
  instructions: "Run `harness instructions` in a terminal.",
  settings: "/config has this session's settings. For the rest, run `harness config` in a terminal.",
  quit: "Use /exit, or close this page. A running turn continues.",
};

/** Lists the page's commands and then the session's, which arrive later. A skill that one of the page's hides gets its prefix. */
export function menuOf({ commands = [], built_in = [] }) {
  const hidden = ({ name }) => Object.hasOwn(COMMANDS, name) && !COMMANDS[name].yields;
  const own = Object.entries(COMMANDS).filter(([name, { yields }]) => !yields || !commands.some((each) => each.name === name));
  return [
    ...own.map(([name, { description, hint }]) => ({ name, description, hint })),
    ...commands.filter((each) => !hidden(each)),
    ...commands.filter((each) => hidden(each) && !built_in.includes(each.name)).map((each) => ({ ...each, name: `skill:${each.name}` })),
  ];
}

/** The function that lists the values of a command's argument, if it has one. */
export const choicesOf = (name) => (Object.hasOwn(COMMANDS, name) && COMMANDS[name].choices) || null;

const parse = (text) => /^\/([\w-]+)(?:\s+(.*))?$/s.exec(text.trim()) ?? [];

/** Returns the text's command, if it is one of the page's own, as `run(context)` and whether it `switches`. */
export function findCommand(text) {
  const [, name, rest = ""] = parse(text);
  if (!Object.hasOwn(COMMANDS, name) || (rest && COMMANDS[name].alone)) return null;
  const { run, hint, choices, anyArgument, switches } = COMMANDS[name];
  return {
    switches,
    run(context) {
      if (rest && !hint && !choices && !anyArgument) throw new Error(`/${name} takes nothing after it.`);
      const call = (method, params) => context.store.connection.call(method, { session_id: context.info.session_id, ...params });
      return run({ ...context, rest, call });
    },
  };
}

/** Says where to use a command of the chat that the daemon has refused as unknown, or gives nothing. */
export function whereToUse(text) {
  const [, name] = parse(text);
  return Object.hasOwn(ELSEWHERE, name) ? `/${name} is not available here. ${ELSEWHERE[name]}` : "";
}
