"""The events of a session's log. Fields with a default are left out of the JSON while they hold it."""

from typing import Annotated, Any, get_args

from msgspec import Struct

from harness_protocol.values import (
    Actor,
    Attachment,
    CallDisplay,
    CallStatus,
    Check,
    ClientTool,
    CompactionReason,
    Decision,
    Delivery,
    Effort,
    EndReason,
    Failure,
    HookDecision,
    HookEvent,
    Image,
    InstructionFile,
    Limits,
    Mode,
    NudgeReason,
    PauseReason,
    PlanStep,
    Preview,
    Restrictions,
    Scope,
    ScopeOffer,
    Usage,
    Verdict,
    WarningKind,
    WorktreeAction,
    one_of,
)


class BaseEvent(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    # The daemon fills in the first four as it commits the event.
    session_id: str = ""
    seq: int = 0
    time: str = ""
    turn_id: str | None = None
    # Set when the event was shortened to fit a frame: this blob is the JSON of all of it.
    whole_blob_id: str | None = None


class SessionCreated(BaseEvent, frozen=True, tag="session_created"):
    folder: str | None
    model: str
    mode: Annotated[str, one_of(Mode)]
    effort: Annotated[str, one_of(Effort)] | None = None
    limits: Limits | None = None
    tools: tuple[str, ...] | None = None
    bare: bool = False
    checks: tuple[Check, ...] | None = None
    instructions: str | None = None
    restrictions: Restrictions | None = None
    # For a child session: who delegated to it, and its role or the outside agent that does its work.
    parent_id: str | None = None
    role: str | None = None
    agent: str | None = None
    # If set, the session works there and not in `folder`.
    worktree: str | None = None
    client_tools: tuple[ClientTool, ...] = ()


class SessionConfigured(BaseEvent, frozen=True, tag="session_configured"):
    """Holds only what changed."""

    by: Actor | None
    model: str | None = None
    mode: Annotated[str, one_of(Mode)] | None = None
    effort: Annotated[str, one_of(Effort)] | None = None
    title: str | None = None
    # The new place of a folder that has moved.
    folder: str | None = None


class SessionForked(BaseEvent, frozen=True, tag="session_forked"):
    """The events before this one were copied from another session."""

    from_session_id: str
    by: Actor | None


class Instructions(BaseEvent, frozen=True, tag="instructions"):
    """The opening block, that of a directory below the folder, or a reload. `text` may be empty."""

    files: tuple[InstructionFile, ...]
    warnings: tuple[str, ...]
    text: str


class NotesLoaded(BaseEvent, frozen=True, tag="notes_loaded"):
    """The model was given the first lines of these notes, out of the project's `total`."""

    names: tuple[str, ...]
    total: int


class SkillsListed(BaseEvent, frozen=True, tag="skills_listed"):
    """The model was told of these skills, out of the `total` that it can load. Later ones tell only news."""

    names: tuple[str, ...]
    total: int


class UserMessage(BaseEvent, frozen=True, tag="user_message"):
    """The daemon has the message. The model gets it at `message_delivered`."""

    message_id: str
    text: str
    by: Actor | None
    delivery: Annotated[str, one_of(Delivery)]
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    # From its delivery to the turn's end, every change asks first, whatever the mode and the allow rules.
    careful: bool = False
    # From its delivery, nothing may change until a person accepts a plan.
    planning: bool = False
    # If `text` is a slash command: what the model is given in its place.
    prompt: str | None = None
    # A JSON Schema that the turn's answer must fit.
    schema: dict[str, Any] | None = None


class UserCommand(BaseEvent, frozen=True, tag="user_command"):
    """A command that a user ran. The model is told of it. `item_id` is that of its deltas."""

    item_id: str
    command: str
    status: Annotated[str, one_of(CallStatus)]
    output: str
    by: Actor | None


class MessageDelivered(BaseEvent, frozen=True, tag="message_delivered"):
    message_id: str


class MessageWithdrawn(BaseEvent, frozen=True, tag="message_withdrawn"):
    """The message will never be delivered."""

    message_id: str


class TurnStarted(BaseEvent, frozen=True, tag="turn_started"):
    pass


class TurnResumed(BaseEvent, frozen=True, tag="turn_resumed"):
    pass


class TurnPaused(BaseEvent, frozen=True, tag="turn_paused"):
    stop_reason: Annotated[str, one_of(PauseReason)]
    message: str | None = None


class CancelRequested(BaseEvent, frozen=True, tag="cancel_requested"):
    """The turn's processes are being stopped. It will end as `cancelled`, even if the daemon dies first."""

    by: Actor | None


class TurnEnded(BaseEvent, frozen=True, tag="turn_ended"):
    """A turn that changed no file has no `verdict`. If a `schema` was met, `answer` is the JSON, as text."""

    stop_reason: Annotated[str, one_of(EndReason)]
    error: Failure | None
    verdict: Annotated[str, one_of(Verdict)] | None = None
    answer: str | None = None
    # Why the verdict is `failed` or `unchecked`, for a person.
    verdict_reason: str | None = None


class AssistantMessage(BaseEvent, frozen=True, tag="assistant_message"):
    item_id: str
    model: str
    text: str
    cost: float | None
    latency_ms: int
    usage: Usage
    thinking: str = ""


class ToolCall(BaseEvent, frozen=True, tag="tool_call"):
    """A request to run a tool. With `by_daemon`, Harness made it and the model did not."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    by_daemon: bool = False
    display: CallDisplay | None = None


class ToolStarted(BaseEvent, frozen=True, tag="tool_started"):
    """`child_id` is the session that does the work of a `delegate` call."""

    call_id: str
    tool: str
    child_id: str | None = None


class ToolResult(BaseEvent, frozen=True, tag="tool_result"):
    call_id: str
    tool: str
    status: Annotated[str, one_of(CallStatus)]
    output: str
    duration_ms: int
    images: tuple[Image, ...] = ()
    diff: str | None = None
    # What the call's child session spent, which counts as this session's too.
    usage: Usage | None = None
    cost: float | None = None


class ApprovalRequested(BaseEvent, frozen=True, tag="approval_requested"):
    approval_id: str
    call_id: str
    tool: str
    reason: str
    preview: Preview
    scopes: tuple[ScopeOffer, ...]
    # For a command: whether it would run in the sandbox.
    sandboxed: bool | None = None
    expires: str | None = None
    # Set, even if empty, when this is the model's question. The preview holds its text.
    choices: tuple[str, ...] | None = None
    # A heading, such as "Accept a plan", where the preview's kind does not say what is asked.
    title: str | None = None


class ApprovalResolved(BaseEvent, frozen=True, tag="approval_resolved"):
    approval_id: str
    call_id: str
    decision: Annotated[str, one_of(Decision)]
    by: Actor | None
    scope: Annotated[str, one_of(Scope)] | None = None
    reason: str | None = None
    answer: str | None = None


class ChildApproval(BaseEvent, frozen=True, tag="child_approval"):
    """A copy of an event of the child that works for `call_id`. Only one request is open here at a time."""

    call_id: str
    event: ApprovalRequested | ApprovalResolved


class CheckStarted(BaseEvent, frozen=True, tag="check_started"):
    """`check_id` is the `item_id` of its deltas. One that a cancel or a restart cuts off gets no result."""

    check_id: str
    name: str
    command: str


class CheckResult(BaseEvent, frozen=True, tag="check_result"):
    check_id: str
    name: str
    command: str
    passed: bool
    output: str
    duration_ms: int
    # It is known to have failed before the turn changed anything.
    failed_before: bool = False


class HookStarted(BaseEvent, frozen=True, tag="hook_started"):
    """One that a cancel or a restart cuts off gets no result."""

    hook_id: str
    event: Annotated[str, one_of(HookEvent)]
    command: str
    call_id: str | None = None


class HookResult(BaseEvent, frozen=True, tag="hook_result"):
    """`reason` goes with the `decision`. `context` is for the model, and `message` for the user."""

    hook_id: str
    event: Annotated[str, one_of(HookEvent)]
    command: str
    decision: Annotated[str, one_of(HookDecision)]
    duration_ms: int
    call_id: str | None = None
    reason: str = ""
    context: str = ""
    message: str = ""


class Nudge(BaseEvent, frozen=True, tag="nudge"):
    """The daemon set the model right. `message` says how, for a person."""

    reason: Annotated[str, one_of(NudgeReason)]
    message: str


class PlanUpdated(BaseEvent, frozen=True, tag="plan_updated"):
    """The whole plan, as it now stands. `accepted` is set if a person agreed to it."""

    steps: tuple[PlanStep, ...]
    accepted: bool


class FilesChanged(BaseEvent, frozen=True, tag="files_changed"):
    """The model was told that these differ from what it read."""

    paths: tuple[str, ...]


class Checkpoint(BaseEvent, frozen=True, tag="checkpoint"):
    """The turn's jobs, a command that was cut off or an outside agent changed these files, if any."""

    paths: tuple[str, ...]


class WorktreeChanged(BaseEvent, frozen=True, tag="worktree_changed"):
    """`message` says it all for people. Names start at the top of the checkout."""

    action: Annotated[str, one_of(WorktreeAction)]
    message: str
    paths: tuple[str, ...] = ()
    conflicts: dict[str, str] = {}
    by: Actor | None = None


class Undone(BaseEvent, frozen=True, tag="undone"):
    """`left` gives the reason for each file that was not restored."""

    of_turn: str
    restored: tuple[str, ...]
    left: dict[str, str]
    # Those of `restored` that did not exist then, and so are gone.
    removed: tuple[str, ...] = ()


class Redone(BaseEvent, frozen=True, tag="redone"):
    of_turn: str
    restored: tuple[str, ...]
    left: dict[str, str]
    # Those of `restored` that did not exist then, and so are gone.
    removed: tuple[str, ...] = ()


class CompactionStarted(BaseEvent, frozen=True, tag="compaction_started"):
    """It ends in `compacted`, or in a warning of the kind `compaction_failed`."""

    reason: Annotated[str, one_of(CompactionReason)]


class Compacted(BaseEvent, frozen=True, tag="compacted"):
    """`summary` is null if putting output aside was enough. `usage` and `cost` are those of writing it."""

    tokens_before: int
    tokens_after: int
    usage: Usage
    cost: float | None
    summary: str | None


class Warned(BaseEvent, frozen=True, tag="warning"):
    """With `retry_ms`, a model request failed and is tried again after that long."""

    message: str
    retry_ms: int | None = None
    kind: Annotated[str, one_of(WarningKind)] | None = None


Event = (
    SessionCreated
    | SessionConfigured
    | SessionForked
    | Instructions
    | NotesLoaded
    | SkillsListed
    | UserMessage
    | UserCommand
    | MessageDelivered
    | MessageWithdrawn
    | TurnStarted
    | TurnResumed
    | TurnPaused
    | CancelRequested
    | TurnEnded
    | AssistantMessage
    | ToolCall
    | ToolStarted
    | ToolResult
    | ApprovalRequested
    | ApprovalResolved
    | ChildApproval
    | CheckStarted
    | CheckResult
    | HookStarted
    | HookResult
    | Nudge
    | PlanUpdated
    | FilesChanged
    | Checkpoint
    | WorktreeChanged
    | Undone
    | Redone
    | CompactionStarted
    | Compacted
    | Warned
)

EVENT_TYPES: dict[str, type[Event]] = {cls.__struct_config__.tag: cls for cls in get_args(Event)}
