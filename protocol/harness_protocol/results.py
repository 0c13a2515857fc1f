"""What methods return."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from harness_protocol.events import ApprovalRequested, Event
from harness_protocol.mcp import ProjectServer
from harness_protocol.values import (
    Action,
    Check,
    Decision,
    Device,
    Grant,
    Hit,
    Hook,
    InstructionFile,
    Mode,
    ModelInfo,
    NoteInfo,
    PlanStep,
    Role,
    RuleInfo,
    SessionInfo,
    SlashCommand,
    one_of,
)


class Done(Struct, frozen=True):
    pass


class Initialized(Struct, frozen=True):
    """`capabilities.methods` names the methods that this connection's role may call."""

    protocol: int
    version: str
    role: Annotated[str, one_of(Role)]
    capabilities: dict[str, Any]
    device_id: str
    name: str
    # A later field needs a default: a newer client greets a released daemon before it replaces it.


class NewSession(Struct, frozen=True):
    session_id: str


class SessionPage(Struct, frozen=True):
    """Most recently active first. `cursor` is null on the last page."""

    sessions: list[SessionInfo]
    cursor: str | None


class Sent(Struct, frozen=True):
    seq: int
    message_id: str


class Subscribed(Struct, frozen=True):
    last_seq: int


class EventPage(Struct, frozen=True):
    """A page holds fewer than `limit` events when more would not fit a frame."""

    events: list[Event]


class ApprovalPage(Struct, frozen=True):
    """Oldest first. `cursor` is null unless more are pending than fit a frame."""

    approvals: list[ApprovalRequested]
    cursor: str | None


class Resolved(Struct, frozen=True):
    """`decision` is `stale` when the answer was to allow an edit whose file has changed since."""

    decision: Annotated[str, one_of(Decision)]


class Explanation(Struct, frozen=True):
    """`text` is the opening block, exactly as the model gets it."""

    folder: str | None
    root: str | None
    text: str
    warnings: tuple[str, ...]
    files: tuple[InstructionFile, ...]


class ContextUse(Struct, frozen=True):
    """The tokens of a session's next request, by part. `window` is null if it is not known."""

    parts: dict[str, int]
    total: int
    window: int | None
    compacts_at: int | None


class Restoration(Struct, frozen=True):
    """The first 1,000 files of the event at `seq`, which is null if there was nothing to do."""

    seq: int | None
    restored: list[str]
    left: dict[str, str]


class ChangedTurn(Struct, frozen=True):
    turn_id: str
    files: int
    undone: bool


class Diff(Struct, frozen=True):
    """`diff` is a unified one, cut at 120,000 characters. `turns` are the session's that changed files."""

    diff: str
    paths: list[str]
    turns: list[ChangedTurn]


class WorktreeDiff(Struct, frozen=True):
    """What has not been accepted, cut as `Diff` is. `conflicts` gives the reason by name, as things stand.

    Names start at the top of the checkout. `version` is null while there is no worktree.
    `restorable_until` is set while there is a discarded one that `worktree/restore` can bring back.
    """

    diff: str
    paths: list[str]
    conflicts: dict[str, str]
    version: str | None
    restorable_until: str | None = None


class WorktreeOutcome(Struct, frozen=True):
    """As in the event at `seq`, which is null if there was nothing to do.

    `paths` were written. An accept with `conflicts` has written nothing.
    """

    seq: int | None
    message: str
    paths: list[str]
    conflicts: dict[str, str]


class Versions(Struct, frozen=True):
    """A file's whole text on each side of a change, with secrets hidden. Null is no file."""

    path: str
    before: str | None
    after: str | None


class ProjectFile(Struct, frozen=True, omit_defaults=True):
    """`path` starts at the root, and secrets are hidden. A null text is no file.

    `before` is the text before the session first changed it, or else as it is now. `after` counts only if
    `changed`.
    """

    path: str
    before: str | None
    executable: bool = False
    changed: bool = False
    after: str | None = None


class ProjectPage(Struct, frozen=True):
    """`left_out` gives the reason for each file that is not among `files`. Ignored files are in neither."""

    files: list[ProjectFile]
    left_out: dict[str, str]
    cursor: str | None


class Redacted(Struct, frozen=True):
    text: str


class Permissions(Struct, frozen=True):
    """`no_sandbox` says why commands would not be confined."""

    root: str
    mode: Annotated[str, one_of(Mode)]
    rules: list[RuleInfo]
    no_sandbox: str | None


class Ruling(Struct, frozen=True):
    """`grants` are the rules that a lasting approval would add."""

    action: Annotated[str, one_of(Action)]
    reason: str
    mode: Annotated[str, one_of(Mode)]
    rule: RuleInfo | None
    grants: list[str]
    sandboxed: bool


class GrantList(Struct, frozen=True):
    grants: list[Grant]


class Trust(Struct, frozen=True):
    """What a project's settings and `.mcp.json` ask for. `digest` covers it all, and is null with nothing."""

    path: str
    digest: str | None
    trusted: bool
    rules: list[RuleInfo]
    warnings: list[str]
    checks: tuple[Check, ...] = ()
    hooks: tuple[Hook, ...] = ()
    mcp_servers: tuple[ProjectServer, ...] = ()
    # A diff of the hooks' and servers' scripts that a model has changed. Trusting approves them.
    changed_scripts: str = ""


class Serving(Struct, frozen=True):
    """`awaited` are the calls that were sent under this key, and still wait for an answer."""

    awaited: list[str]


class Overview(Struct, frozen=True):
    """`waiting` holds the seqs of the messages that the model has not had yet.

    `asking` is that of the open `approval_requested` or `child_approval`.
    """

    branch: str | None
    waiting: list[int]
    asking: int | None = None


class FoundFiles(Struct, frozen=True):
    """Relative to the session's folder, best first. A folder's name ends in a slash."""

    paths: list[str]


class PlanView(Struct, frozen=True):
    steps: tuple[PlanStep, ...]
    accepted: bool
    markdown: str


class CommandList(Struct, frozen=True):
    commands: list[SlashCommand]


class SkillInfo(Struct, frozen=True):
    """`for_model` says that the model can load it, and `for_user` that it is a slash command."""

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


class SkillList(Struct, frozen=True):
    skills: list[SkillInfo]
    left_out: list[LeftOutSkill]


class BlobPart(Struct, frozen=True):
    """`data` is base64, and `size` is the whole blob's."""

    data: bytes
    size: int


class SettingsView(Struct, frozen=True):
    """`values` is what the file says, without defaults."""

    path: str
    values: dict[str, Any]
    defaults: dict[str, Any]
    warnings: list[str]


class ProviderInfo(Struct, frozen=True):
    name: str
    base_url: str
    api_key_env: str | None
    key_source: Annotated[str, one_of(Literal["client", "login", "daemon"])] | None
    default_model: str | None


class ProviderList(Struct, frozen=True):
    """`model` is what a new session would use, or null if nothing is set up."""

    providers: list[ProviderInfo]
    model: str | None


class ModelList(Struct, frozen=True):
    models: list[ModelInfo]


class Pairing(Struct, frozen=True):
    """`url` is the web app's, with the code after a `#`, which a browser sends to no server."""

    code: str
    url: str
    expires: str


class Claimed(Struct, frozen=True):
    token: str
    device_id: str


class NoteList(Struct, frozen=True):
    root: str
    notes: list[NoteInfo]


class HitList(Struct, frozen=True):
    hits: list[Hit]


class DeviceList(Struct, frozen=True):
    devices: list[Device]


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
