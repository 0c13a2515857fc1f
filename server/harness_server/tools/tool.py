"""What a tool is, and what it is given to work with."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct, field

from harness_protocol.events import Event
from harness_protocol.values import Preview
from harness_server.common.images import Picture
from harness_server.memory import Memory
from harness_server.permissions.access import Access
from harness_server.permissions.policy import Policy
from harness_server.processes.jobs import ShellManager
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.redaction import Redactor
from harness_server.settings.schema import AgentSettings
from harness_server.store.records import LoadedSkill, Plan

A = TypeVar("A")

# The most text, in bytes, that one call gives the model, apart from a closing note.
OUTPUT_BYTES = 29_000


class ToolError(Exception):
    """The call failed. The message goes to the model, and says how to recover."""


class Denied(ToolError):
    """A rule stopped the call, on what could be learnt only once it ran."""


class LogReader(Protocol):
    """The session's own log."""

    async def events(self, after: int, through: int) -> list[Event]: ...

    async def blob(self, blob_id: str) -> bytes: ...


class Context(Struct, frozen=True):
    call_id: str
    folder: Path
    root: Path
    # The digest of each file, by real path, as the model last read or wrote it.
    seen: Mapping[str, str]
    # Whether a file met on the way (a search hit, a near match) may be shown to the model.
    may_show: Callable[[Path], bool]
    shells: ShellManager
    env: Mapping[str, str]
    # Sends live output to the clients. Call it on the event loop.
    emit: Callable[[str], None]
    log: LogReader
    redactor: Redactor
    # The plan that binds, and whether the turn waits for a person to accept one.
    plan: Plan = field(default_factory=Plan)
    planning: bool = False
    # What a person answered, if the call was a question.
    answer: str | None = None
    # None if commands run unconfined.
    sandbox_config: SandboxConfig | None = None
    # What the gate decided on. A tool touches no other path, even if a link has changed since.
    access: Access | None = None
    # The fingerprint of the proposal that a person allowed, if one was asked.
    approved: str | None = None
    memory: Memory | None = None
    agents: Mapping[str, AgentSettings] = field(default_factory=dict)
    # What the gate decided by.
    policy: Policy | None = None
    session_id: str = ""


class Output(Struct, frozen=True):
    text: str
    failed: bool = False
    pictures: tuple[Picture, ...] = ()
    seen: Mapping[str, str] = field(default_factory=dict)
    # For clients to show; the model does not get it.
    diff: str | None = None
    plan: Plan | None = None
    skill: LoadedSkill | None = None
    denied: bool = False
    # It was begun elsewhere, and nobody knows how it ended.
    unknown: bool = False


class Proposal(Struct, frozen=True):
    """What a person is asked to approve. The approval goes stale if `fingerprint` changes."""

    preview: Preview
    fingerprint: str = ""
    # For a question.
    choices: tuple[str, ...] | None = None


class Tool(Struct, Generic[A], frozen=True):
    name: str
    description: str
    arguments: type[A]
    # Only resolves paths: nothing is read until the gate has spoken.
    access: Callable[[A, Context], Access]
    # Changes nothing, and runs in a thread.
    propose: Callable[[A, Context], Proposal]
    # None if a child session does the work.
    run: Callable[[A, Context], Awaitable[Output]] | None
    # For a tool that writes a file: its bytes now, and as they would be. It runs in a thread.
    versions: Callable[[A, Context], tuple[bytes | None, bytes]] | None = None
    # For a tool that someone else wrote: its own schema. `arguments` is then `dict`, and goes unread.
    schema: dict[str, Any] | None = None
