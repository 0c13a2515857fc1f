"""Finds the `PATH` of the user's login shell, for a session whose client has none to give, as the web app."""

import os
import pwd
import shlex
import signal
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness_server.common.text import clean
from harness_server.processes.process import Program, spawn
from harness_server.processes.reaper import Reaper

# Version managers are usually set up only for an interactive shell, but that is also the likeliest to hang.
_ATTEMPTS = (("-l", "-i", "-c"), ("-l", "-c"), ("-c",))
_PASSED_ON = ("HOME", "USER", "LOGNAME", "LANG", "XDG_CONFIG_HOME", "ZDOTDIR")
_STARTING_PATH = "/usr/local/bin:/usr/bin:/bin"
# The answer is kept only briefly, so that a tool that the user installs is soon found.
_FRESH_SECONDS = 60


class LoginPath:
    def __init__(self, reaper: Reaper, daemon_env: Mapping[str, str], seconds: float = 3) -> None:
        self._reaper, self._daemon_env = reaper, daemon_env
        # The time limit for each attempt.
        self._seconds = seconds
        self._lock = threading.Lock()
        self._path, self._due = "", float("-inf")

    def get(self) -> str:
        """Returns the login shell's folders, and then any others that the daemon has. Blocks."""
        with self._lock:
            if time.monotonic() >= self._due:
                found = next(filter(None, map(self._ask_shell, _ATTEMPTS)), "")
                folders = f"{found}:{self._daemon_env.get('PATH', _STARTING_PATH)}".split(os.pathsep)
                self._path = clean(os.pathsep.join(dict.fromkeys(filter(None, folders))))
                self._due = time.monotonic() + _FRESH_SECONDS
            return self._path

    def _ask_shell(self, options: tuple[str, ...]) -> str:
        env = {name: self._daemon_env[name] for name in _PASSED_ON if name in self._daemon_env}
        with suppress(OSError, KeyError), tempfile.TemporaryDirectory() as folder:
            shell = self._daemon_env.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
            env |= {"SHELL": shell, "PATH": _STARTING_PATH, "TERM": "dumb"}
            # The answer goes to a file, since startup files print, and may leave the output open.
            answer = Path(folder, "path")
            command = shlex.join(["/bin/sh", "-c", 'printf %s "$PATH" >"$0"', str(answer)])
            program = Program([shell, *options, command], Path("/"), env)
            with open(os.devnull, "wb") as null, spawn(self._reaper, program, null.fileno()) as child:
                child.poll(self._seconds)
                child.send(signal.SIGKILL)
                child.poll(1)
            return os.fsdecode(answer.read_bytes())
        return ""
