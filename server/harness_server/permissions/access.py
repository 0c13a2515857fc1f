"""The kinds of access that a tool call can request from the permission check. All paths are resolved.

Pending approvals store a hash of an access's `repr`, so renaming a class or field makes them stale.
"""

from pathlib import Path

from msgspec import Struct


class Read(Struct, frozen=True):
    path: Path


class Edit(Struct, frozen=True):
    path: Path


class Edits(Struct, frozen=True):
    """A request to write several files, either all of them or none."""

    paths: tuple[Path, ...]


class Patch(Edits, frozen=True):
    """A model's request to write several files, each paired with a tool whose rules also apply to it."""

    as_tools: tuple[tuple[Path, str], ...]


class Command(Struct, frozen=True):
    text: str
    cwd: Path
    sandbox: bool = True


class Escalated(Command, frozen=True):
    """A command to keep out of the read-only sandbox, at the model's request or because it is to be a job."""


class Internal(Struct, frozen=True):
    """Access to only what the session already owns, such as its background jobs."""


class Consent(Struct, frozen=True):
    """A request for the user's own answer, which no mode or allow rule can give in their place."""

    reason: str


class Recall(Struct, frozen=True):
    """A request to read the project's memory."""


class Remember(Struct, frozen=True):
    """A request to save or delete one of the project's memory notes, which outlast the session."""


class Outside(Struct, frozen=True):
    """A request to run external code, such as an MCP tool, whose effects the gate cannot see."""

    # Completes "it runs in …", as in "the MCP server files" or "an outside agent".
    where: str
    # True if the tool's owner gave it to this session to call, so it asks only if a rule says so.
    invited: bool = False
    # The name that allow rules and grants use, when the tool's own name is not specific enough.
    alias: str | None = None


class ChangedServer(Outside, frozen=True, kw_only=True):
    """A request to call an MCP server whose scripts a model has changed. Only `rule` skips approval."""

    reason: str
    rule: str


class Unsandboxed(Struct, frozen=True):
    """A request for checks or a hook to run a model's code outside the sandbox. "Always" grants `rule`."""

    reason: str
    rule: str


class Fetch(Struct, frozen=True):
    """A request to connect to a host, in canonical form. `addresses` are known only once the call runs."""

    host: str
    port: int
    addresses: tuple[str, ...] = ()


class SaveSkill(Struct, frozen=True):
    """A request to write a skill's files, which later sessions will follow as instructions."""

    paths: tuple[Path, ...]


Access = (
    Read
    | Edit
    | Edits
    | Fetch
    | SaveSkill
    | Command
    | Internal
    | Consent
    | Recall
    | Remember
    | Outside
    | Unsandboxed
)
