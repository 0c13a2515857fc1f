"""Searches a list of files with ripgrep, or else git grep. The caller picks the files, so both agree."""

import codecs
import heapq
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

from msgspec import Struct

from harness_server.common.text import clip
from harness_server.tools.files import content
from harness_server.tools.helper_process import HelperProcess
from harness_server.tools.threads import Deadline
from harness_server.tools.tool import Context, ToolError

_BATCH_FILES = 1000
_BATCH_BYTES = 100_000
# How much of a file is checked for bytes that are not UTF-8.
_CHECKED_BYTES = 1 << 20
_BOMS = (codecs.BOM_UTF8, *content.UTF16_BOMS)

_RIPGREP = ("--no-config", "--text", "--crlf", "--engine=auto", "-j1", "--no-messages", "--null", "-Hn")
_GIT_GREP = ("--literal-pathspecs", "grep", "--no-index", "--text", "--threads=1", "--null", "-Hn")
# Makes PCRE treat CRLF and non-ASCII letters as ripgrep does.
_PCRE_OPTIONS = "(*ANYCRLF)(*UCP)"
_HIT = re.compile(rb"([^\0]*)\0(\d+)")
# With no repository, git reads none of the project's config, where core.fsmonitor and others name programs.
_ENV = {
    "GIT_DIR": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "LC_ALL": "en_US.UTF-8" if os.uname().sysname == "Darwin" else "C.UTF-8",
}


Gap = Literal["binary", "link", "unreadable", "not UTF-8"]


class Hit(Struct, frozen=True):
    name: str
    # The matching line's number, or how many lines match if the search counts.
    number: int


class Grep:
    def __init__(
        self,
        pattern: str,
        ctx: Context,
        deadline: Deadline,
        *,
        ignore_case: bool = False,
        literal: bool = False,
        count: bool = False,
    ) -> None:
        self._deadline = deadline
        # The files that `hits` could not fully search, with the reason for each.
        self.gaps: dict[str, Gap] = {}
        # Both programs run under a UTF-8 locale, whatever the daemon's is.
        pattern = os.fsdecode(pattern.encode())
        flags = [flag for flag, wanted in (("-i", ignore_case), ("-F", literal), ("-c", count)) if wanted]
        # The commands to try, in order. File names are appended to each.
        if ripgrep := _find_program("rg", ctx):
            self._commands = [[ripgrep, *_RIPGREP, *flags, "-e", pattern, "--"]]
        elif git := _find_program("git", ctx):
            regex = (["-P", "-e", _PCRE_OPTIONS + pattern], ["-E", "-e", pattern])
            self._commands = [
                [git, *_GIT_GREP, *flags, *syntax, "--"]
                for syntax in ([["-e", pattern]] if literal else regex)
            ]
        else:
            raise ToolError("search needs ripgrep or git, and neither is on PATH. Use grep in the shell.")

    def hits(
        self, folder: Path, names: Sequence[str], may_show: Callable[[str], bool]
    ) -> Generator[Hit, None, None]:
        """Yields the matches in order of file name and line. Raises `TimeoutError` at the deadline."""
        for direct, to_copy in self._batches(folder, names):
            streams = self._match(folder, direct), self._match_copies(folder, list(filter(may_show, to_copy)))
            with closing(streams[0]), closing(streams[1]):
                merged = heapq.merge(*streams, key=lambda hit: hit.name)
                yield from (hit for hit in merged if may_show(hit.name))

    def _batches(self, folder: Path, names: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
        """Groups text files to fit a command line, as (those to search in place, those to copy first)."""
        direct: list[str] = []
        to_copy: list[str] = []
        size = 0
        for name in names:
            if self._deadline.expired:
                raise TimeoutError
            start, gap = _sniff(f"{folder}/{name}")
            if gap:
                self.gaps[name] = gap
            if not start:
                continue
            # No `.` matches a byte that is not UTF-8, git knows no byte order marks, a newline would break up
            # the output, and "-" means stdin.
            needs_copy = gap or start.startswith(_BOMS) or "\n" in name or name == "-"
            (to_copy if needs_copy else direct).append(name)
            size += len(os.fsencode(name))
            if len(direct) + len(to_copy) == _BATCH_FILES or size > _BATCH_BYTES:
                yield direct, to_copy
                direct, to_copy, size = [], [], 0
        yield direct, to_copy

    def _match_copies(self, folder: Path, names: list[str]) -> Generator[Hit, None, None]:
        if not names:
            return
        originals = {f"{index:06}": name for index, name in enumerate(names)}
        with tempfile.TemporaryDirectory() as scratch:
            for number, name in originals.items():
                with content.open_regular(folder / name) as file, open(f"{scratch}/{number}", "wb") as copy:
                    copy.writelines(piece.encode() for piece in content.decoded(file, self._deadline))
            with closing(self._match(Path(scratch), list(originals))) as hits:
                yield from (Hit(originals[hit.name], hit.number) for hit in hits)

    def _match(self, folder: Path, names: list[str]) -> Generator[Hit, None, None]:
        if not names:
            return
        with HelperProcess([*self._commands[0], *names], folder, _ENV, self._deadline) as helper:
            for line in helper.lines():
                if hit := _HIT.match(line):
                    yield Hit(os.fsdecode(hit[1]), int(hit[2]))
            status, errors = helper.outcome()
        # ripgrep gives status 2 and no message for a file that vanished.
        if status in (0, 1) or not errors:
            return
        if "USE_LIBPCRE" in errors and len(self._commands) > 1:
            del self._commands[0]
            yield from self._match(folder, names)
            return
        raise ToolError(
            "The pattern is not a valid regular expression. To match ( ) [ ] { } . * + ? | or \\ as text, "
            f"put a backslash before it, or set literal to true.\n"
            f"{clip(errors.replace(_PCRE_OPTIONS, ''), 500)}"
        )


def _sniff(path: str) -> tuple[bytes, Gap | None]:
    """Returns a text file's first bytes (empty for anything else), and why a search may miss matches."""
    try:
        if not stat.S_ISREG(mode := os.lstat(path).st_mode):
            return b"", "link" if stat.S_ISLNK(mode) else None
        with open(path, "rb", buffering=0) as file:
            if content.is_binary(start := file.read(content.SNIFF_BYTES)):
                return b"", "binary"
            if start.startswith(content.UTF16_BOMS):
                return start, None
            rest = file.read(_CHECKED_BYTES) if len(start) == content.SNIFF_BYTES else b""
    except FileNotFoundError:
        return b"", None
    except OSError:
        return b"", "unreadable"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start + rest, final=len(rest) < _CHECKED_BYTES)
    except UnicodeDecodeError:
        return start, "not UTF-8"
    return start, None


def _find_program(name: str, ctx: Context) -> str | None:
    # A search needs no approval and has no sandbox, so it must not run a program that the model can write.
    root = os.path.realpath(ctx.root)
    writable = [*(() if root == "/" else (root,)), *(ctx.policy.added if ctx.policy else ())]
    for folder in ctx.env.get("PATH", os.defpath).split(os.pathsep):
        program = shutil.which(name, path=folder) if os.path.isabs(folder) else None
        if program and not any(map(Path(os.path.realpath(folder)).is_relative_to, writable)):
            return program
    return None
