"""Where a daemon keeps its files, and so where its clients find it."""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct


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

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def state(self) -> Path:
        return self.path / "state"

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
