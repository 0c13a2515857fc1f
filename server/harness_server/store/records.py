"""An entry of the log: the event that clients see, and what only the daemon needs beside it."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct, field

from harness_protocol.events import Event
from harness_protocol.values import PlanStep, RecordedReply


class StoredEnv(Struct, frozen=True, omit_defaults=True):
    """A client's environment: the harmless variables, and the names and fingerprints of the rest."""

    kept: dict[str, str]
    withheld: tuple[str, ...]
    # By variable: see `redaction/fingerprints.py`. The first release stored none.
    fingerprints: dict[str, tuple[str, ...]] = field(default_factory=dict)


class InstructionSources(Struct, frozen=True, omit_defaults=True):
    """Behind an `instructions` event. An opening block has `settings`, and a nested one `directory`."""

    sources: dict[str, str]
    readable: tuple[str, ...]
    directory: str | None = None
    settings: dict[str, Any] | None = None
    # For a reload: the nested files that have changed.
    stale: tuple[str, ...] = ()


# A path, and its versions before and after. None is a file that is absent.
Change = tuple[str, str | None, str | None]


class Saved(Struct, frozen=True, omit_defaults=True):
    """What the checkpoints of `root` hold for an event."""

    root: str
    # The tree before or after a command, and what the command names
    snapshot: str | None = None
    named: tuple[str, ...] = ()
    # tool_started of an edit: its file, and the version before
    editing: tuple[str, str | None] | None = None
    # tool_result, checkpoint
    changes: tuple[Change, ...] = ()
    kept: tuple[str, ...] = ()


class Plan(Struct, frozen=True, omit_defaults=True):
    steps: tuple[PlanStep, ...] = ()
    accepted: bool = False
    # Where its globs start.
    folder: str = "/"


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where a child session comes from, and what binds it."""

    parent_id: str
    call_id: str
    # Its role, or a plan that is not yet accepted, keeps it read-only whatever its parent's mode.
    read_only: bool = False
    # The parent's, whose write set holds for it.
    plan: Plan | None = None
    # Its role's patterns, for the MCP tools that are in no list.
    tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()


class LoadedSkill(Struct, frozen=True):
    name: str
    # A real folder outside the project, whose files may now be read unasked.
    folder: str | None


class Checkout(Struct, frozen=True):
    """A worktree, the top of the checkout that it was made from, and a session's folder and root in it."""

    path: str
    origin: str
    folder: str
    root: str


class Location(Struct, frozen=True):
    """Tells a project apart from another folder at its path, and from itself on another git branch."""

    inode: int
    branch: str | None


class Private(Struct, frozen=True, omit_defaults=True):
    """What, with the events, rebuilds every model request. It is part of the stored format."""

    # session_created, session_configured
    prompt_id: str | None = None
    root: str | None = None
    env: StoredEnv | None = None
    # session_created: where the work is done, if not in the project that `root` names;
    # tool_call of the daemon's own: the worktree whose changes it brings back;
    # tool_result of a child's call: its worktree, if changes wait there
    checkout: Checkout | None = None
    # session_created: what stands in for a model
    replies: tuple[RecordedReply, ...] | None = None
    # session_created, of a child
    origin: Origin | None = None
    # tool_result of a child's call: its requests, and the time that it worked
    effort: tuple[int, float] | None = None
    # turn_paused for a child's sake: the steps, tokens, cost and seconds that the children have taken so far
    of_children: tuple[int, int, float, float] | None = None
    # assistant_message: the provider's own blocks, whom they came from, and whether it wants another request
    native: tuple[str, str] | None = None
    more: bool = False
    # tool_call
    wire_id: str | None = None
    fault: str | None = None
    # tool_call: the model made it through the `mcp` tool, with these arguments
    wrapper: dict[str, Any] | None = None
    # approval_requested: the state of the target that the person was shown
    fingerprint: str | None = None
    # approval_requested: the rules that a lasting answer adds; approval_resolved: those added, in `root`
    grants: tuple[str, ...] = ()
    saved: Saved | None = None
    # tool_started, or a child's tool_result: the call may write, and no checkpoint will say what
    unsaved: bool = False
    # tool_result: the plan as the call left it
    plan: Plan | None = None
    # check_result: why a pass may not be about this session's files or environment
    doubt: str | None = None
    # warning: the name of the check that was not run
    skipped: str | None = None
    # hook_result: which hook it was, and whether its context is told again after a compaction
    hook: str | None = None
    lasting: bool = False
    # tool_result, hook_result: the digests of files as the model now knows them
    seen: dict[str, str] | None = None
    # tool_started, tool_result: the paths below the folder that the call names
    touched: tuple[str, ...] = ()
    # tool_result: files that the model had read and has now changed by name; warning: instruction files;
    # check_started, check_result: files that someone else changed before or during the check
    changed: tuple[str, ...] = ()
    # instructions
    briefing: InstructionSources | None = None
    # tool_result, user_message: the skill whose text the model is given
    skill: LoadedSkill | None = None
    # skills_listed: by name, a digest of each description on offer
    skills: dict[str, str] | None = None
    # compacted: the entries of the new history, as JSON
    history: str | None = None
    # warning, turn_paused: the daemon has just started, and found the turn running
    recovered: bool = False
    # warning: the daemon is being stopped on purpose, with the turn running
    stopping: bool = False
    # user_message, tool_result, warning, session_configured: where the session works from here on;
    # turn_paused: what it found instead
    location: Location | None = None
    # any event: words of the daemon's own for the model, told before its next step
    notice: str | None = None
    # with a notice: text that is not the daemon's own, such as a check's output
    quoted: str | None = None


NOTHING = Private()


class Record(Struct, frozen=True):
    event: Event
    private: Private = NOTHING
    # The bytes of the event's images, by id. Only set on the way in.
    blobs: Mapping[str, bytes] = field(default_factory=dict)
    # No two records of a session can share it.
    once: str | None = None


def new_id() -> str:
    return secrets.token_hex(8)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def now(plus_seconds: float = 0) -> str:
    time = datetime.now(UTC) + timedelta(seconds=plus_seconds)
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")
