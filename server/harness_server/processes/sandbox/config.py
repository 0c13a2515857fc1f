"""Describes what a sandboxed command may access. All paths have their symbolic links resolved."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from harness_server.processes.resources.limits import ResourceLimits
from harness_server.settings.schema import SandboxSettings


class SandboxError(OSError):
    """The sandbox cannot be set up, so the command does not run."""


class DeniedPath(Struct, frozen=True):
    """A file or folder that a permission rule forbids commands to read. It need not exist."""

    path: Path
    # The rule, as messages name it: "the deny rule read(private/**) from your settings".
    rule: str
    needs_approval: bool = False


class ReadOnly(Struct, frozen=True):
    """The options of the read-only sandbox, which has no network and no way to make a lasting change."""

    # The paths outside the project that the user lets commands read.
    readable: tuple[Path, ...] = ()
    # Whether the project gets a throwaway overlay, so that checks can write their caches and build output.
    overlay_project: bool = False
    # Whether the model can ask to run the command in the ordinary sandbox.
    can_escalate: bool = False
    # Finds the secret files near the top of some folders, with blocking I/O.
    find_secrets: Callable[[Sequence[Path]], Sequence[str]] = lambda _: ()


class SandboxConfig(Struct, frozen=True):
    root: Path
    # The Harness home, and the daemon's socket, which may lie outside it.
    home: Path
    socket: Path
    # The session's folders for command output and its private /tmp, made under `state/` on first use.
    spill: Path
    temp: Path
    user_home: Path
    settings: SandboxSettings
    # If `root` is in a session's worktree: the project's own root, which stays read-only.
    project: Path | None = None
    # Lists the denied paths, with blocking I/O. It runs for each command, as a wildcard's matches change.
    denied: Callable[[], Sequence[DeniedPath]] = tuple
    # The ports of the machine's own services that rules allow, which appear on the session's loopback.
    host_ports: tuple[int, ...] = ()
    # They set the size of /dev/shm. None for the default limits.
    limits: ResourceLimits | None = None
    # The session's added folders. They are among `settings.writable`, but keep their protected paths.
    added: tuple[Path, ...] = ()
    # None for the ordinary sandbox.
    read_only: ReadOnly | None = None
    # Files with permission rules, which commands must not change.
    guarded: tuple[Path, ...] = ()
