"""What a sandboxed command may reach. All paths are real ones."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from harness_server.settings.schema import SandboxSettings


class DeniedPath(Struct, frozen=True):
    """A path that a permission rule keeps commands from reading, with all that is in it. It may not exist."""

    path: Path
    # To start a sentence: "the deny rule read(private/**) from your settings".
    rule: str
    needs_approval: bool = False


class SandboxConfig(Struct, frozen=True):
    root: Path
    # The Harness home, and the daemon's socket, which may lie outside it.
    home: Path
    socket: Path
    # The session's own, both under `state/` and made on first use: its command output, and its private /tmp.
    spill: Path
    temp: Path
    user_home: Path
    settings: SandboxSettings
    # If `root` is in a session's worktree: the project's own root, which stays read-only.
    project: Path | None = None
    # A function, since a wildcard covers other files from one command to the next. Blocks.
    denied: Callable[[], Sequence[DeniedPath]] = tuple
