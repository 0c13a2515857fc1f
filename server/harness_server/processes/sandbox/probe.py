"""Finds bubblewrap or sandbox-exec, and tests whether it works on this machine."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness_server.processes.daemon_path import in_a_project
from harness_server.processes.process import Program, Trace
from harness_server.processes.reaper import Reaper
from harness_server.processes.sandbox.config import SandboxError
from harness_server.processes.sandbox.namespaces import KERNEL_MOUNTS, MountNamespace, SharedNamespaces
from harness_server.processes.tracing import trial

MACOS = sys.platform == "darwin"

_SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")
_TRIAL_SECONDS = 10
_ENV = {"PATH": os.defpath}


class Probe:
    """Tests the sandbox program, caching success for good and failure briefly, as the user may fix it."""

    def __init__(self, retry_seconds: float = 3) -> None:
        self._retry_seconds = retry_seconds
        self._lock = threading.Lock()
        self._program: str | None = None
        self._problem = ""
        self._due = float("-inf")
        # Once the sandbox works: why commands' writes cannot be traced in it, or None if they can.
        self.tracing_problem: str | None = "it needs the Linux sandbox"

    def program(self) -> str:
        """Returns the path of a working sandbox program, or raises `SandboxError`. Does blocking I/O."""
        with self._lock:
            if self._program is None and time.monotonic() >= self._due:
                try:
                    if MACOS:
                        self._program = _try_seatbelt()
                    else:
                        self._program, self.tracing_problem = _try_bubblewrap()
                except SandboxError as error:
                    self._problem, self._due = str(error), time.monotonic() + self._retry_seconds
            if self._program is None:
                raise SandboxError(self._problem)
            return self._program


_probe = Probe()
program = _probe.program


def tracing_problem() -> str | None:
    """Returns why sandboxed commands' writes cannot be traced, or None if they can. Call `problem` first."""
    return _probe.tracing_problem


def problem() -> str | None:
    """Returns why the sandbox is unavailable and how to fix that, or None if it works. May block."""
    try:
        program()
    except SandboxError as error:
        return str(error)
    return None


def _try_seatbelt() -> str:
    found = "/usr/bin/sandbox-exec"
    argv = [found, "-p", "(version 1) (allow default) (deny network*)", "/bin/sh", "-c", ":"]
    try:
        subprocess.run(
            argv, cwd="/", env=_ENV, input=b"", capture_output=True, timeout=_TRIAL_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = " ".join(os.fsdecode(getattr(error, "stderr", None) or str(error)).split())[:200]
        raise SandboxError(
            f"sandbox-exec fails ({said}); start the daemon outside any other sandbox"
        ) from error
    return found


def _try_bubblewrap() -> tuple[str, str | None]:
    """Returns the program, and why writes cannot be traced in its sandbox, if so."""
    found = _find("bwrap")
    if found is None:
        raise SandboxError("bubblewrap is not installed; install the system's bubblewrap package")
    try:
        return found, _run_trial_commands(found)
    except OSError as error:
        raise SandboxError(
            f"bubblewrap fails: {str(error)[:250]}; allow it to create user namespaces, one inside another, "
            "in sysctl, AppArmor or the container's options"
        ) from error


def _run_trial_commands(bwrap: str) -> str | None:
    """Takes the same steps as a session's first command. Returns why tracing failed, or raises `OSError`."""
    with trial_namespaces(bwrap) as shared, ExitStack() as stack:
        mounts = MountNamespace(shared, ["--ro-bind", "/", "/", *KERNEL_MOUNTS], stack)
        output = stack.enter_context(open(os.devnull, "wb")).fileno()

        def run(trace: Trace | None) -> None:
            command = Program(["/bin/sh", "-c", trial.COMMAND], Path("/"), _ENV, trace=trace)
            child = stack.enter_context(closing(mounts.launch(command, output, own_network=True)()))
            if child.poll(_TRIAL_SECONDS) != 0:
                raise SandboxError("a trial command did not succeed")

        try:
            trial.require_support()
            run(trial.serve)
        except OSError as error:
            run(None)
            return error.strerror or str(error)
    return None


@contextmanager
def trial_namespaces(bwrap: str) -> Iterator[SharedNamespaces]:
    with closing(Reaper()) as reaper, closing(SharedNamespaces(bwrap, reaper)) as shared:
        yield shared


def _find(name: str) -> str | None:
    for folder in filter(os.path.isabs, (*os.get_exec_path(), *_SYSTEM_FOLDERS)):
        if path := shutil.which(name, path=folder):
            real = Path(path).resolve()
            if folder in _SYSTEM_FOLDERS or not (in_a_project(Path(path)) or in_a_project(real)):
                return str(real)
    return None
