"""Where a daemon keeps its files, and so where its clients find it."""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

# The exit status of a daemon that finds the home's lock taken.
ALREADY_RUNNING = 4


class Address(Struct):
    """The content of `daemon.json`."""

    pid: int
    version: str
    socket: str
    url: str | None


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def locate(cls, path: str | Path | None = None) -> "Home":
        chosen = path or os.environ.get("HARNESS_HOME") or "~/.harness"
        return cls(Path(chosen).expanduser().absolute())

    def make_state(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.state.mkdir(0o700, exist_ok=True)
        self.state.chmod(0o700)

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def worktrees(self) -> Path:
        return self.path / "worktrees"

    @property
    def address(self) -> Path:
        return self.state / "daemon.json"

    @property
    def token(self) -> Path:
        return self.state / "token"

    @property
    def lock(self) -> Path:
        return self.state / "daemon.lock"

    @property
    def log(self) -> Path:
        return self.state / "daemon.log"

    @property
    def database(self) -> Path:
        return self.state / "harness.db"
