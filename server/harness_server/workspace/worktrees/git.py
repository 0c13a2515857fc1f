"""Runs git so that nothing in a repository's config can run code. Does blocking I/O."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness_protocol.errors import HarnessError
from harness_server.common.text import clean, clip

# The first version with `merge-tree --write-tree`.
MIN_VERSION = (2, 38)
_SECONDS = 600
# Filters stay on: a caller whose command reads a file's content in a user's repository must turn them off.
_SAFE_CONFIG = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "protocol.allow=never", "gc.auto=0")
# The variables that git needs to find the user's own ignore rules.
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "DEVELOPER_DIR")


class WorktreeError(HarnessError):
    def __init__(self, message: str, *, cli_advice: str = "") -> None:
        super().__init__(clean(message), kind="worktree", cli_advice=cli_advice)


def git(
    cwd: Path,
    *arguments: str | Path,
    env: Mapping[str, str] | None = None,
    feed: bytes = b"",
    ok_codes: tuple[int, ...] = (0,),
    seconds: float = _SECONDS,
) -> bytes:
    """Runs git with `feed` on stdin and returns its stdout. Raises unless it exits with one of `ok_codes`."""
    command = ["git", *(word for each in _SAFE_CONFIG for word in ("-c", each)), *map(str, arguments)]
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    whole = inherited | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"} | dict(env or {})
    try:
        done = subprocess.run(command, cwd=cwd, env=whole, input=feed, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired as error:
        raise WorktreeError(f"git took over {seconds} s in {cwd}, and was stopped.") from error
    except OSError as error:
        if error.filename == "git":
            raise WorktreeError("Worktrees need git, which is not on the daemon's PATH.") from error
        raise
    if done.returncode not in ok_codes:
        text = " ".join(done.stderr.decode(errors="replace").split())
        raise WorktreeError(f"git failed in {cwd}: {clip(text, 1000)}")
    return done.stdout


def check_version() -> None:
    text = line(git(Path("/"), "version"))
    if tuple(map(int, re.findall(r"\d+", text)[:2])) < MIN_VERSION:
        least = ".".join(map(str, MIN_VERSION))
        raise WorktreeError(f"Worktrees need git {least} or later, and the daemon has {text}. Upgrade it.")


def line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def split(output: bytes) -> list[str]:
    return [os.fsdecode(field) for field in output.split(b"\0") if field]


def joined(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
