"""The event types in a session's log. A field that has its default value is left out of the JSON."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Struct

from harness_protocol import values as v
from harness_protocol.values import one_of


class BaseEvent(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    # The daemon fills in the first four as it commits the event.
    session_id: str = ""
    seq: int = 0
    time: str = ""
    turn_id: str | None = None
    # If the event was shortened to fit a frame: the blob that has its full JSON.
    whole_blob_id: str | None = None


class SessionCreated(BaseEvent, frozen=True, tag="session_created"):
    folder: str | None
    model: str
    mode: Annotated[str, one_of(v.Mode)]
    effort: Annotated[str, one_of(v.Effort)] | None = None
    limits: v.Limits | None = None
    tools: tuple[str, ...] | None = None
    bare: bool = False
    checks: tuple[v.Check, ...] | None = None
    instructions: str | None = None
    restrictions: v.Restrictions | None = None
    # For a subagent: its parent session, and its role or the external agent that does its work.
    parent_id: str | None = None
    role: str | None = None
    agent: str | None = None
    # The git worktree in which the session works instead of `folder`, if any.
    worktree: str | None = None
    client_tools: tuple[v.ClientTool, ...] = ()
    # How much help the model gets, which decides the prompt and the default tools.
    profile: Annotated[str, one_of(v.Profile)] = "capable"


class SessionConfigured(BaseEvent, frozen=True, tag="session_configured"):
    """The session's settings were changed. Only the changed fields are set."""

    by: v.Actor | None
    model: str | None = None
    mode: Annotated[str, one_of(v.Mode)] | None = None
    effort: Annotated[str, one_of(v.Effort)] | None = None
    title: str | None = None
    # The new path of the session's folder, if it has moved.
    folder: str | None = None
    # Folders outside the project that the session may use from now on, and those that it no longer may.
    added_folders: tuple[str, ...] = ()
    removed_folders: tuple[str, ...] = ()


class SessionForked(BaseEvent, frozen=True, tag="session_forked"):
    """The session was forked here: all earlier events were copied from another session."""

    from_session_id: str
    by: v.Actor | None


class Instructions(BaseEvent, frozen=True, tag="instructions"):
    """Instruction files were loaded: at the start, for a subfolder or on a reload. `text` may be empty."""

    files: tuple[v.InstructionFile, ...]
    warnings: tuple[str, ...]
    text: str


class NotesLoaded(BaseEvent, frozen=True, tag="notes_loaded"):
    """The model was sent the first lines of these memory notes, out of the project's `total`."""

    names: tuple[str, ...]
    total: int


class SkillsListed(BaseEvent, frozen=True, tag="skills_listed"):
    """The model was sent a list of these skills, out of `total`. Later events list only changes."""

    names: tuple[str, ...]
    total: int


class EnvironmentSent(BaseEvent, frozen=True, tag="environment_sent"):
    """The model was told where it works: the date, git's status and so on. Later events have only changes."""

    text: str


class FilesAttached(BaseEvent, frozen=True, tag="files_attached"):
    """The model was sent these files along with a message, because the message names them."""

    attachments: tuple[v.Attachment, ...]


class UserMessage(BaseEvent, frozen=True, tag="user_message"):
    """The daemon received a user's message. The model gets it at `message_delivered`."""

    message_id: str
    text: str
    by: v.Actor | None
    delivery: Annotated[str, one_of(v.Delivery)]
    images: tuple[v.Image, ...] = ()
    attachments: tuple[v.Attachment, ...] = ()
    # From its delivery to the turn's end, every change asks first, whatever the mode and the allow rules.
    careful: bool = False
    # From its delivery, nothing may change until a person accepts a plan.
    planning: bool = False
    # If `text` is a slash command: the prompt that the model gets instead.
    prompt: str | None = None
    # A JSON Schema that the turn's answer must fit.
    schema: dict[str, Any] | None = None
    # If `text` is `/review`: what a subagent reviews, in place of a reply.
    review: v.ReviewRequest | None = None
    context: tuple[v.EditorContext, ...] = ()


class UserCommand(BaseEvent, frozen=True, tag="user_command"):
    """The user ran a shell command, and the model is sent its output. `item_id` identifies its deltas."""

    item_id: str
    command: str
    status: Annotated[str, one_of(v.CallStatus)]
    output: str
    by: v.Actor | None
    # The daemon ran it, as a new worktree's `worktree.setup`.
    setup: bool = False


class MessageDelivered(BaseEvent, frozen=True, tag="message_delivered"):
    message_id: str


class MessageWithdrawn(BaseEvent, frozen=True, tag="message_withdrawn"):
    """The model will never get this message: it was withdrawn from the queue, or a hook blocked it."""

    message_id: str


class TurnStarted(BaseEvent, frozen=True, tag="turn_started"):
    pass


class TurnResumed(BaseEvent, frozen=True, tag="turn_resumed"):
    pass


class TurnPaused(BaseEvent, frozen=True, tag="turn_paused"):
    stop_reason: Annotated[str, one_of(v.PauseReason)]
    message: str | None = None
    # The part of `message` that advises a terminal command.
    cli_advice: str | None = None


class CancelRequested(BaseEvent, frozen=True, tag="cancel_requested"):
    """A cancel of the turn was requested. The turn will end as `cancelled`, even if the daemon dies first."""

    by: v.Actor | None


class TurnEnded(BaseEvent, frozen=True, tag="turn_ended"):
    """A turn ended. It has a `verdict` if it changed files, and a JSON `answer` if it met a `schema`."""

    stop_reason: Annotated[str, one_of(v.EndReason)]
    error: v.Failure | None
    verdict: Annotated[str, one_of(v.Verdict)] | None = None
    answer: str | None = None
    # Why the verdict is `failed` or `unchecked`, for a person.
    verdict_reason: str | None = None
    # If no check applied: what the model ran after its last change, and a command to offer for `check/add`.
    ran: tuple[v.CommandRun, ...] = ()
    suggested_check: str | None = None


class AssistantMessage(BaseEvent, frozen=True, tag="assistant_message"):
    """A model's reply. If `incomplete`, it is no answer: the next reply continues it, or it was cancelled."""

    item_id: str
    model: str
    text: str
    cost: float | None
    latency_ms: int
    usage: v.Usage
    thinking: str = ""
    incomplete: bool = False
    profile: Annotated[str, one_of(v.Profile)] = "capable"


class ToolCall(BaseEvent, frozen=True, tag="tool_call"):
    """A request to run a tool. With `by_daemon`, Harness made it and the model did not."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    by_daemon: bool = False
    display: v.CallDisplay | None = None


class ToolStarted(BaseEvent, frozen=True, tag="tool_started"):
    """A tool call passed the gate and began to run. For `delegate`, `child_id` is the subagent's session."""

    call_id: str
    tool: str
    child_id: str | None = None


class ToolResult(BaseEvent, frozen=True, tag="tool_result"):
    call_id: str
    tool: str
    status: Annotated[str, one_of(v.CallStatus)]
    output: str
    duration_ms: int
    images: tuple[v.Image, ...] = ()
    diff: str | None = None
    # What the call's subagent spent, which counts towards this session too.
    usage: v.Usage | None = None
    cost: float | None = None
    # What the call covered or found, to show beside it, such as "lines 1-40 of 200".
    summary: str | None = None


class ApprovalRequested(BaseEvent, frozen=True, tag="approval_requested"):
    approval_id: str
    call_id: str
    tool: str
    reason: str
    preview: v.Preview
    scopes: tuple[v.ScopeOffer, ...]
    # For a command: whether it would run in the sandbox.
    sandboxed: bool | None = None
    expires: str | None = None
    # Set, even if empty, when this is the model's question. The preview holds its text.
    choices: tuple[str, ...] | None = None
    # A heading, such as "Accept a plan", where the preview's kind does not say what is asked.
    title: str | None = None
    # Set when something that already runs asks to reach a host: a `command` that the turn waits for, or a
    # background `job`. The turn is not paused for it, and several may be open.
    running: Annotated[str, one_of(Literal["command", "job"])] | None = None
    # For a plan: the modes that an owner can have it carried out in, as the answer's `mode`.
    modes: tuple[Annotated[str, one_of(v.Mode)], ...] = ()


class ApprovalResolved(BaseEvent, frozen=True, tag="approval_resolved"):
    approval_id: str
    call_id: str
    decision: Annotated[str, one_of(v.Decision)]
    by: v.Actor | None
    scope: Annotated[str, one_of(v.Scope)] | None = None
    reason: str | None = None
    answer: str | None = None
    # The files that the user changed before allowing the edit. The call's result has what was written.
    edited: tuple[str, ...] = ()


class ChildApproval(BaseEvent, frozen=True, tag="child_approval"):
    """A subagent's approval event, copied to its parent's log. Calls' requests are open one at a time."""

    call_id: str
    event: ApprovalRequested | ApprovalResolved


class CheckStarted(BaseEvent, frozen=True, tag="check_started"):
    """A check began. `check_id` identifies its deltas. A cancel or a restart leaves it with no result."""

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
    # The check was already failing before the turn changed anything.
    failed_before: bool = False


class Reviewed(BaseEvent, frozen=True, tag="reviewed"):
    """A review finished, with `findings`, worst first. `text` has it all as Markdown.

    `left_out` has the reason for each changed file whose diff the reviewer was not given.
    """

    title: str
    summary: str
    findings: tuple[v.ReviewFinding, ...]
    left_out: dict[str, str]
    text: str


class HookStarted(BaseEvent, frozen=True, tag="hook_started"):
    """A hook began to run. A cancel or a restart leaves it with no result."""

    hook_id: str
    event: Annotated[str, one_of(v.HookEvent)]
    command: str
    call_id: str | None = None
    # The turn does not wait for it, so its result can come at any time, even between turns.
    background: bool = False


class HookResult(BaseEvent, frozen=True, tag="hook_result"):
    """A hook finished, with a `decision` and `reason`. `context` is for the model, `message` for the user."""

    hook_id: str
    event: Annotated[str, one_of(v.HookEvent)]
    command: str
    decision: Annotated[str, one_of(v.HookDecision)]
    duration_ms: int
    call_id: str | None = None
    reason: str = ""
    context: str = ""
    message: str = ""
    background: bool = False


class Nudge(BaseEvent, frozen=True, tag="nudge"):
    """The daemon sent the model a correction, such as a failed check. `message` describes it for the user."""

    reason: Annotated[str, one_of(v.NudgeReason)]
    message: str


class PlanUpdated(BaseEvent, frozen=True, tag="plan_updated"):
    """The plan changed. `steps` is the whole new plan, and `accepted` is set if a person agreed to it."""

    steps: tuple[v.PlanStep, ...]
    accepted: bool


class FilesChanged(BaseEvent, frozen=True, tag="files_changed"):
    """The model was notified that these files have changed since it read them."""

    paths: tuple[str, ...]


class JobEnded(BaseEvent, frozen=True, tag="job_ended"):
    """The model was notified that the job which a call started has ended. `exit_code` is null if unknown."""

    call_id: str
    number: int
    exit_code: int | None


class Checkpoint(BaseEvent, frozen=True, tag="checkpoint"):
    """Records for undo the files changed by jobs, an interrupted command, a merge or an external agent."""

    paths: tuple[str, ...]


class WorktreeChanged(BaseEvent, frozen=True, tag="worktree_changed"):
    """The session's worktree was accepted, updated or the like. Paths are relative to the checkout's top."""

    action: Annotated[str, one_of(v.WorktreeAction)]
    message: str
    paths: tuple[str, ...] = ()
    conflicts: dict[str, str] = {}
    by: v.Actor | None = None
    # The part of `message` that advises a terminal command.
    cli_advice: str | None = None


class GitResult(BaseEvent, frozen=True, tag="git_result"):
    """The user committed, made a branch of the worktree, or pushed. `output` is git's and its hooks'.

    `commit_message` is that of a commit that was not made, for the next try.
    """

    action: Annotated[str, one_of(v.GitAction)]
    status: Annotated[str, one_of(v.GitStatus)]
    message: str
    output: str = ""
    commit: str | None = None
    branch: str | None = None
    paths: tuple[str, ...] = ()
    commit_message: str | None = None
    by: v.Actor | None = None


class CommitMessageRequested(BaseEvent, frozen=True, tag="commit_message_requested"):
    """The model was asked for a commit message, outside the conversation, at this cost."""

    usage: v.Usage
    cost: float | None


class FilesRestored(BaseEvent, frozen=True):
    """Base for the events that put files back. `left` has the reason for each path not restored."""

    of_turn: str
    restored: tuple[str, ...]
    left: dict[str, str]
    # The `restored` files that were deleted, because they did not exist in the restored state.
    removed: tuple[str, ...] = ()
    # The `restored` files in which someone's later edit to other lines was kept.
    merged: tuple[str, ...] = ()
    # The turn's number, and the start of its first message.
    turn: int | None = None
    title: str = ""
    # One line for each thing that was put back in git, such as a branch. Its files are not in `restored`.
    git: tuple[str, ...] = ()
    # The commands of the jobs that were stopped, because they were writing those files.
    stopped_jobs: tuple[str, ...] = ()


class Undone(FilesRestored, frozen=True, tag="undone"):
    """A turn's changes were undone, or if `partial`, only one file or hunk of them."""

    partial: bool = False


class Rewound(FilesRestored, frozen=True, tag="rewound"):
    """The session returned to just before `of_turn`, whose message was `text`.

    If that includes the conversation, the model no longer has the turns from the event `since`, which is
    that turn's `turn_started`, up to this one. They stand again after a `redone` that names this event.
    """

    restore: Annotated[str, one_of(v.RewindScope)] = "both"
    text: str = ""
    since: int = 0


class Redone(FilesRestored, frozen=True, tag="redone"):
    """The last undo or rewind was taken back. `rewind` is the `seq` of the latter's event."""

    rewind: int | None = None


class CompactionStarted(BaseEvent, frozen=True, tag="compaction_started"):
    """A compaction began. It ends in `compacted`, or in a warning of the kind `compaction_failed`."""

    reason: Annotated[str, one_of(v.CompactionReason)]


class Compacted(BaseEvent, frozen=True, tag="compacted"):
    """The history was compacted. `summary` is null if dropping old tool output was enough.

    `usage` and `cost` are those of writing the summary.
    """

    tokens_before: int
    tokens_after: int
    usage: v.Usage
    cost: float | None
    summary: str | None


class Warned(BaseEvent, frozen=True, tag="warning"):
    """A warning for the user. With `retry_ms`, a model request failed and is retried after that long.

    `usage` and `cost` are those of a compaction that did not finish.
    """

    message: str
    retry_ms: int | None = None
    kind: Annotated[str, one_of(v.WarningKind)] | None = None
    usage: v.Usage | None = None
    cost: float | None = None
    # The part of `message` that advises a terminal command.
    cli_advice: str | None = None


Event = (
    SessionCreated
    | SessionConfigured
    | SessionForked
    | Instructions
    | NotesLoaded
    | SkillsListed
    | EnvironmentSent
    | FilesAttached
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
    | Reviewed
    | HookStarted
    | HookResult
    | Nudge
    | PlanUpdated
    | FilesChanged
    | JobEnded
    | Checkpoint
    | WorktreeChanged
    | GitResult
    | CommitMessageRequested
    | Undone
    | Rewound
    | Redone
    | CompactionStarted
    | Compacted
    | Warned
)

EVENT_TYPES: dict[str, type[Event]] = {cls.__struct_config__.tag: cls for cls in get_args(Event)}
