"""Runs git as the user would, with their hooks and credentials, but with no terminal and a way to stop it."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness_protocol.errors import HarnessError
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.processes.capture import Capture
from harness_server.processes.process import Process, Program, spawn
from harness_server.processes.reaper import Reaper
from harness_server.redaction import Redactor

MAX_SECONDS = 3600
# How long an interrupted hook has to clean up. Some set the unstaged changes aside while they run.
_CLEANUP_SECONDS = 10
_LIVE_SECONDS = 0.25
_MAX_OUTPUT = 8000
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_EDITOR": ":",
    # Git's messages are matched in English.
    "LANGUAGE": "en",
}
_LOGIN = lazy_regex(r"(?<=://)[^/\s]*@")


def without_login(text: str) -> str:
    """Removes the user and password from each URL in a text."""
    return _LOGIN.sub("", text)


class GitFailed(HarnessError):
    """Git did not do what was asked. It is logged as the action's result."""

    kind = "git"


class GitRunner:
    """Runs the git commands of one commit or push, and streams and gathers what they print."""

    def __init__(
        self, reaper: Reaper, temp: Path, redactor: Redactor, stop: asyncio.Event, emit: Callable[[str], None]
    ) -> None:
        self._emit = emit
        self.temp = temp
        self.output = ""
        self._reaper, self._redactor, self._stop = reaper, redactor, stop

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    async def run(
        self,
        cwd: Path,
        env: Mapping[str, str],
        *arguments: str,
        feed: bytes = b"",
        stdout: Path | None = None,
    ) -> bool:
        """Runs git, and returns whether it succeeded."""
        if self.stopped:
            return False
        # The session's PATH may lead into the project.
        argv = [shutil.which("git") or "/usr/bin/git", "-c", "core.fsmonitor=false", *arguments]
        await asyncio.to_thread((self.temp / "input").write_bytes, feed)
        capture = Capture(self.temp / "output", self._redactor)
        with open(self.temp / "input", "rb") as source, open(stdout or os.devnull, "wb") as sink:
            program = Program(
                argv,
                cwd,
                {**env, **_NO_PROMPTS},
                source.fileno(),
                sink.fileno() if stdout else None,
                interrupt=True,
            )
            process = Process(partial(spawn, self._reaper, program), capture)
            streaming = asyncio.create_task(self._stream(capture))
            try:
                await self._wait(process)
            finally:
                streaming.cancel()
                await process.stop()
        self.output += without_login(clean(str(process.start_error or capture.recent()[0])))[-_MAX_OUTPUT:]
        return process.status == 0

    async def _stream(self, capture: Capture) -> None:
        text = ""
        while True:
            await asyncio.sleep(_LIVE_SECONDS)
            text = (text + capture.take_live())[-_MAX_OUTPUT:]
            # A last word with a colon may be the first half of a URL that has a password.
            last = re.split(r"\s", text)[-1]
            held = last if ":" in last else ""
            if ready := text.removesuffix(held):
                self._emit(without_login(clean(ready)))
            text = held

    async def _wait(self, process: Process) -> None:
        await process.started.wait()
        waits = [asyncio.create_task(each.wait()) for each in (process.exited, self._stop)]
        await asyncio.wait(waits, timeout=MAX_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        for each in waits:
            each.cancel()
        if not process.exited.is_set() and (child := process.child):
            self._stop.set()
            await asyncio.to_thread(child.send, signal.SIGINT)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.all_exited.wait(), _CLEANUP_SECONDS)

    def failure(self, outcome: str, causes: Mapping[str, str], otherwise: str) -> GitFailed:
        """Explains a failure by the first pattern of `causes` that git's output matches."""
        found = (advice for pattern, advice in causes.items() if re.search(pattern, self.output))
        return GitFailed(f"{outcome} {'Git was stopped.' if self.stopped else next(found, otherwise)}")
