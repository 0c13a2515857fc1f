"""What a sandboxed command may reach. All paths are real ones."""

from pathlib import Path

from msgspec import Struct

from harness_server.settings.schema import SandboxSettings


class Confinement(Struct, frozen=True):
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
