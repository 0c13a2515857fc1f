"""What a call needs, in the terms that permissions are decided in. Paths have their links resolved."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Read:
    path: Path


@dataclass(frozen=True)
class Edit:
    path: Path


@dataclass(frozen=True)
class Edits:
    """Several files, which are written together or not at all."""

    paths: tuple[Path, ...]


@dataclass(frozen=True)
class Command:
    text: str
    cwd: Path
    sandbox: bool = True


@dataclass(frozen=True)
class Internal:
    """The call touches only what the session already owns, such as its background jobs."""


@dataclass(frozen=True)
class Consent:
    """The call exists to get a person's word, so no mode or allow rule stands in for one."""

    reason: str


@dataclass(frozen=True)
class Recall:
    """The call reads the project's memory."""


@dataclass(frozen=True)
class Remember:
    """The call saves or deletes one of the project's notes, which outlast the session."""


@dataclass(frozen=True)
class Outside:
    """The call runs someone else's code, whose effects the gate cannot see."""

    # To end "it runs in": "the MCP server files", "an outside agent".
    where: str
    # Its owner gave it to this session to be called, so only a rule makes it ask.
    invited: bool = False
    # What allow rules and grants call it, if the tool's own name would say too little.
    alias: str | None = None


@dataclass(frozen=True)
class Fetch:
    """`host` is in its canonical spelling. Its `addresses` are known only once the call runs."""

    host: str
    port: int
    addresses: tuple[str, ...] = ()


@dataclass(frozen=True)
class SaveSkill:
    """The call writes these files, which later sessions will take as instructions."""

    paths: tuple[Path, ...]


Access = Read | Edit | Edits | Fetch | SaveSkill | Command | Internal | Consent | Recall | Remember | Outside
