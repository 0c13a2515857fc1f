"""Values that events and methods share."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, json

from harness_protocol.limits import KIB, MAX_SCHEMA_BYTES

Role = Literal["viewer", "approver", "owner"]
Mode = Literal["read-only", "plan", "ask", "sandbox-edit", "full-access"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Delivery = Literal["queue", "steer"]
Scope = Literal["once", "session", "project", "folder"]
Action = Literal["allow", "ask", "deny"]
# What to do with changes that someone else may have made: refuse and list them, restore them, or leave them.
Uncertain = Literal["ask", "restore", "leave"]
RewindScope = Literal["both", "files", "conversation"]
ContextSource = Literal["file", "untitled", "project"]
Status = Literal["idle", "running", "paused"]
CallStatus = Literal["ok", "error", "denied", "cancelled", "unknown"]
ToolKind = Literal["read", "edit", "search", "execute", "fetch", "think", "other"]
OutputStyle = Literal["collapsed", "tail", "full", "hidden"]
Decision = Literal["allow", "deny", "expired", "stale", "cancelled"]
DeltaKind = Literal["text", "thinking", "tool_output", "discard"]
CompactionReason = Literal["request", "full", "overflow"]
WarningKind = Literal[
    "compaction_failed",
    "instructions_changed",
    "instructions_deferred",
    "mcp_server",
    "editor",
    "watcher",
    "restarted",
    "check_skipped",
    "unmerged",
    "skill_unusable",
    "repeated",
]
GitAction = Literal["commit", "branch", "push"]
GitStatus = Literal["ok", "failed", "stopped"]
WorktreeAction = Literal[
    "accepted", "conflicted", "updated", "discarded", "restored", "renewed", "reverted", "redone"
]
Verdict = Literal["verified", "failed", "unchecked"]
NudgeReason = Literal[
    "checks", "looping", "plan", "write_set", "diagnostics", "hook", "schema", "incomplete", "stalled"
]
Profile = Literal["capable", "small", "tiny"]
HookEvent = Literal[
    "SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse",
    "PostToolUseFailure", "SubagentStart", "SubagentStop", "PreCompact", "Notification", "Stop", "SessionEnd",
]  # fmt: skip
# The hook events that are about one tool call.
TOOL_HOOK_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
MAX_HOOK_SECONDS = 3600
HookDecision = Literal["pass", "ask", "deny", "block", "stop", "failed"]
StepStatus = Literal["pending", "active", "done", "verified", "stale"]
EndReason = Literal["done", "cancelled", "error"]
PauseReason = Literal[
    "awaiting_human",
    "awaiting_child",
    "step_limit",
    "token_limit",
    "cost_limit",
    "time_limit",
    "repair_limit",
    "looping",
    "interrupted",
    "no_credentials",
    "model_unavailable",
]

# Matches a slash command. The groups are its name and its arguments.
SLASH_COMMAND = re.compile(r"/([^\W_][\w:-]*)(?:\s+(.*))?", re.DOTALL)
# `/skill:plan` calls the skill that `/plan` hides.
SKILL_PREFIX = "skill:"
URL_PATTERN = r"^https?://([^\s/?#@\[\]]*@)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/\S*)?$"


def one_of(*literals: Any) -> Meta:
    """Lists a string's values in the schema but accepts others, which a later daemon may send."""
    return Meta(examples=[value for literal in literals for value in get_args(literal)])


class Actor(Struct, frozen=True):
    """The device and client that did something. The daemon sets it from the connection."""

    device_id: str
    name: str
    client: str


class Device(Struct, frozen=True):
    device_id: str
    name: str
    role: Annotated[str, one_of(Role)]
    paired: str
    # The id of the device that paired this one.
    paired_by: str = "owner"
    connected: bool = False
    # Set if it was paired from another daemon's page. Its token works from that origin only.
    origin: str | None = None


class Usage(Struct, frozen=True):
    """Token counts. `input_tokens` includes the cached ones."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.estimated or other.estimated,
        )


class Limits(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Caps on one turn. `cost` is in US dollars."""

    steps: Annotated[int, Meta(ge=1)] | None = None
    """Model requests; 200 by default."""
    tokens: Annotated[int, Meta(ge=1)] | None = None
    """Input plus output tokens."""
    cost: Annotated[float, Meta(gt=0)] | None = None
    """US dollars. Needs a known price."""
    minutes: Annotated[float, Meta(gt=0)] | None = None
    """Running time, without pauses."""


# Rejects `{a,b}` and a leading `!`, which other tools support but here would silently match nothing.
PLAIN_GLOB = r"^(?!!)(?![^{]*\{[^}]*,)."
CheckPath = Annotated[
    str, Meta(pattern=PLAIN_GLOB, description="a glob with no {a,b} or leading !, so list each one apart")
]
BashLine = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$", description="a line of bash")]


class Check(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A command that must pass before a turn is done. With `paths`, only if such a file changed."""

    name: Annotated[str, Meta(pattern=r"^\S[^\n]{0,79}$", description="a name of 1 to 80 characters")]
    """A unique name."""
    command: BashLine
    """Bash, run at the project's root."""
    paths: tuple[CheckPath, ...] = ()
    """Runs only if a matching file changed."""
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 600
    """Seconds."""


class CommandRun(Struct, frozen=True):
    """A command that the model ran. Its outcome is `unknown` if its exit status is hidden, as by a pipe."""

    command: str
    outcome: Annotated[str, one_of(Literal["passed", "failed", "unknown"])]


class ReviewRequest(Struct, frozen=True, omit_defaults=True):
    """What `/review` compares: the commit `head`, or the working tree, with the commit `base` or nothing."""

    title: str
    base: str | None
    head: str | None
    instructions: str = ""


Severity = Literal["critical", "high", "medium", "low"]


class ReviewFinding(Struct, frozen=True):
    """A fault that a review found. `path` is relative to the project's root."""

    severity: Annotated[str, one_of(Severity)]
    path: str
    line: int
    title: str
    detail: str


def distinct(checks: Sequence[Check]) -> None:
    names = [check.name for check in checks]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f'Two checks are named "{twice}". Rename one')


class Hook(Struct, frozen=True, omit_defaults=True):
    """A command that runs at an `event`. By default, only a project's hooks run in the sandbox."""

    event: HookEvent
    """When it runs."""
    command: BashLine
    """Bash, run at the project's root."""
    matcher: str = ""
    """Tool names, or a regular expression."""
    timeout: Annotated[float, Meta(gt=0, le=MAX_HOOK_SECONDS)] = 60
    """Seconds."""
    sandbox: bool | None = None
    """By default, true only for a project's hooks."""
    when: str = ""
    """A permission rule that the call must match."""
    background: bool = False
    """Runs without waiting, and cannot block."""

    def __post_init__(self) -> None:
        if self.when and self.event not in TOOL_HOOK_EVENTS:
            raise ValueError(f"`when` picks tool calls, and {self.event} has none. Remove it")
        try:
            re.compile("" if self.matcher.strip() == "*" else self.matcher)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f'The matcher "{self.matcher}" is no regular expression ({error})') from error


# The shape of a rule, for clients' own files. The daemon checks its meaning when a session is created.
RuleText = Annotated[
    str,
    Meta(
        # Braces would match nothing, and a deny rule must not fail in silence.
        pattern=r"^(?!(read|edit)\([^{]*\{[^}]*,|fetch\([^/]*[,|])"
        r"(\w+\(\s*\S[\s\S]*\)|[\w*.-]+)(?![\s\S])",
        description="shell(PATTERN), read(GLOB), edit(GLOB), fetch(HOST) or a tool's name; no {a,b} in GLOB, "
        "and one HOST to a rule",
    ),
]


class Restrictions(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Extra permission limits for a session's whole life. They can only tighten the user's rules.

    `hidden` paths are closed to file tools and covered in the sandbox. In a `confined` session, no answer,
    allow rule or sandbox setting lets a command out of the sandbox, or a file tool out of the project.
    """

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    hidden: tuple[Annotated[str, Meta(pattern=r"^/[^\x00]+$", description="a full path")], ...] = ()
    confined: bool = False


class ClientTool(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A tool that a client serves. `schema` is the JSON Schema of its arguments; `timeout` is seconds."""

    name: Annotated[str, Meta(max_length=64, pattern=r"^[A-Za-z_][A-Za-z0-9_-]*(?![\s\S])")]
    description: Annotated[str, Meta(max_length=10_000)]
    schema: dict[str, Any]
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120

    def __post_init__(self) -> None:
        if self.schema.get("type") != "object" or len(json.encode(self.schema)) > MAX_SCHEMA_BYTES:
            raise ValueError(f'`schema` must have the type "object", and fit {MAX_SCHEMA_BYTES // KIB} KiB')


class RecordedCall(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A tool call in a recorded reply. With a `fault`, its arguments were unreadable and it is not run."""

    tool: str
    arguments: dict[str, Any]
    fault: str | None = None


class RecordedReply(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    text: str = ""
    calls: tuple[RecordedCall, ...] = ()
    profile: Profile = "capable"


class PlanStep(Struct, frozen=True, omit_defaults=True):
    """One step of a plan. `reads` and `writes` are globs, and `needs` has earlier steps' numbers, from 1."""

    text: str
    status: Annotated[str, one_of(StepStatus)]
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    needs: tuple[int, ...] = ()
    check: str | None = None


class Image(Struct, frozen=True):
    """An image of a session. `blob/read` gives its bytes."""

    media_type: str
    blob_id: str


class Attachment(Struct, frozen=True):
    """A file attached to a message, with the text that the model gets."""

    path: str
    text: str


class EditorContext(Struct, frozen=True):
    """An editor's open file or selection, as the model gets it with a message."""

    # What a transcript shows, such as `calc.py:3-7`. It also says if the text was withheld.
    label: str
    path: str
    start_line: int | None = None
    end_line: int | None = None
    text: str = ""
    problems: tuple[str, ...] = ()
    # Why the session's read rules kept the text and problems back.
    withheld: str | None = None
    # `untitled` has no file. `project` is the project's copy of a file, in a session that has a worktree.
    source: Annotated[str, one_of(ContextSource)] = "file"


class CallDisplay(Struct, frozen=True):
    """How a client shows a tool call, so that it needs no knowledge of particular tools."""

    kind: Annotated[str, one_of(ToolKind)]
    # The call's label is these two, as in "Search for" and "TODO". Either may be empty.
    verb: str
    subject: str
    # How much to show of a successful call's output.
    output: Annotated[str, one_of(OutputStyle)]


class Preview(Struct, frozen=True, omit_defaults=True):
    """What a tool call would do, shown to the person who must approve it."""

    kind: Annotated[str, one_of(Literal["diff", "command", "text"])]
    text: str
    path: str | None = None
    cwd: str | None = None
    # The files of a diff that has no one `path`, if `session/versions` can give each.
    paths: tuple[str, ...] = ()


class ScopeOffer(Struct, frozen=True):
    """A scope that an approval can be given with, and the rule that it would add.

    The rule of the scope `folder` covers one folder, and lasts as long as the session.
    """

    scope: Annotated[str, one_of(Scope)]
    rule: str | None


class RuleInfo(Struct, frozen=True):
    action: Annotated[str, one_of(Action)]
    text: str
    source: str


class Grant(Struct, frozen=True):
    """An allow rule that an approval added. `session_id` is null for the scope `project`."""

    grant_id: str
    rule: str
    scope: Annotated[str, one_of(Scope)]
    session_id: str | None
    root: str
    by: Actor | None
    time: str


class Failure(Struct, frozen=True, omit_defaults=True):
    kind: str
    message: str
    # The part of `message` that advises a terminal command.
    cli_advice: str | None = None


class SessionInfo(Struct, frozen=True, kw_only=True):
    """A summary of a session's status and usage. `cost` is null once any step's price is unknown."""

    session_id: str
    folder: str | None
    model: str
    mode: Annotated[str, one_of(Mode)]
    effort: Annotated[str, one_of(Effort)] | None = None
    title: str | None = None
    parent_id: str | None = None
    # The git worktree in which the session works instead of `folder`, if any.
    worktree: str | None = None
    # The folders outside the project that the session may use as it does the project.
    added_folders: tuple[str, ...] = ()
    status: Annotated[str, one_of(Status)] = "idle"
    stop_reason: Annotated[str, one_of(PauseReason, EndReason)] | None = None
    # The last turn's verdict, if it has ended.
    verdict: Annotated[str, one_of(Verdict)] | None = None
    compacting: bool = False
    # The ids of the open approvals that its running commands and jobs have raised.
    host_approvals: tuple[str, ...] = ()
    last_seq: int = 0
    usage: Usage = Usage()
    cost: float | None = 0.0
    created: str
    updated: str


class InstructionFile(Struct, frozen=True):
    """An instruction file such as AGENTS.md, by the path that it was found at, and whether it was read."""

    path: str
    scope: Annotated[str, one_of(Literal["user", "project", "below"])]
    status: Annotated[str, one_of(Literal["read", "cut", "left_out", "on_touch"])]
    bytes: int
    reason: str | None = None
    imported_by: str | None = None


class Note(Struct, frozen=True):
    """One of a project's notes, in Markdown. `version` changes whenever `text` does."""

    name: str
    text: str
    version: str
    updated: str


class NoteInfo(Struct, frozen=True):
    name: str
    first_line: str
    updated: str


class Hit(Struct, frozen=True):
    """A memory search result: part of a `note`, or of the message at `seq` with the start of its `reply`."""

    text: str
    time: str
    note: str | None
    session_id: str | None
    seq: int | None
    author: Annotated[str, one_of(Literal["user", "model"])] | None
    reply: str | None


class ModelInfo(Struct, frozen=True):
    """A model that a provider offers, named as `provider/model`."""

    model: str
    context_window: int | None = None


class SlashCommand(Struct, frozen=True):
    """A prompt that a message can call by name. `hint` says what may follow the name."""

    name: str
    description: str
    hint: str
