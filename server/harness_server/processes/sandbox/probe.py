"""Finds bubblewrap or sandbox-exec, and tests whether it works on this machine."""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness_server.processes.daemon_path import in_a_project

MACOS = sys.platform == "darwin"
# Root keeps its capabilities unless they are dropped.
ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL")

_SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")
_TRIAL_SECONDS = 10


class SandboxError(OSError):
    """The sandbox cannot be set up, so the command does not run."""


class Probe:
    """Tests the sandbox program, caching success for good and failure briefly, as the user may fix it."""

    def __init__(self, retry_seconds: float = 3) -> None:
        self._retry_seconds = retry_seconds
        self._lock = threading.Lock()
        self._program: str | None = None
        self._problem = ""
        self._due = float("-inf")

    def program(self) -> str:
        """Returns the path of a working sandbox program, or raises `SandboxError`. Does blocking I/O."""
        with self._lock:
            if self._program is None and time.monotonic() >= self._due:
                try:
                    self._program = _try_seatbelt() if MACOS else _try_bubblewrap()
                except SandboxError as error:
                    self._problem, self._due = str(error), time.monotonic() + self._retry_seconds
            if self._program is None:
                raise SandboxError(self._problem)
            return self._program


program = Probe().program


def problem() -> str | None:
    """Returns why the sandbox is unavailable and how to fix that, or None if it works. May block."""
    try:
        program()
    except SandboxError as error:
        return str(error)
    return None


def _try_seatbelt() -> str:
    found = "/usr/bin/sandbox-exec"
    if error := _trial_error(found, "-p", "(version 1) (allow default) (deny network*)"):
        raise SandboxError(f"sandbox-exec fails ({error}); start the daemon outside any other sandbox")
    return found


def _try_bubblewrap() -> str:
    found = _find("bwrap")
    if found is None:
        raise SandboxError("bubblewrap is not installed; install the system's bubblewrap package")
    mounts = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    if error := _trial_error(found, *ISOLATION, *mounts, "--"):
        raise SandboxError(
            f"bubblewrap fails ({error}); allow it to create user namespaces, "
            "in sysctl, AppArmor or the container's options"
        )
    return found


def _trial_error(*argv: str) -> str | None:
    try:
        trial = subprocess.run(
            [*argv, "/bin/sh", "-c", ":"],
            cwd="/",
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_TRIAL_SECONDS} s"
    except OSError as error:
        return error.strerror
    if trial.returncode == 0:
        return None
    return " ".join(trial.stderr.decode(errors="replace").split())[:200] or f"exit code {trial.returncode}"


def _find(name: str) -> str | None:
    for folder in filter(os.path.isabs, (*os.get_exec_path(), *_SYSTEM_FOLDERS)):
        if path := shutil.which(name, path=folder):
            real = Path(path).resolve()
            if folder in _SYSTEM_FOLDERS or not (in_a_project(Path(path)) or in_a_project(real)):
                return str(real)
    return None
