"""Gives completion a large tree's names in the seconds before `file_index` has them. Does blocking I/O."""

import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness_server.workspace import file_index, tree
from harness_server.workspace.file_index import Listing

_SAMPLE = 500
_WALK_SECONDS = 2
# Building the index would slow the keystrokes of the first name, so it waits this long.
_TYPING_SECONDS = 3


class EarlyNames:
    """A sample of a tree's names at once, and ripgrep's list of its files soon after."""

    def __init__(self, sample: Listing) -> None:
        self.listing = sample
        self.is_whole = False
        self.walked = threading.Event()

    def load(self, folder: Path, find_ripgrep: Callable[[], str | None]) -> None:
        try:
            if program := find_ripgrep():
                with suppress(OSError, subprocess.TimeoutExpired):
                    self._add(_files(program, folder))
            self.walked.set()
            time.sleep(_TYPING_SECONDS)
            with suppress(tree.UnsafeIgnoreFile):
                file_index.listing(folder)
        finally:
            self.walked.set()
            _loading.pop(folder, None)

    def _add(self, files: list[str]) -> None:
        if len(files) > tree.MAX_ENTRIES:
            return
        names, level = {*self.listing.names, *files}, set(files)
        while level := {name.rpartition("/")[0] for name in level} - {""}:
            names |= level
        self.listing, self.is_whole = Listing(sorted(names)), True


_loading: dict[Path, EarlyNames] = {}


def until_indexed(folder: Path, find_ripgrep: Callable[[], str | None]) -> EarlyNames | None:
    """Returns None for a tree that is small or has its index. Raises `tree.UnsafeIgnoreFile`."""
    if file_index.is_built(folder):
        return None
    if early := _loading.get(folder):
        return early
    if len(deep := list(islice(filter(None, tree.unignored(folder)), _SAMPLE))) < _SAMPLE:
        return None
    top = islice(filter(None, tree.unignored(folder, depth=1)), _SAMPLE)
    early = _loading[folder] = EarlyNames(Listing(sorted({*top, *deep})))
    threading.Thread(target=early.load, args=(folder, find_ripgrep), name="names", daemon=True).start()
    return early


def _files(program: str, folder: Path) -> list[str]:
    argv = [program, "--no-config", "--files", "--null", *tree.ripgrep_options(folder)]
    done = subprocess.run(
        argv,
        cwd=folder,
        env=tree.ripgrep_env(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_WALK_SECONDS,
    )
    # A name that is not UTF-8 is changed here, and so is never offered.
    return done.stdout.decode(errors="replace").split("\0")[:-1]
