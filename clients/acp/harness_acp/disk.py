"""Reads and compares a file on the editor's machine, for `buffers.py`. All of it blocks."""

import os
import stat
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 2_000_000
_BOM = "\ufeff"


@dataclass(frozen=True)
class DiskFile:
    # None if the file does not exist.
    raw: str | None
    changed_ns: int = 0

    @property
    def text(self) -> str:
        return normalise(self.raw or "")


def read(path: str) -> DiskFile | None:
    """Returns None for what ACP cannot carry: anything but a UTF-8 text file of up to `MAX_BYTES`."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            return None
        raw = Path(path).read_bytes().decode()
    except FileNotFoundError:
        return DiskFile(None)
    except (OSError, ValueError):
        return None
    return None if "\0" in raw else DiskFile(raw, status.st_ctime_ns)


def normalise(raw: str) -> str:
    """Removes what editors differ in: a byte order mark, the kind of line ending, and a missing last one."""
    text = raw.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n") + "\n"


def styled_like(model: str, text: str) -> str:
    """Gives normalised text the byte order mark and line endings of `model`."""
    if normalise(model) == text:
        return model
    if model and not model.endswith("\n"):
        text = text.removesuffix("\n")
    if model.count("\r\n") * 2 > model.count("\n"):
        text = text.replace("\n", "\r\n")
    return _BOM + text if model.startswith(_BOM) else text


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Merges two sets of changes by lines. Returns None if they touch."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(text.encode())
        return _git(folder, "merge-file", "--stdout", "ours", "base", "theirs")


def is_in_git(path: str, raw: str) -> bool:
    """Whether the file's repository has stored this content, which is then no new typing."""
    folder = os.path.dirname(path)
    name = _git(folder, "hash-object", "--stdin", stdin=raw)
    return bool(name) and _git(folder, "cat-file", "-e", (name or "").strip()) is not None


def has_last_change(path: str, text: str, file: DiskFile) -> bool:
    """Whether a buffer has the file's uncommitted changes or, if there are none, its last commit's."""
    folder, name = os.path.dirname(path), f"./{os.path.basename(path)}"
    before = _git(folder, "cat-file", "blob", f"HEAD:{name}")
    if before is not None and normalise(before) == file.text:
        if not (commit := _git(folder, "--literal-pathspecs", "rev-list", "-1", "HEAD", "--", name)):
            return False
        # A file that was committed only once has no change to lose.
        before = _git(folder, "cat-file", "blob", f"{commit.strip()}^:{name}") or before
    return before is not None and merge(normalise(before), text, file.text) == text


def keep_copy(path: str, raw: str) -> str:
    """Writes text to a private temporary folder, and returns the copy's path."""
    copy = Path(tempfile.mkdtemp(prefix="harness-"), os.path.basename(path))
    copy.write_bytes(raw.encode())
    return str(copy)


def _git(folder: str, *arguments: str, stdin: str = "") -> str | None:
    # A partial clone would otherwise fetch an object that it lacks.
    env = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    with suppress(OSError, UnicodeError, subprocess.SubprocessError):
        command = ["git", *arguments]
        done = subprocess.run(
            command, cwd=folder, env=env, input=stdin.encode(), capture_output=True, check=True, timeout=5
        )
        return done.stdout.decode()
    return None
