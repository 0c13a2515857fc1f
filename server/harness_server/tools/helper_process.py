"""Runs a program that a tool relies on, such as ripgrep, until the call's deadline."""

import os
import select
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from harness_server.common.text import decode
from harness_server.tools.threads import Deadline

_MAX_LINE = 1 << 17
_MAX_ERRORS = 2000
_TICK_MS = 50


class HelperProcess:
    """A subprocess whose output is read by line. Leaving the `with` block kills it."""

    def __init__(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], deadline: Deadline) -> None:
        self._process = Popen(argv, cwd=cwd, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
        self._deadline = deadline
        self._errors = b""

    def __enter__(self) -> "HelperProcess":
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def lines(self, end: bytes = b"\n") -> Iterator[bytes]:
        """Yields the lines of stdout, cutting very long ones. Raises `TimeoutError` at the deadline."""
        pending = b""
        for chunk in self._chunks():
            *ended, pending = (pending + chunk).split(end)
            pending = pending[:_MAX_LINE]
            yield from ended

    def outcome(self) -> tuple[int, str]:
        """Returns the process's exit status and the start of its stderr. Call it after reading `lines`."""
        return self._process.wait(), decode(self._errors).strip()

    def _chunks(self) -> Iterator[bytes]:
        assert self._process.stdout
        assert self._process.stderr
        output = self._process.stdout.fileno()
        open_pipes = {output, self._process.stderr.fileno()}
        poller = select.poll()
        for pipe in open_pipes:
            poller.register(pipe, select.POLLIN)
        while open_pipes:
            if self._deadline.expired:
                raise TimeoutError
            for pipe, _ in poller.poll(_TICK_MS):
                if not (chunk := os.read(pipe, 1 << 16)):
                    poller.unregister(pipe)
                    open_pipes.remove(pipe)
                elif pipe == output:
                    yield chunk
                else:
                    self._errors = (self._errors + chunk)[:_MAX_ERRORS]


def run_module(module: str, args: Sequence[object], deadline: Deadline) -> tuple[int, str, str]:
    """Runs a Python module in a separate process, and returns its exit status, stdout and stderr."""
    argv = [sys.executable, "-P", "-m", module, *map(str, args)]
    with HelperProcess(argv, Path("/"), os.environ, deadline) as helper:
        output = decode(b"\n".join(helper.lines()))
        status, errors = helper.outcome()
    return status, output, errors
