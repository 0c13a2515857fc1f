// The way out of an error or a notice, where this app has a button or a screen for it.

export const UNREACHABLE = "The daemon cannot be reached. Try again soon.";

// By the `kind` of an error or a warning, the `action` on a worktree, or a pause's `stop_reason`.
const ADVICE = {
  awaiting_approval: "Answer it in the Inbox.",
  bad_model: "The model field suggests some.",
  discarded: "Restore, in the Worktree tab, brings it back.",
  conflicted: "Update, in the Worktree tab, marks the conflicts.",
  folder_missing: "Or give its new place in Settings.",
  interrupted: "Or give its new place in Settings, and resume.",
  model_unavailable: "The model is in Settings.",
  no_worktree: "New session can start one that has.",
  uncertain: "Undo again to see those changes, and choose.",
  unmerged: "Open the subagent, and accept or discard them in its Worktree tab.",
  unaccepted: "First accept or discard them, in its Worktree tab.",
};

/**
 * Gives a daemon's message with this app's advice in place of its `cli_advice`, the part that is for a terminal.
 * @param {{message: string, cli_advice?: string, kind?: string}} _
 */
export function advised({ message, cli_advice, kind }) {
  return cli_advice ? message.replace(cli_advice, ADVICE[kind] ?? "").trim() : message;
}
