"""The layout of the Harness home folder, where the daemon keeps its files and clients find it.

The command line reads this before its slow imports, so it uses only the standard library.
"""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path

# The exit status of a daemon that finds the home's lock taken.
ALREADY_RUNNING = 4
# Without -P, a project's own `harness_server.py` would run in the daemon's place.
# File names are UTF-8 whatever the locale of the client that happens to start it.
DAEMON_COMMAND = [sys.executable, "-P", "-X", "utf8", "-m", "harness_server"]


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

    def is_locked(self) -> bool:
        """Whether a daemon holds this home's lock, as it does from early in its start until it exits."""
        with suppress(FileNotFoundError), open(self.lock) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False
