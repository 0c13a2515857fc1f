"""The method table. Dispatch, role checks and the OpenRPC document all come from it."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args

from harness_protocol import changes as c
from harness_protocol import jobs as j
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol import shipping as s
from harness_protocol.editors import AttachEditor, EditorAnswer
from harness_protocol.events import GitResult
from harness_protocol.importing import ImportPlan
from harness_protocol.mcp import McpList, McpLogin
from harness_protocol.search import FoundSessions, SearchSessions
from harness_protocol.traces import Trace, UsageReport
from harness_protocol.values import Device, Grant, Note, Role, SessionInfo

P = TypeVar("P", bound=p.Params)
R = TypeVar("R")

METHODS: dict[str, "Method[Any, Any]"] = {}


@dataclass(frozen=True)
class Method(Generic[P, R]):
    name: str
    # The lowest role that may call the method, or None if it needs no token.
    role: Role | None
    params: type[P]
    result: type[R]
    summary: str
    # A connection's calls run in order, except those that wait on something outside the daemon.
    concurrent: bool = False

    def __post_init__(self) -> None:
        METHODS[self.name] = self

    def allows(self, role: Role) -> bool:
        ranks = get_args(Role)
        return self.role is None or ranks.index(role) >= ranks.index(self.role)


# fmt: off
INITIALIZE = Method("initialize", None, p.Initialize, r.Initialized,
    "Present a token. It is the first call on a connection.")
DISCOVER = Method("rpc.discover", "viewer", p.Params, dict,
    "Get the OpenRPC document.")

SESSION_CREATE = Method("session/create", "owner", p.CreateSession, r.NewSession,
    "Start a session. A repeated `key` returns the first one.")
SESSION_LIST = Method("session/list", "viewer", p.ListSessions, r.SessionPage,
    "List sessions. From then on the connection gets `session/changed` for all of them.")
SESSION_SEARCH = Method("session/search", "viewer", SearchSessions, FoundSessions,
    "Find sessions by their text, folder and status. Those that need a person come first.", concurrent=True)
SESSION_GET = Method("session/get", "viewer", p.InSession, SessionInfo,
    "Get a session's status, usage and cost.")
SESSION_SEND = Method("session/send", "owner", p.Send, r.Sent,
    "Send a message. A repeated `key` returns the first result and stores nothing.")
SESSION_WITHDRAW = Method("session/withdraw", "owner", p.Withdraw, r.Done,
    "Withdraw a queued message. It is a `conflict` once the model has it.")
SESSION_SUBSCRIBE = Method("session/subscribe", "viewer", p.Subscribe, r.Subscribed,
    "Get the events after a seq, then text in flight, then live events, with no gap or repeat.")
SESSION_UNSUBSCRIBE = Method("session/unsubscribe", "viewer", p.InSession, r.Done,
    "Stop getting a session's events.")
SESSION_EVENTS = Method("session/events", "viewer", p.PageEvents, r.EventPage,
    "Get a page of events, ascending. Without `after`, it is the latest page.")
SESSION_CANCEL = Method("session/cancel", "approver", p.Cancel, r.Done,
    "End the turn: give its open calls a result, end its processes, withdraw waiting messages.")
SESSION_RESUME = Method("session/resume", "owner", p.InSession, r.Done,
    "Resume a paused turn, with its limits reset.")
SESSION_CONFIGURE = Method("session/configure", "owner", p.Configure, SessionInfo,
    "Change the model, mode, effort, title or environment. It applies from the next step.")
SESSION_FORK = Method("session/fork", "owner", p.Fork, r.NewSession,
    "Copy a session up to and including `seq`. The copy is idle, and runs none of the open calls.")
SESSION_DELETE = Method("session/delete", "owner", p.InSession, r.Done,
    "Cancel a session and remove all that is stored of it. Changes in its worktree make it a conflict.")
SESSION_COMPACT = Method("session/compact", "owner", p.InSession, r.Done,
    "Start a compaction. It ends in `compacted` or a `warning`.")
SESSION_CONTEXT = Method("session/context", "viewer", p.InSession, r.ContextUse,
    "Get the tokens of the next request, by part, against the model's window.", concurrent=True)
SESSION_OVERVIEW = Method("session/overview", "viewer", p.InSession, r.Overview,
    "Get the project's git branch, and which messages and approval wait.")
SESSION_PLAN = Method("session/plan", "viewer", p.InSession, r.PlanView,
    "Get the session's plan, as steps and as Markdown.")
SESSION_TRACE = Method("session/trace", "viewer", p.PageTrace, Trace,
    "Get a page of the session's trace: turns, steps and calls, with time and cost.", concurrent=True)
USAGE_GET = Method("usage/get", "viewer", p.UsageDays, UsageReport,
    "Get tokens and cost by day, project and model.", concurrent=True)
SESSION_FILES = Method("session/files", "owner", p.FindFiles, r.FoundFiles,
    "Find up to 30 of the folder's files by a fuzzy name.", concurrent=True)
SESSION_COMMANDS = Method("session/commands", "owner", p.InSession, r.CommandList,
    "List the slash commands that `session/send` can expand.", concurrent=True)
SESSION_SHELL = Method("session/shell", "owner", p.RunCommand, r.Done,
    "Run the user's own command, unconfined, and notify the model. Disconnecting ends it.", concurrent=True)
SESSION_DIFF = Method("session/diff", "viewer", p.DiffOf, r.Diff,
    "Get what a turn or the whole session changed.", concurrent=True)
SESSION_UNCOMMITTED = Method("session/uncommitted", "owner", p.InSession, r.GitDiff,
    "Get all uncommitted work, whoever did it: staged, unstaged and untracked.", concurrent=True)
SESSION_VERSIONS = Method("session/versions", "owner", p.VersionsOf, r.Versions,
    "Get a file before and after a change, made or waiting, for a side-by-side view.", concurrent=True)
SESSION_PROJECT = Method("session/project", "owner", p.PageProject, r.ProjectPage,
    "Get a page of the project's text files, without and with the session's changes.", concurrent=True)
SESSION_REDACT = Method("session/redact", "owner", p.Redact, r.Redacted,
    "Hide in a text the secrets that would be hidden in the session's tool output.", concurrent=True)
SESSION_UNDO = Method("session/undo", "owner", p.Undo, r.Restoration,
    "Take back a turn's file changes, or one file or hunk of them. A `conflict` while a turn runs.")
SESSION_TURNS = Method("session/turns", "owner", p.InSession, r.RewindPoints,
    "List the turns of the conversation as it now stands, with the files that each changed.")
SESSION_REWIND = Method("session/rewind", "owner", p.Rewind, r.Restoration,
    "Return the files, the conversation or both to just before a turn. A `conflict` while a turn runs.")
SESSION_REDO = Method("session/redo", "owner", p.InSession, r.Restoration,
    "Take back the last undo or rewind.")
BLOB_READ = Method("blob/read", "viewer", p.ReadBlob, r.BlobPart,
    "Get part of an image, or of an event that was too large for a frame.")

CHANGES_LIST = Method("changes/list", "viewer", c.ListChanges, c.ChangeList,
    "List the files that a turn, the session or its worktree changed, with counts.", concurrent=True)
CHANGES_FILE = Method("changes/file", "viewer", c.DiffOfFile, c.DiffPart,
    "Get part of a listed file's diff. A `conflict` if the file has changed since.", concurrent=True)
CHANGES_CHECKS = Method("changes/checks", "viewer", p.InSession, c.LastChecks,
    "Get the checks' last verdict and output, and the files that changed after they ran.", concurrent=True)

WORKTREE_DIFF = Method("worktree/diff", "viewer", p.InSession, r.WorktreeDiff,
    "Get the changes in a session's worktree that have not been accepted.", concurrent=True)
WORKTREE_ACCEPT = Method("worktree/accept", "owner", p.AcceptWorktree, r.WorktreeOutcome,
    "Merge a worktree's changes into the project: all of them, or on a conflict none.", concurrent=True)
WORKTREE_UPDATE = Method("worktree/update", "owner", p.InSession, r.WorktreeOutcome,
    "Merge the project's changes into a worktree, and mark the conflicts there.", concurrent=True)
WORKTREE_REVERT = Method("worktree/revert", "owner", c.RevertInWorktree, r.WorktreeOutcome,
    "Take a file or a hunk out of a worktree's changes, whoever made it.", concurrent=True)
WORKTREE_REDO = Method("worktree/redo", "owner", c.RedoInWorktree, r.WorktreeOutcome,
    "Put back what a `worktree/revert` took out, keeping later edits to other lines.", concurrent=True)
WORKTREE_DISCARD = Method("worktree/discard", "owner", p.DiscardWorktree, r.WorktreeOutcome,
    "Remove a worktree, with whatever was not accepted. It can be restored for 7 days.", concurrent=True)
WORKTREE_RESTORE = Method("worktree/restore", "owner", p.InSession, r.WorktreeOutcome,
    "Bring back the last discarded worktree. One that is in its place is discarded.", concurrent=True)

GIT_PREVIEW_COMMIT = Method("git/preview_commit", "owner", s.ChooseFiles, s.CommitPreview,
    "List the files that could be committed, with the diff of those chosen.", concurrent=True)
GIT_PROPOSE_MESSAGE = Method("git/propose_message", "owner", s.ChooseFiles, s.ProposedMessage,
    "Ask the session's model for a commit message, outside the conversation.", concurrent=True)
GIT_COMMIT = Method("git/commit", "owner", s.Commit, GitResult,
    "Commit what was previewed, with git's hooks. A repeated `key` gets the first result.", concurrent=True)
GIT_PREVIEW_PUSH = Method("git/preview_push", "owner", s.ChooseBranch, s.PushPreview,
    "Say which commits a push would send, and where.", concurrent=True)
GIT_PUSH = Method("git/push", "owner", s.Push, GitResult,
    "Push what was previewed, never by force. A repeated `key` gets the first result.", concurrent=True)
GIT_STOP = Method("git/stop", "owner", p.InSession, r.Done,
    "Stop the session's running commit or push, and wait for it to end.", concurrent=True)

JOB_LIST = Method("job/list", "viewer", j.ListJobs, j.JobList,
    "List the background jobs of a session and its subagents, or of all sessions.")
JOB_OUTPUT = Method("job/output", "viewer", j.ReadJob, j.JobOutput,
    "Get a job's latest output. The model still gets it too.")
JOB_STOP = Method("job/stop", "approver", j.InJob, j.Job,
    "Stop a job, and wait for its processes to end.", concurrent=True)
JOB_PREVIEW = Method("job/preview", "owner", j.OpenPreview, j.PreviewLink,
    "Get a link that opens a job's port in a browser. It opens a loopback listener if it needs one.")

TOOL_SERVE = Method("tool/serve", "owner", p.ServeTools, r.Serving,
    "Take the calls to a session's `client_tools` on this connection, as `tool/call`.")
TOOL_ANSWER = Method("tool/answer", "owner", p.ToolAnswer, r.Done,
    "Give the result of a `tool/call`.")

EDITOR_ATTACH = Method("editor/attach", "owner", AttachEditor, r.Done,
    "Take part in the reads and writes of files that are open in an editor, through `editor/request`.")
EDITOR_ANSWER = Method("editor/answer", "owner", EditorAnswer, r.Done,
    "End an `editor/request`. It does not wait behind the connection's other calls.", concurrent=True)
APPROVAL_LIST = Method("approval/list", "viewer", p.ListApprovals, r.ApprovalPage,
    "List pending approvals.")
APPROVAL_SUBSCRIBE = Method("approval/subscribe", "viewer", p.ListApprovals, r.ApprovalPage,
    "List pending approvals, and get `approval/changed` from then on.")
APPROVAL_GET = Method("approval/get", "viewer", p.GetApproval, r.Approval,
    "Get one approval by its whole id, with its answer if it has one.")
APPROVAL_ANSWERED = Method("approval/answered", "viewer", p.ListAnswered, r.AnsweredApprovals,
    "List the approvals that were settled last, in all sessions.")
APPROVAL_RESOLVE = Method("approval/resolve", "approver", p.Resolve, r.Resolved,
    "Answer an approval, by its id or a unique prefix. The first answer wins; later ones get `conflict`.")

PERMISSIONS_GET = Method("permissions/get", "owner", p.Where, r.Permissions,
    "Get the mode and the rules that apply.")
PERMISSIONS_EXPLAIN = Method("permissions/explain", "owner", p.ExplainCall, r.Ruling,
    "Say whether a call would be allowed, asked about or denied, and why. Nothing is run.")
GRANT_LIST = Method("grant/list", "owner", p.Params, r.GrantList,
    "List the rules that approvals have added.")
GRANT_REVOKE = Method("grant/revoke", "owner", p.Revoke, Grant,
    "Revoke a grant, by its id or a unique prefix. It applies from the next call.")
TRUST_GET = Method("trust/get", "owner", p.InFolder, r.Trust,
    "Say what a project's settings ask for, and whether they are trusted.")
TRUST_SET = Method("trust/set", "owner", p.SetTrust, r.Done,
    "Trust a project's settings as they were shown, or remove the trust.")
CHECK_ADD = Method("check/add", "owner", p.AddCheck, r.CheckAdded,
    "Add a check to the settings of a session's project. It is a `conflict` if they are not trusted.")

IMPORT_PREVIEW = Method("import/preview", "owner", p.PreviewImport, ImportPlan,
    "Say what an import of the user's Claude Code and Codex set-up would bring, and what it cannot.")
IMPORT_OFFER = Method("import/offer", "owner", p.PreviewImport, ImportPlan,
    "Preview an import at a first start. Every later call gets an empty plan.")
IMPORT_APPLY = Method("import/apply", "owner", p.ApplyImport, ImportPlan,
    "Import what was shown, whole or not at all. It is a `conflict` if that has changed.")

MCP_LIST = Method("mcp/list", "owner", p.ListMcp, McpList,
    "Start the MCP servers that apply, and get their health and tools. Waits longer for a named one.",
    concurrent=True)
MCP_SWITCH = Method("mcp/switch", "owner", p.SwitchMcp, r.Done,
    "Turn a server or one of its tools on or off, in the user's settings.")
MCP_LOGIN = Method("mcp/login", "owner", p.LoginMcp, McpLogin,
    "Begin an OAuth sign-in, and get the page to open.", concurrent=True)
MCP_AUTHORIZE = Method("mcp/authorize", "owner", p.AuthorizeMcp, r.Done,
    "Finish a sign-in, within ten minutes. No method returns its tokens.", concurrent=True)
MCP_LOGOUT = Method("mcp/logout", "owner", p.NamedMcp, r.Done,
    "Forget a server's sign-in.", concurrent=True)

INSTRUCTIONS_EXPLAIN = Method("instructions/explain", "owner", p.Explain, r.Explanation,
    "Say what a session in a folder would read, and why each other file is left out.", concurrent=True)
INSTRUCTIONS_RELOAD = Method("instructions/reload", "owner", p.InSession, r.Explanation,
    "Read a session's instruction files again, and notify the model.")
SESSION_SKILLS = Method("session/skills", "owner", p.InSession, r.SkillList,
    "List a session's skills, which include those of the packages that it has worked in.", concurrent=True)
SKILL_LIST = Method("skill/list", "owner", p.ListSkills, r.SkillList,
    "List a folder's skills and command files, and say why others are left out.", concurrent=True)

MEMORY_LIST = Method("memory/list", "owner", p.InFolder, r.NoteList,
    "List the notes of a folder's project, the latest first.")
MEMORY_GET = Method("memory/get", "owner", p.NamedNote, Note,
    "Get a note.")
MEMORY_SET = Method("memory/set", "owner", p.SetNote, Note,
    "Save a note, with its secrets redacted. It is a `conflict` if the note is not at `version`.")
MEMORY_DELETE = Method("memory/delete", "owner", p.DeleteNote, r.Done,
    "Delete a note.")
MEMORY_SEARCH = Method("memory/search", "owner", p.SearchMemory, r.HitList,
    "Find the project's notes and messages that best match some words.", concurrent=True)

SETTINGS_GET = Method("settings/get", "owner", p.Params, r.SettingsView,
    "Read the user's settings.")
SETTINGS_SET = Method("settings/set", "owner", p.SetSettings, r.SettingsView,
    "Change settings, keeping the file's comments. A bad value changes nothing.")
CREDENTIAL_SET = Method("credential/set", "owner", p.SetCredential, r.Done,
    "Save or forget a provider's key. No method returns one.")
PROVIDER_LIST = Method("provider/list", "owner", p.WithEnvironment, r.ProviderList,
    "List the providers, and where each one's key would come from.")
MODEL_LIST = Method("model/list", "owner", p.ListModels, r.ModelList,
    "Ask a provider for its models; by default, the provider of the default model.", concurrent=True)

DEVICE_PAIR = Method("device/pair", "owner", p.Pair, r.Pairing,
    "Get a code that works once, for five minutes. It opens a loopback listener if there is none.")
DEVICE_CLAIM = Method("device/claim", None, p.Claim, r.Claimed,
    "Trade a code for a token. It may come before `initialize`.")
DEVICE_PEEK = Method("device/peek", None, p.Claim, r.Offer,
    "Get the name and role that a pairing code gives, without using it up.")
ORIGIN_LIST = Method("origin/list", "owner", p.Params, r.OriginList,
    "List the other origins whose pages may connect.")
ORIGIN_WITHDRAW = Method("origin/withdraw", "owner", p.WithdrawOrigin, r.DeviceList,
    "Stop admitting an origin. Returns the devices that were paired from it, which are revoked.")
DEVICE_LIST = Method("device/list", "owner", p.Params, r.DeviceList,
    "List the paired devices.")
DEVICE_LEAVE = Method("device/leave", "viewer", p.Params, Device,
    "Revoke the calling device.")
DEVICE_REVOKE = Method("device/revoke", "owner", p.RevokeDevice, Device,
    "Revoke a device, by its id or a unique prefix. Its connections close with 4401.")

DAEMON_LOG = Method("daemon/log", "owner", p.TailLog, r.LogTail,
    "Get the end of the daemon's log, up to 128 KiB.")
DAEMON_STATUS = Method("daemon/status", "viewer", p.Params, r.DaemonStatus,
    "Get the daemon's version, addresses and load.")
DAEMON_DIAGNOSE = Method("daemon/diagnose", "owner", p.WithEnvironment, r.Diagnosis,
    "Check the settings, the model server and the machine.", concurrent=True)
DAEMON_STOP = Method("daemon/stop", "owner", p.Stop, r.Done,
    "Stop the daemon. With `if_idle`, it is a `conflict` while a turn or a job runs.")
# fmt: on
