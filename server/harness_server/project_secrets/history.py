"""Reads the secret files that were ever committed, which `git log -p` and `git show` print."""

import io
import os
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness_server.common.text import decode
from harness_server.project_secrets.finding import MAX_BYTES, holds_secrets
from harness_server.workspace.worktrees.git import WorktreeError, git

MAX_COMMITS = 20_000
# A partial clone would otherwise fetch what it lacks.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


class History:
    def __init__(self, root: Path) -> None:
        self._git = partial(git, root, env=_OFFLINE)
        self._lock = threading.Lock()
        self._tips: set[bytes] = set()

    def unread(self) -> Iterator[tuple[str, str]]:
        """Yields the name and text of each committed secret file version not yet seen. Blocking I/O."""
        with self._lock:
            try:
                tips = set(self._git("rev-list", "--no-walk", "--all", "--reflog").split())
                if tips - self._tips:
                    yield from self._versions(self._blobs(tips))
            except (WorktreeError, OSError):
                return  # There is no repository, or no git.
            self._tips = tips

    def _blobs(self, tips: set[bytes]) -> dict[bytes, str]:
        revisions = b"\n".join([*(tips - self._tips), *(b"^" + tip for tip in self._tips), b""])
        options = "--objects", "--missing=allow-any", "--ignore-missing", f"--max-count={MAX_COMMITS}"
        listing = io.BytesIO(self._git("rev-list", *options, "--stdin", feed=revisions))
        entries = (line.rstrip(b"\n").partition(b" ") for line in listing)
        named = ((key, os.fsdecode(path)) for key, _, path in entries if path)
        return {key: os.path.basename(path) for key, path in named if holds_secrets(path)}

    def _versions(self, names: dict[bytes, str]) -> Iterator[tuple[str, str]]:
        checked = self._git("cat-file", "--batch-check", feed=b"".join(key + b"\n" for key in names))
        blobs = (line.split() for line in checked.splitlines() if b" blob " in line)
        sizes = {key: int(size) for key, _, size in blobs if int(size) <= MAX_BYTES}
        contents = io.BytesIO(self._git("cat-file", "--batch", feed=b"".join(key + b"\n" for key in sizes)))
        for key, size in sizes.items():
            contents.readline()
            yield names[key], decode(contents.read(size + 1)[:size])
