"""Rewrites the checkout's path in copied links and scripts, so that they lead to the worktree instead."""

import os
import re
import shlex
from functools import cache
from pathlib import Path
from urllib.parse import quote

from harness_server.common.regex import lazy_regex

# The files in which installers record a full path: scripts, editable installs, and pnpm's state.
_HOLDS_PATHS = lazy_regex(
    r"(^|/)(\.?bin/[^/]+|site-packages/[^/]+\.(pth|egg-link|py)|direct_url\.json|node_modules/\.[^/]+)$"
)
_PATH = lazy_regex(rb"(?:/[\w.@+~-]+)+")
# The longest `#!` line that every kernel reads whole.
_MAX_SHEBANG = 127


def holds_paths(name: str) -> bool:
    return bool(_HOLDS_PATHS.search(name))


class Relocation:
    """Maps paths from the checkout `origin` to `worktree`. Does blocking I/O."""

    def __init__(self, origin: Path, worktree: Path) -> None:
        self._origin, self._worktree = origin, worktree
        self._old, self._new = os.fsencode(origin), os.fsencode(worktree)
        self._is_origin = cache(lambda path: os.path.realpath(path) == self._old)

    def link(self, name: str, target: str) -> str:
        """Returns the target for the copy of the link `name`."""
        folder = os.path.dirname(name)
        if not os.path.isabs(target) and not f"{os.path.normpath(f'./{folder}/{target}')}/".startswith("../"):
            return target
        full = os.path.normpath(self._origin / folder / target)
        # A path outside can lead back in, as after `npm link`.
        for path in map(Path, (full, os.path.realpath(full))):
            if path.is_relative_to(self._origin):
                return os.path.relpath(path, self._origin / folder)
        return full

    def text(self, data: bytes) -> bytes:
        if b"\0" in data:
            return data
        old_url, new_url = (f"file://{quote(each)}".encode() for each in (self._old, self._new))
        changes = {old_url: new_url} | dict.fromkeys((self._old, *self._aliases(data)), self._new)
        pattern = rb"(?<![\w.~-])(?:%b)(?=[/'\":;\r\n]|\Z)" % b"|".join(map(re.escape, changes))
        changed = re.sub(pattern, lambda found: changes[found[0]], data)
        return data if changed == data else self._quoted(changed)

    def _aliases(self, data: bytes) -> set[bytes]:
        """Finds other spellings of the checkout's path, which go through a link."""
        paths = (path.split(b"/") for path in set(_PATH.findall(data)))
        prefixes = (b"/".join(parts[:end]) for parts in paths for end in range(2, len(parts) + 1))
        return set(filter(self._is_origin, prefixes))

    def _quoted(self, data: bytes) -> bytes:
        """Repairs the unquoted places in a virtual environment's scripts that the new path does not fit."""

        def in_quotes(path: bytes) -> bytes:
            return os.fsencode(shlex.quote(os.fsdecode(path)))

        new = re.escape(self._new)
        found = re.match(rb"#!(%b/.*/(?:python|pypy)[\w.]*)( .*)?\n" % new, data)
        if found and (b" " in found[1] or len(found[0]) > _MAX_SHEBANG):
            # The shell runs the second line, and Python takes it for a string.
            run = in_quotes(found[1]) + (found[2] or b"")
            return b"#!/bin/sh\n'''exec' %b \"$0\" \"$@\"\n' '''\n%b" % (run, data[found.end() :])
        return re.sub(rb"(VIRTUAL_ENV[= ])(%b/.*)" % new, lambda each: each[1] + in_quotes(each[2]), data)
