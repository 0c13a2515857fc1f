"""What a call needs, in the terms that permissions are decided in. Paths have their links resolved."""

from pathlib import Path

from msgspec import Struct


class Read(Struct, frozen=True):
    path: Path


class Edit(Struct, frozen=True):
    path: Path


class Edits(Struct, frozen=True):
    """Several files, which are written together or not at all."""

    paths: tuple[Path, ...]


class Command(Struct, frozen=True):
    text: str
    cwd: Path
    sandbox: bool = True


class Internal(Struct, frozen=True):
    """The call touches only what the session already owns, such as its background jobs."""


class Consent(Struct, frozen=True):
    """The call exists to get a person's word, so no mode or allow rule stands in for one."""

    reason: str


class Recall(Struct, frozen=True):
    """The call reads the project's memory."""


class Remember(Struct, frozen=True):
    """The call saves or deletes one of the project's notes, which outlast the session."""


class Outside(Struct, frozen=True):
    """The call runs someone else's code, whose effects the gate cannot see."""

    # To end "it runs in": "the MCP server files", "an outside agent".
    where: str
    # Its owner gave it to this session to be called, so only a rule makes it ask.
    invited: bool = False
    # What allow rules and grants call it, if the tool's own name would say too little.
    alias: str | None = None


class ChangedServer(Outside, frozen=True, kw_only=True):
    """A call to an MCP server whose scripts a model has changed. Only `rule` lets that run unasked."""

    reason: str
    rule: str


class Unsandboxed(Struct, frozen=True):
    """Checks or a hook would run a model's code outside the sandbox. A lasting answer adds `rule`."""

    reason: str
    rule: str


class Fetch(Struct, frozen=True):
    """`host` is in its canonical spelling. Its `addresses` are known only once the call runs."""

    host: str
    port: int
    addresses: tuple[str, ...] = ()


class SaveSkill(Struct, frozen=True):
    """The call writes these files, which later sessions will take as instructions."""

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
