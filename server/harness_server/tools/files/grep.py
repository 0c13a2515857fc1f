"""Searches a listing's files with ripgrep.

ripgrep first walks the folder on all cores, to find which files match. Those are searched again, in order.
"""

import codecs
import heapq
import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from harness_server.common import ripgrep
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.tools.files import content
from harness_server.tools.files.text_files import Gap, TextFiles, sniff, text_files
from harness_server.tools.helper_process import HelperProcess
from harness_server.tools.threads import Deadline
from harness_server.tools.tool import Context, ToolError
from harness_server.workspace import tree
from harness_server.workspace.file_index import Listing

# Batches start small and grow, so that a search with many matches stops early.
_FIRST_BATCH = 250
_GROWTH = 4
# Half of the limit on a command line, in which each argument also takes a pointer and a NUL.
_MAX_BATCH_BYTES = min(os.sysconf("SC_ARG_MAX"), 1 << 21) // 2
_ARGUMENT_BYTES = 9
_BOMS = (codecs.BOM_UTF8, *content.UTF16_BOMS)

_OPTIONS = ("--no-config", "--text", "--crlf", "--no-messages", "--null")
_HIT = lazy_regex(rb"([^\0]*)\0(\d+)")
_ENV = {
    "LC_ALL": "en_US.UTF-8" if os.uname().sysname == "Darwin" else "C.UTF-8",
    "GIT_CONFIG_SYSTEM": os.devnull,
}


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
        self._counts = count
        self._flags = [flag for flag, wanted in (("-i", ignore_case), ("-F", literal)) if wanted]
        # The program runs under a UTF-8 locale, whatever the daemon's is.
        self._pattern = ["-e", os.fsdecode(pattern.encode())]
        self._listing_options = ["-l", *_decoding_options(pattern, literal)]
        self._program = _program(ctx)
        # Whether a run could not read one of its files.
        self._failed = False

    def hits(
        self, folder: Path, listing: Listing, may_show: Callable[[str], bool]
    ) -> Generator[Hit, None, None]:
        """Yields the matches in order of file name and line. Raises `TimeoutError` at the deadline."""
        files = text_files(listing)
        self.gaps.update(dict.fromkeys(files.links, "link"))
        for name, gap in files.check(folder):
            self._check_deadline()
            if gap:
                self.gaps[name] = gap
        for matching in _batches(self._matching_files(folder, listing, files), _FIRST_BATCH):
            direct, to_copy = self._split(folder, list(filter(may_show, matching)))
            streams = self._match(folder, direct), self._match_copies(folder, to_copy)
            with closing(streams[0]), closing(streams[1]):
                yield from heapq.merge(*streams, key=lambda hit: hit.name)

    def _check_deadline(self) -> None:
        if self._deadline.expired:
            raise TimeoutError

    def _matching_files(self, folder: Path, listing: Listing, files: TextFiles) -> list[str]:
        """Returns the sorted names of the files that may match, or that could not be read."""
        base = os.path.join(folder, "")
        named, found = files.names, set[bytes]()
        if listing.unwalked is not None:
            # The walk would read large binary files to their ends, so their kinds are left to be named.
            patterns, others = files.binary_kinds()
            named = [*others, *(name for name in listing.unwalked if name not in listing.kinds)]
            options = [*self._listing_options, *_walk_options(folder, patterns)]
            found.update(self._run(Path(), options, [base], b"\0"))
        for batch in _batches([base + name for name in named if name not in self.gaps], len(named)):
            found.update(self._run(Path(), ["--no-ignore", *self._listing_options], batch, b"\0"))
        matching = {os.fsdecode(path).removeprefix(base) for path in found}
        if self._failed:
            matching.update(name for name in files.names if not os.access(base + name, os.R_OK))
        return sorted(name for name in matching if name not in self.gaps and listing.has(name))

    def _split(self, folder: Path, names: list[str]) -> tuple[list[str], list[str]]:
        """Returns the text files to search in place, and those to copy first."""
        direct: list[str] = []
        to_copy: list[str] = []
        for name in names:
            self._check_deadline()
            start, gap = sniff(f"{folder}/{name}")
            if gap:
                self.gaps[name] = gap
            if start:
                # No `.` matches a byte that is not UTF-8, and a newline would break up the output.
                needs_copy = gap or start.startswith(_BOMS) or "\n" in name or name == "-"
                (to_copy if needs_copy else direct).append(name)
        return direct, to_copy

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
        options = ["--no-ignore", "-j1", "-H", "-c" if self._counts else "-n"]
        with closing(self._run(folder, options, names)) as lines:
            yield from (Hit(os.fsdecode(hit[1]), int(hit[2])) for hit in map(_HIT.match, lines) if hit)

    def _run(
        self, folder: Path, options: list[str], names: list[str], end: bytes = b"\n"
    ) -> Generator[bytes, None, None]:
        argv = [self._program, *_OPTIONS, *self._flags, *options, *self._pattern, "--", *names]
        env = _ENV | tree.ripgrep_env()
        with HelperProcess(argv, folder, env, self._deadline) as helper:
            yield from helper.lines(end)
            status, errors = helper.outcome()
        # A file that has vanished or is closed gives status 2 and no message.
        self._failed |= status == 2
        if status < 0:
            raise ToolError(f"The search was killed by signal {-status}. Try it on fewer files.")
        if status not in (0, 1) and errors:
            raise ToolError(_pattern_error(errors))


def _walk_options(folder: Path, skipped: Sequence[str]) -> list[str]:
    """Returns the options with which ripgrep walks as `tree` does, but for files that fit `skipped`."""
    options = tree.ripgrep_options(folder)
    # Unlike a glob, a type never leaves out a folder of that name.
    types = [f"--type-add=skipped:{pattern}" for pattern in skipped]
    return [*options, *types, "--type-not=skipped"] if types else options


def _pattern_error(errors: str) -> str:
    if "error: look-around" in errors or "error: backreferences" in errors:
        return (
            "search has no look-around or backreferences. Match the surrounding text too, as in "
            r"foo($|[^(]) for foo(?!\(), or run grep -rnP or perl in the shell."
        )
    return (
        "The pattern is not a valid regular expression. To match ( ) [ ] { } . * + ? | or \\ as "
        f"text, put a backslash before it, or set literal to true.\n{clip(errors, 500)}"
    )


def _batches(names: Sequence[str], size: int) -> Iterator[list[str]]:
    """Groups names to fit a command line. The first group has up to `size`, and later ones more."""
    start = 0
    while batch := list(names[start : start + size]):
        used = len(os.fsencode("".join(batch))) + _ARGUMENT_BYTES * len(batch)
        if used > _MAX_BATCH_BYTES and len(batch) > 1:
            size = max(1, len(batch) * _MAX_BATCH_BYTES // used * 9 // 10)
            continue
        yield batch
        start, size = start + len(batch), size * _GROWTH


def _decoding_options(pattern: str, literal: bool) -> list[str]:
    """Returns the options that find files with bytes that are not UTF-8, if those matter. They cost time."""
    if not pattern.isascii():
        return ["--encoding=utf-8", "-e", os.fsdecode("\ufffd".encode())]
    tokens = () if literal else re.findall(r"\\.|\[\^|\[:\^|\.", pattern)
    matches_any = any(token[0] != "\\" or token[1] in "BDPSUWpux" for token in tokens)
    return ["--encoding=utf-8"] if matches_any else []


def _program(ctx: Context) -> str:
    root = Path(os.path.realpath(ctx.root))
    writable = [*(() if root == Path("/") else (root,))]
    writable += ctx.policy.writable if ctx.policy else ()
    state = ctx.policy.state if ctx.policy else None
    if program := ripgrep.find(ctx.env.get("PATH", os.defpath), writable, state):
        return program
    raise ToolError(
        "search cannot run: the ripgrep of Harness is missing or has changed, and PATH has none outside the "
        "project. Use grep in the shell, and tell the user to install ripgrep."
    )
