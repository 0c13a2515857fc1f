"""Reads and hashes a script file that a command may run. Everything here does blocking I/O."""

import os
import stat

from msgspec import Struct

from harness_server.common.text import clean, decode
from harness_server.store.records import digest

# A larger file, such as a compiled program, is identified by its inode, size and ctime.
MAX_TEXT_BYTES = 256 * 1024


class ScriptFile(Struct, frozen=True):
    path: str
    # A hash of the name and content, so the script is recognised in a worktree or a moved project.
    digest: str
    # None for a file that is binary or large.
    text: str | None


def read(path: str) -> ScriptFile | None:
    """Reads and hashes a script, following symlinks. Returns None unless it is a readable regular file."""
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or clean(path) != path:
            return None
        if found.st_size > MAX_TEXT_BYTES:
            stamps = f"{os.path.basename(path)} {found.st_ino} {found.st_size} {found.st_ctime_ns}"
            return ScriptFile(path, digest(os.fsencode(stamps)), None)
        with open(path, "rb") as file:
            data = file.read(MAX_TEXT_BYTES)
    except (OSError, ValueError):
        return None
    named = os.fsencode(os.path.basename(path)) + b"\0" + data
    return ScriptFile(path, digest(named), None if b"\0" in data else decode(data))
