"""The layout of the Harness home folder, where the daemon keeps its files and clients find it."""

import os
from pathlib import Path

from msgspec import Struct

# The exit status of a daemon that finds the home's lock taken.
ALREADY_RUNNING = 4


class Address(Struct):
    """The content of `daemon.json`, which clients read to find the running daemon."""

    pid: int
    version: str
    socket: str
    url: str | None


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.worktrees = path / "worktrees"
        self.state = path / "state"
        self.address = self.state / "daemon.json"
        self.token = self.state / "token"
        self.lock = self.state / "daemon.lock"
        self.log = self.state / "daemon.log"
        self.database = self.state / "harness.db"

    @classmethod
    def locate(cls, path: str | Path | None = None) -> "Home":
        chosen = path or os.environ.get("HARNESS_HOME") or "~/.harness"
        return cls(Path(chosen).expanduser().absolute())

    def make_state(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.state.mkdir(0o700, exist_ok=True)
        self.state.chmod(0o700)
