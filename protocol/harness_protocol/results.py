"""The results of the RPC methods."""

from typing import Annotated, Any, Literal

from msgspec import Struct, field

from harness_protocol import values as v
from harness_protocol.events import ApprovalRequested, ApprovalResolved, Event
from harness_protocol.mcp import ProjectServer
from harness_protocol.values import one_of


class Done(Struct, frozen=True):
    pass


class Initialized(Struct, frozen=True):
    """The reply to `initialize`. `capabilities.methods` lists the methods that this connection may call."""

    protocol: int
    version: str
    role: Annotated[str, one_of(v.Role)]
    capabilities: dict[str, Any]
    device_id: str
    name: str
    # Any new field needs a default, since a newer client connects to an old daemon before replacing it.


class NewSession(Struct, frozen=True):
    session_id: str


class SessionPage(Struct, frozen=True):
    """A page of sessions, most recently active first. `cursor` is null on the last page."""

    sessions: list[v.SessionInfo]
    cursor: str | None


class Sent(Struct, frozen=True):
    seq: int
    message_id: str


class Subscribed(Struct, frozen=True):
    last_seq: int


class EventPage(Struct, frozen=True):
    """A page of a session's events. It has fewer than `limit` when more would not fit a frame."""

    events: list[Event]


class ApprovalPage(Struct, frozen=True):
    """A page of pending approvals, oldest first. `cursor` is null on the last page."""

    approvals: list[ApprovalRequested]
    cursor: str | None


class Approval(Struct, frozen=True):
    """An approval's request, and how it was settled. `resolution` is null while it waits."""

    request: ApprovalRequested
    resolution: ApprovalResolved | None


class AnsweredApprovals(Struct, frozen=True):
    """The approvals that were settled last, the latest first."""

    approvals: list[Approval]


class Resolved(Struct, frozen=True):
    """The outcome of answering an approval. It is `stale` if an allowed edit's file has changed since."""

    decision: Annotated[str, one_of(v.Decision)]


class Explanation(Struct, frozen=True):
    """The instruction files that a session reads. `text` is exactly what the model gets at the start."""

    folder: str | None
    root: str | None
    text: str
    warnings: tuple[str, ...]
    files: tuple[v.InstructionFile, ...]


class ContextUse(Struct, frozen=True):
    """The tokens of a session's next request, by part. `window` is null if it is not known.

    `window_note` says why `window` is less than the model's whole window, if it is.
    """

    parts: dict[str, int]
    total: int
    window: int | None
    compacts_at: int | None
    window_note: str | None = None


class Restoration(Struct, frozen=True):
    """The first 1,000 files of an undo, redo or rewind. `seq` is its event's, or null with nothing to do."""

    seq: int | None
    restored: list[str]
    left: dict[str, str]


class RewindPoint(Struct, frozen=True):
    """A turn that a session can be rewound to just before. `text` and `paths` are only the first part."""

    turn: int
    turn_id: str
    time: str
    text: str
    files: int
    paths: list[str]
    undone: bool


class RewindPoints(Struct, frozen=True):
    """The turns of the conversation as it now stands, oldest first, up to the last 500."""

    turns: list[RewindPoint]


class ChangedTurn(Struct, frozen=True):
    turn_id: str
    files: int
    undone: bool


class Diff(Struct, frozen=True):
    """A unified diff of a turn or session, cut at 120,000 characters. `turns` are all that changed files."""

    diff: str
    paths: list[str]
    turns: list[ChangedTurn]


class GitDiff(Struct, frozen=True):
    """A diff of the working tree with HEAD. `left_out` has the reason for each changed file not in it."""

    diff: str
    paths: list[str]
    left_out: dict[str, str]


class CheckAdded(Struct, frozen=True):
    """A check that is now in the project's settings file, at `path`."""

    name: str
    command: str
    path: str


class WorktreeDiff(Struct, frozen=True):
    """A worktree's unaccepted changes, cut as `Diff` is. `conflicts` has the reason for each file's conflict.

    Paths are relative to the checkout's top. `version` is null while there is no worktree.
    `restorable_until` is set while there is a discarded one that `worktree/restore` can bring back.
    """

    diff: str
    paths: list[str]
    conflicts: dict[str, str]
    version: str | None
    restorable_until: str | None = None


class WorktreeOutcome(Struct, frozen=True):
    """The result of a worktree action. `seq` is its event's, or null if there was nothing to do.

    `paths` were written. An accept with `conflicts` has written nothing.
    """

    seq: int | None
    message: str
    paths: list[str]
    conflicts: dict[str, str]
    # The part of `message` that advises a terminal command.
    cli_advice: str | None = None


class Versions(Struct, frozen=True):
    """A file's whole text before and after a change, with secrets hidden. Null means that it is absent."""

    path: str
    before: str | None
    after: str | None


class ProjectFile(Struct, frozen=True, omit_defaults=True):
    """A project's text file, by its path from the root, with secrets hidden. Null text means it is absent.

    `before` is the text before the session first changed it, or else as it is now. `after` counts only if
    `changed`.
    """

    path: str
    before: str | None
    executable: bool = False
    changed: bool = False
    after: str | None = None


class ProjectPage(Struct, frozen=True):
    """A page of a project's files. `left_out` says why others are missing, apart from ignored ones."""

    files: list[ProjectFile]
    left_out: dict[str, str]
    cursor: str | None


class Redacted(Struct, frozen=True):
    text: str


class Permissions(Struct, frozen=True):
    """The permission mode and rules in force. `no_sandbox` says why commands would not be sandboxed."""

    root: str
    mode: Annotated[str, one_of(v.Mode)]
    rules: list[v.RuleInfo]
    no_sandbox: str | None
    # What of Claude Code's settings files has no effect, and why.
    warnings: tuple[str, ...] = ()


class Ruling(Struct, frozen=True):
    """The permission decision that a call would get. `grants` are the rules a lasting approval would add."""

    action: Annotated[str, one_of(v.Action)]
    reason: str
    mode: Annotated[str, one_of(v.Mode)]
    rule: v.RuleInfo | None
    grants: list[str]
    sandboxed: bool
    # Whether a command would run in the read-only sandbox.
    read_only: bool = False


class GrantList(Struct, frozen=True):
    grants: list[v.Grant]


class ClaudeFile(Struct, frozen=True):
    """The parts of a project's Claude Code settings file that count only once it is trusted."""

    path: str
    allow: tuple[str, ...]
    hooks: tuple[v.Hook, ...]


class Trust(Struct, frozen=True):
    """A project's settings and `.mcp.json`, for the user to trust. `digest` covers them, or is null."""

    path: str
    digest: str | None
    trusted: bool
    rules: list[v.RuleInfo]
    warnings: list[str]
    checks: tuple[v.Check, ...] = ()
    hooks: tuple[v.Hook, ...] = ()
    mcp_servers: tuple[ProjectServer, ...] = ()
    # A diff of the hooks' and servers' scripts that a model has changed. Trusting approves them.
    changed_scripts: str = ""
    # The limits on each command that it sets, by their keys under `resources`.
    resources: dict[str, int] = field(default_factory=dict)
    # The command that it runs in each new worktree.
    worktree_setup: str | None = None
    claude_files: tuple[ClaudeFile, ...] = ()


class Serving(Struct, frozen=True):
    """The reply to `tool/serve`. `awaited` lists the calls sent under this key that still need an answer."""

    awaited: list[str]


class Overview(Struct, frozen=True):
    """A session's git branch, and the seqs of its queued messages (`waiting`) and open approval (`asking`).

    The approval's event is an `approval_requested` or a `child_approval`. `host_approvals` has the seqs of
    the open requests from running commands and jobs, which `asking` leaves out.
    """

    branch: str | None
    waiting: list[int]
    asking: int | None = None
    host_approvals: tuple[int, ...] = ()
    # Nothing may change until a plan is accepted, because of the mode or of `/plan`.
    planning: bool = False


class FoundFiles(Struct, frozen=True):
    """The paths that match a fuzzy search, best first, from the session's folder. Folders end in a slash."""

    paths: list[str]
    # The folder is too large to list whole, so a match may be missing. A query that names a subfolder helps.
    partial: bool = False


class PlanView(Struct, frozen=True):
    steps: tuple[v.PlanStep, ...]
    accepted: bool
    markdown: str


class CommandList(Struct, frozen=True):
    """The commands that are not named in `built_in` are skills, which also answer to `skill:NAME`."""

    commands: list[v.SlashCommand]
    built_in: tuple[str, ...] = ()


class SkillInfo(Struct, frozen=True):
    """A skill or command file. With `for_model` the model can load it, and `for_user` makes it a command."""

    name: str
    description: str
    hint: str
    kind: Annotated[str, one_of(Literal["skill", "command"])]
    scope: Annotated[str, one_of(Literal["user", "project"])]
    path: str
    for_model: bool
    for_user: bool


class LeftOutSkill(Struct, frozen=True):
    path: str
    reason: str


class SkillNote(Struct, frozen=True):
    """A sentence about a skill, command or role file, such as that one of its fields has no effect."""

    path: str
    text: str


class SkillList(Struct, frozen=True):
    skills: list[SkillInfo]
    left_out: list[LeftOutSkill]
    notes: tuple[SkillNote, ...] = ()


class BlobPart(Struct, frozen=True):
    """Part of a blob, as base64 `data`. `size` is that of the whole blob."""

    data: bytes
    size: int


class SettingsView(Struct, frozen=True):
    """The user's settings. `values` has only what the file sets, without defaults."""

    path: str
    values: dict[str, Any]
    defaults: dict[str, Any]
    warnings: list[str]


class ProviderInfo(Struct, frozen=True):
    """A model provider. `base_url` is empty until it has one. Its headers need `header_variables`."""

    name: str
    base_url: str
    api_key_env: str | None
    key_source: Annotated[str, one_of(Literal["client", "login", "daemon"])] | None
    default_model: str | None
    header_variables: tuple[str, ...] = ()


class ProviderList(Struct, frozen=True):
    """The model providers, and the `model` that a new session would use, or null if none is set up."""

    providers: list[ProviderInfo]
    model: str | None


class ModelList(Struct, frozen=True):
    models: list[v.ModelInfo]


class Pairing(Struct, frozen=True):
    """A one-time code to pair a device. `url` opens the web app with it after a `#`, which no server sees."""

    code: str
    url: str
    expires: str


class Claimed(Struct, frozen=True):
    token: str
    device_id: str


class NoteList(Struct, frozen=True):
    root: str
    notes: list[v.NoteInfo]


class HitList(Struct, frozen=True):
    hits: list[v.Hit]


class Offer(Struct, frozen=True):
    """The device that a pairing code would make."""

    name: str
    role: Annotated[str, one_of(v.Role)]


class OriginList(Struct, frozen=True):
    origins: list[str]


class DeviceList(Struct, frozen=True):
    devices: list[v.Device]


class LogTail(Struct, frozen=True):
    text: str


class DaemonStatus(Struct, frozen=True):
    pid: int
    version: str
    socket: str
    url: str | None
    started: str
    clients: int
    running_sessions: int
    pending_approvals: int


class Finding(Struct, frozen=True):
    subject: str
    status: Annotated[str, one_of(Literal["ok", "warning", "error"])]
    message: str


class Diagnosis(Struct, frozen=True):
    findings: list[Finding]
