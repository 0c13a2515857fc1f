"""What the daemon stores beside each event and never sends to clients.

With the events, metadata rebuilds the session's state and every model request. Each class here belongs to the
event of the same name, and any other event has plain `Metadata`. Field names are part of the stored format.
"""

from typing import Any

from msgspec import Struct

from harness_protocol.events import EVENT_TYPES, Event
from harness_protocol.values import RecordedReply
from harness_server.store.values import (
    Checkout,
    Conversation,
    InstructionSources,
    LoadedSkill,
    Location,
    Origin,
    Plan,
    Restored,
    Saved,
    StartedJob,
    StoredEnv,
    Trial,
)


class Metadata(Struct, frozen=True, omit_defaults=True, kw_only=True):
    # A message from the daemon, which the model gets with its next request.
    notice: str | None = None
    # Untrusted text that goes with the notice, such as a check's output.
    quoted: str | None = None


class Writing(Metadata, frozen=True):
    """Base for the metadata of events during which files may change."""

    saved: Saved | None = None
    # Files may have been written that no checkpoint covers.
    unsaved: bool = False


class Interruption(Metadata, frozen=True):
    """Base for the metadata of events that report a restart, or a change of folder or branch."""

    # The daemon has just started, and found the turn running.
    recovered: bool = False
    location: Location | None = None


class SessionCreated(Metadata, frozen=True):
    prompt_id: str = ""
    root: str | None = None
    env: StoredEnv | None = None
    checkout: Checkout | None = None
    # Recorded replies that stand in for a model.
    replies: tuple[RecordedReply, ...] | None = None
    origin: Origin | None = None


class SessionConfigured(Metadata, frozen=True):
    env: StoredEnv | None = None
    # The rest are set when the project has moved.
    root: str | None = None
    checkout: Checkout | None = None
    location: Location | None = None


class Instructions(Metadata, frozen=True, rename={"sources": "briefing"}):
    sources: InstructionSources | None = None


class SkillsListed(Metadata, frozen=True):
    # A digest of each skill's description, by name.
    skills: dict[str, str] | None = None
    # The touched paths that have just brought more skills.
    triggers: tuple[str, ...] = ()


class EnvironmentSent(Metadata, frozen=True):
    # The text that was sent, by topic.
    facts: dict[str, str] | None = None


class FilesAttached(Metadata, frozen=True):
    # As in `ToolResult`.
    seen: dict[str, str] | None = None
    touched: tuple[str, ...] = ()


class UserMessage(Metadata, frozen=True):
    # For attached files, as in `ToolResult`.
    seen: dict[str, str] | None = None
    touched: tuple[str, ...] = ()
    skill: LoadedSkill | None = None
    location: Location | None = None


class UserCommand(Metadata, frozen=True):
    touched: tuple[str, ...] = ()
    job: StartedJob | None = None


class TurnStarted(Metadata, frozen=True):
    # The turn's changes include folders, which the first release's did not.
    records_folders: bool = False


class AssistantMessage(Metadata, frozen=True):
    # The provider that the reply came from, and the reply in its own format.
    native: tuple[str, str] | None = None
    # The provider paused the reply, and needs another request to go on.
    more: bool = False


class ToolCall(Metadata, frozen=True):
    # The provider's id for the call, and why the call is malformed, if it is.
    wire_id: str | None = None
    fault: str | None = None
    # The arguments of the `mcp` call that the model wrapped this one in.
    wrapper: dict[str, Any] | None = None
    # The tool's name and arguments as the model wrote them, if it used aliases.
    written: tuple[str, dict[str, Any]] | None = None
    # For `accept_changes`: the subagent's worktree.
    checkout: Checkout | None = None
    # Set for the `delegate` call of a `/review`: why each file that is not in its diff was left out.
    review: dict[str, str] | None = None


class ToolStarted(Writing, frozen=True):
    # The paths in the session's folder that the call names. Their instruction files are loaded.
    touched: tuple[str, ...] = ()


class ToolResult(Writing, frozen=True):
    touched: tuple[str, ...] = ()
    # Digests of files as the model now knows them, by path.
    seen: dict[str, str] | None = None
    # Files that the model had read, and that its command named and changed, or its patch deleted.
    changed: tuple[str, ...] = ()
    plan: Plan | None = None
    skill: LoadedSkill | None = None
    job: StartedJob | None = None
    # The jobs that the result shows to have ended, by the ids of the calls that started them.
    ended_jobs: tuple[str, ...] = ()
    # Set if the call itself may have switched branch.
    location: Location | None = None
    # For a command that tries the model's work.
    trial: Trial | None = None
    # For `delegate`: the subagent's steps and seconds, and its worktree if changes wait there.
    effort: tuple[int, float] | None = None
    checkout: Checkout | None = None


class ApprovalRequested(Metadata, frozen=True):
    # Identifies what the person was shown. The approval is stale if the call's fingerprint changes.
    fingerprint: str | None = None
    # The allow rules that a lasting answer would add.
    grants: tuple[str, ...] = ()
    # Those that the scope `folder` would add.
    folder_grants: tuple[str, ...] = ()
    # The call proposes the plan that the session was waiting for.
    planning: bool = False


class ApprovalResolved(Metadata, frozen=True):
    # The allow rules that were added, for the project at `root`.
    grants: tuple[str, ...] = ()
    root: str | None = None
    # A change of mode or folders settled it. Nobody approved the preview, so the gate decides afresh.
    by_settings: bool = False
    # The checkpoints' version of each file that the user changed before allowing the edit, by path.
    edited: dict[str, str] | None = None


class CheckStarted(Writing, frozen=True):
    # Files that someone else has changed since the previous check.
    changed: tuple[str, ...] = ()


class CheckResult(Writing, frozen=True):
    # Files that someone else changed during the check.
    changed: tuple[str, ...] = ()
    # Why a pass may not be about this session's files or environment.
    doubt: str | None = None


class HookStarted(Writing, frozen=True):
    # The key of a background hook, which counts as run from its start.
    hook: str = ""


class HookResult(Writing, frozen=True):
    # The hook's key, and whether its context is sent again after a compaction.
    hook: str = ""
    lasting: bool = False
    timed_out: bool = False
    # It allowed a call, which changes nothing.
    allowed: bool = False
    seen: dict[str, str] | None = None
    location: Location | None = None


class Nudge(Metadata, frozen=True):
    # For a stalled model: what it did, and so which nudge is used up.
    stall: str | None = None
    # The file to write and the request for its text, which takes the place of the next ordinary one.
    rewrite: tuple[str, str] | None = None
    seen: dict[str, str] | None = None


class Checkpoint(Writing, frozen=True):
    # The changes are those of a subagent's worktree, which an `accept_changes` call merged.
    merge: bool = False
    # Whether its snapshot ends a comparison. Otherwise one with no paths starts an outside agent's.
    compared: bool = False
    # The changes are those of the running call, which edits several files.
    edit: bool = False


class FilesRestored(Metadata, frozen=True):
    """Base for the metadata of events that put files back. The first release stored no `restored`."""

    restored: Restored | None = None


class Undone(FilesRestored, frozen=True):
    pass


class Rewound(FilesRestored, frozen=True):
    # Replaces the conversation, unless only the files were rewound.
    conversation: Conversation | None = None


class Redone(FilesRestored, frozen=True):
    # Replaces the conversation, if this takes back a rewind that did.
    conversation: Conversation | None = None


class Compacted(Metadata, frozen=True):
    # The entries of the new history, as JSON.
    history: str = "[]"


class TurnPaused(Interruption, frozen=True):
    # The steps, tokens, cost and seconds that subagents have used, if the pause is for their budget.
    of_children: tuple[int, int, float, float] | None = None


class Warned(Interruption, frozen=True):
    # The daemon is being stopped on purpose, with the turn running.
    stopping: bool = False
    # It is about a new worktree's set-up, between a turn's requests.
    setup: bool = False
    # The name of a check that was not run.
    skipped: str | None = None
    # Instruction files that have changed.
    changed: tuple[str, ...] = ()


class GitResult(Metadata, frozen=True):
    location: Location | None = None


# The types that share a field.
WithLocation = SessionConfigured | UserMessage | ToolResult | HookResult | Interruption | GitResult
WithConversation = Rewound | Redone
WithTouched = UserMessage | FilesAttached | UserCommand | ToolStarted | ToolResult

TYPE_FOR: dict[type[Event], type[Metadata]] = {
    event: globals().get(event.__name__, Metadata) for event in EVENT_TYPES.values()
}
