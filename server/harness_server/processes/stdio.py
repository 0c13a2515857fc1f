"""Runs a child program, such as an MCP server, that exchanges lines with the daemon over stdio."""

import asyncio
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from harness_protocol.limits import MIB
from harness_server.common.text import clip
from harness_server.processes import process_tree
from harness_server.processes.capture import Excerpt
from harness_server.processes.reaper import Reaper

MAX_MESSAGE_BYTES = 32 * MIB
_KEPT_BYTES = 16_000
_GRACE_SECONDS = 1.0


class Unreachable(Exception):
    """A server or external agent cannot be started or reached. The message follows its name."""


class StdioProcess:
    def __init__(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], reaper: Reaper) -> None:
        self._argv, self._cwd, self._env, self._reaper = argv, cwd, env, reaper
        self._child: subprocess.Popen[bytes] | None = None
        self._log = Excerpt(0, _KEPT_BYTES)
        # Held during spawning, so that a `stop` after a cancelled start still finds the child.
        self._lock = threading.Lock()
        self._stopped = self._outlived_pipes = False
        self._transports: list[asyncio.BaseTransport] = []
        self._output = asyncio.StreamReader(MAX_MESSAGE_BYTES)

    async def start(self) -> None:
        await asyncio.to_thread(self._spawn)
        assert self._child
        assert self._child.stdout
        loop = asyncio.get_running_loop()
        protocol = asyncio.StreamReaderProtocol(self._output)
        output, _ = await loop.connect_read_pipe(lambda: protocol, _hand_to_uvloop(self._child.stdout, "rb"))
        self._transports.append(output)
        self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, _hand_to_uvloop(self._stdin, "wb"))
        self._transports.append(self._input)

    async def read(self) -> bytes:
        """Reads one line of the program's stdout. Raises `EOFError` once there are no more."""
        try:
            return await self._output.readuntil()
        except asyncio.LimitOverrunError as error:
            raise Unreachable(f"sent a message of over {MAX_MESSAGE_BYTES // MIB} MiB.") from error

    def write(self, line: bytes) -> None:
        if self._input.is_closing():
            raise EOFError
        self._input.write(line + b"\n")

    def log_output(self, line: bytes) -> None:
        """Saves the program's stderr, or a line that is no protocol message, for error reports."""
        with self._lock:
            self._log.add(line[-_KEPT_BYTES:])

    @property
    def recent_output(self) -> str:
        with self._lock:
            text = self._log.text()
        # The first line kept may be the second half of a secret, which the redactor would not recognise.
        return "".join(text.splitlines(keepends=True)[3:]) if self._log.omitted else text

    @property
    def exit_description(self) -> str:
        if self._outlived_pipes:
            return "closed its input or output"
        status = self._child and self._child.returncode
        return f"was ended by signal {-status}" if status and status < 0 else f"exited with status {status}"

    async def stop(self) -> None:
        for transport in self._transports:
            transport.close()
        await asyncio.to_thread(self._terminate)

    def _spawn(self) -> None:
        env, program = self._env, self._argv[0]
        if not os.path.isdir(self._cwd):
            raise Unreachable(f"cannot start: its folder {self._cwd} does not exist.")
        with self._lock:
            if self._stopped:
                return
            reading, writing = os.pipe()
            self._stdin = open(writing, "wb", buffering=0)  # noqa: SIM115
            try:
                located = os.path.join(self._cwd, program) if "/" in program else program
                if not shutil.which(located, path=env.get("PATH")):
                    advice = "Install it, or give its full path."
                    if " " in program:
                        advice = "`command` is the program alone: put the rest in `args`."
                    raise Unreachable(f"cannot start: {clip(program, 200)!r} was not found. {advice}")
                self._child = self._reaper.spawn(self._argv, Path(self._cwd), env, subprocess.PIPE, reading)
            except (OSError, ValueError) as error:
                raise Unreachable(f"cannot start: {error}.") from error
            finally:
                os.close(reading)
                if not self._child:
                    self._stdin.close()
            self._stderr_reader = threading.Thread(target=self._read_stderr, name="peer stderr", daemon=True)
            self._stderr_reader.start()

    def _read_stderr(self) -> None:
        assert self._child
        assert self._child.stderr
        with self._child.stderr as pipe:
            while data := os.read(pipe.fileno(), 1 << 16):
                self.log_output(data)

    def _terminate(self) -> None:
        """Waits briefly for the program to exit on its closed stdin, then sends SIGTERM and SIGKILL."""
        with self._lock:
            self._stopped = True
        if not (child := self._child):
            return
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS / 2)
        self._outlived_pipes = child.poll() is None
        for number in (signal.SIGTERM, signal.SIGKILL):
            if child.poll() is None or process_tree.is_alive(child.pid):
                process_tree.send(child.pid, number)
            deadline = time.monotonic() + _GRACE_SECONDS
            while (child.poll() is None or process_tree.is_alive(child.pid)) and time.monotonic() < deadline:
                time.sleep(0.02)
        self._reaper.release(child.pid)
        self._stderr_reader.join(_GRACE_SECONDS / 4)


def _hand_to_uvloop(pipe: IO[bytes], mode: str) -> IO[bytes]:
    """Gives up a pipe. uvloop closes the descriptor and then the file, which could close another's number."""
    with pipe:
        return open(os.dup(pipe.fileno()), mode, buffering=0, closefd=False)
