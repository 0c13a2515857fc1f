"""Keeps one file's buffer and its disk copy in step, through ACP's `fs/` methods.

ACP gives a buffer's text, but not whether the user changed it or it is merely older than the disk. So the
last text on which both agreed is kept, as the base of a three-way comparison. A buffer that reads like the
disk is never written: CodeCompanion answers a read from the disk, and a write would erase its unsaved text.
"""

import asyncio
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from acp import Client as Editor
from acp import RequestError
from pydantic import ValidationError

from harness_acp import disk
from harness_acp.disk import DiskFile

# How long an editor that reloads its buffers gets to do so. A write of ours would set off its formatter.
_RELOAD_WAITS = (0.05, 0.15, 0.4)
_DIFFERS = (
    "The editor's text of {name} differs from the disk's, and either may have changes that the other lacks. "
    "Both are left as they are. Compare them before you save or reload."
)


@dataclass(frozen=True)
class Outcome:
    unsaved: bool = False
    # For the user, with `{name}` for the file's name.
    remark: str = ""
    # Where the text that was replaced on disk is kept.
    copy: str | None = None
    # The buffer's text and the disk's, if only the user can tell which is the newer.
    undecided: tuple[str, DiskFile] | None = field(default=None, compare=False)


class Buffers:
    def __init__(self, editor: Editor, *, can_write: bool, reloads_itself: bool) -> None:
        self._editor, self._can_write, self._reloads_itself = editor, can_write, reloads_itself
        self._started_ns = time.time_ns()
        # These three are by the editor's path.
        self._bases: dict[str, DiskFile] = {}
        self._diverged: set[str] = set()
        self._writes: dict[str, asyncio.Task[Outcome]] = {}

    def is_writing(self, path: str) -> bool:
        return path in self._writes

    async def sync(self, session_id: str, path: str, *, reload: bool) -> Outcome:
        """Saves the user's changes. With `reload`, the buffer also takes the session's change."""
        if write := self._writes.get(path):
            await asyncio.wait([write])
        for seconds in (0, *(_RELOAD_WAITS if reload and self._reloads_itself else ())):
            await asyncio.sleep(seconds)
            if not (found := await self._read(session_id, path)):
                return Outcome()
            buffer, file = found
            if (text := disk.normalise(buffer)) == file.text:
                self.set_base(path, file)
                return Outcome()
        base = self._bases.get(path)
        if text == base.text if base else (reload or file.raw is None) and await _in_git(path, text, file):
            # The buffer is only older.
            if not reload or file.raw is None:
                return Outcome()
            if not self._can_write:
                return Outcome(remark="{name} has changed on disk. Reload it before you edit it.")
            wanted: str | None = file.text
        else:
            wanted = await self._with_users_changes(path, text, file, reload)
        if wanted is None:
            self._diverged.add(path)
            may_ask = self._can_write and not (base or reload) and file.raw is not None
            return Outcome(unsaved=True, remark=_DIFFERS, undecided=(text, file) if may_ask else None)
        if not self._can_write:
            return Outcome(unsaved=True, remark=_DIFFERS if reload else "")
        # Deciding may have taken a moment, in which either side may have changed.
        found = buffer, file
        if await self._read(session_id, path) != found:
            return await self.sync(session_id, path, reload=reload)
        is_certain = reload or file == base
        self._writes[path] = asyncio.create_task(self._write(session_id, path, wanted, found, is_certain))
        self._writes[path].add_done_callback(lambda _: self._writes.pop(path, None))
        # The editor will carry out a write that it was sent, even if nobody waits for it.
        return await asyncio.shield(self._writes[path])

    async def _read(self, session_id: str, path: str) -> tuple[str, DiskFile] | None:
        """Reads the buffer and the disk at one moment. Returns None if either cannot be read as text."""
        while file := await asyncio.to_thread(disk.read, path):
            try:
                answer = await self._editor.read_text_file(session_id=session_id, path=path)
            except (RequestError, ValidationError):
                break
            if await asyncio.to_thread(disk.read, path) == file:
                return answer.content.encode(errors="replace").decode(), file
        return None

    async def _with_users_changes(self, path: str, text: str, file: DiskFile, reload: bool) -> str | None:
        """Returns the text that has both the buffer's changes and the disk's, or None if that is unknown."""
        base = self._bases.get(path)
        if file.raw is None:
            return None
        if base == file:
            return text
        if base:
            # If the disk went back to the base, the buffer may hold a version that was dropped on purpose.
            return (
                None
                if base.text == file.text
                else await asyncio.to_thread(disk.merge, base.text, text, file.text)
            )
        may_be_older = file.changed_ns >= self._started_ns and not self._reloads_itself
        if reload or may_be_older or path in self._diverged or await _in_git(path, text, file):
            return None
        return text if await asyncio.to_thread(disk.has_last_change, path, text, file) else None

    async def _write(
        self, session_id: str, path: str, wanted: str, found: tuple[str, DiskFile], is_certain: bool
    ) -> Outcome:
        buffer, before = found
        try:
            copy = None if is_certain else await asyncio.to_thread(disk.keep_copy, path, before.raw or "")
            content = disk.styled_like(buffer, wanted)
            await self._editor.write_text_file(session_id=session_id, path=path, content=content)
            after = await asyncio.to_thread(_keep_style, path, before, wanted)
        except (RequestError, ValidationError, OSError):
            after = None
        if not after or (after.text == before.text != wanted and after == before):
            return Outcome(unsaved=True, remark=_DIFFERS)
        # Other text on disk is a formatter's, or else someone's that the buffer has yet to get.
        self.set_base(path, after if after.text == wanted else DiskFile(wanted))
        if copy:
            return Outcome(remark="Saved the editor's text of {name}.", copy=copy)
        return Outcome(remark="" if after.text == wanted else "The editor reformatted {name} as it saved it.")

    def set_base(self, path: str, file: DiskFile) -> None:
        """Takes what the buffer has beyond this version to be the user's changes."""
        self._bases[path] = file
        self._diverged.discard(path)


async def _in_git(path: str, text: str, file: DiskFile) -> bool:
    return await asyncio.to_thread(disk.is_in_git, path, disk.styled_like(file.raw or "", text))


def _keep_style(path: str, before: DiskFile, wanted: str) -> DiskFile | None:
    """Reads a file after the editor's write, and puts back its line endings and byte order mark."""
    after, raw = disk.read(path), disk.styled_like(before.raw or "", wanted)
    if after and after.text == wanted and after.raw != raw and os.access(path, os.W_OK):
        Path(path).write_bytes(raw.encode())
        return disk.read(path)
    return after
