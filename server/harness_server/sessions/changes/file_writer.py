"""Writes the files of one tool call as a transaction, and records them as the turn's changes."""

import asyncio
import io
import os
import stat
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.common.text import clean
from harness_server.sessions.changes.outcomes import causes_of
from harness_server.sessions.changes.transactions import Transactions
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Saved
from harness_server.tools.files import content, locks
from harness_server.tools.tool import Context, FileWrite, Output
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.checkpoints.disk import version_on_disk
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.restoring import Write
from harness_server.workspace.checkpoints.transaction import ALL, with_parents
from harness_server.workspace.checkpoints.values import is_folder, make_version, split_version


class FileWriter(Struct, frozen=True):
    transactions: Transactions
    checkpoints: Checkpoints

    async def write(self, files: Sequence[FileWrite], output: Output, ctx: Context) -> None:
        """Writes every file, or raises `HarnessError` and writes none.

        If the daemon is killed meanwhile, the next one finishes, and gives the call `output` as its result.
        """
        turn = self.transactions.log.state.turn
        assert turn
        tool, contents = turn.calls[ctx.call_id].request.tool, {}

        def prepare() -> tuple[list[Write], Saved, Record]:
            if ctx.policy and (tmp := ctx.policy.tmp) and any(tmp.holds(file.path) for file in files):
                # The folders above it are the daemon's, and no part of the change.
                tmp.folder.mkdir(0o700, parents=True, exist_ok=True)
            writes = [_write(file) for file in files]
            contents.update({w.new: f.data or b"" for w, f in zip(writes, files, strict=True) if w.new})
            saved = self._save(writes := with_parents(writes), contents, ctx)
            diff = output.diff and ctx.redactor.redact_diff(clean(output.diff))
            result = ev.ToolResult(
                ctx.call_id, tool, "ok", ctx.redactor.redact(clean(output.text)), 0, diff=diff
            )
            meta = md.ToolResult(saved=saved, seen=dict(output.seen), changed=output.removed)
            return writes, saved, Record(result, meta)

        try:
            writes, saved, result = await asyncio.to_thread(prepare)
        except OSError as error:
            raise HarnessError(f"Nothing was written: {error}. Check the paths, then call again.") from error
        paths = tuple(path for path, _, _ in saved.changes if path not in saved.ignored)
        # A checkpoint with no paths would mean that an outside agent starts, unless it is marked as compared.
        record = Record(ev.Checkpoint(paths), md.Checkpoint(saved=saved, compared=not paths, edit=True))
        _, failed = await self.transactions.run(
            record, writes, lambda version: io.BytesIO(contents[version]), [ALL], ctx.root, result
        )
        if failed:
            causes = "; ".join(f"{name}: {why}" for name, why in causes_of(failed, str(ctx.root)).items())
            raise HarnessError(f"Nothing was written, because of {causes}. Fix that, then call again.")
        if reason := next(iter(saved.not_saved.values()), None):
            await self.transactions.log.write([Record(ev.Warned(f"This edit cannot be undone. {reason}"))])

    def _save(self, writes: Sequence[Write], contents: dict[str, bytes], ctx: Context) -> Saved:
        """Keeps both versions of each file for undo, which does not cover the session's /tmp."""
        changes, not_saved = [], {}
        for write in writes:
            if ctx.policy and ctx.policy.in_private_tmp(Path(write.path)):
                continue
            try:
                self.checkpoints.version(ctx.root, Path(write.path))
                if write.new in contents:
                    self.checkpoints.save(contents[write.new], 0)
                changes.append((clean(write.path), write.old, write.new))
            except CheckpointError as error:
                not_saved[clean(write.path)] = str(error)
        folders = tuple(path for path, _, new in changes if is_folder(new))
        return Saved(str(ctx.root), changes=tuple(changes), ignored=folders, not_saved=not_saved)


def _write(file: FileWrite) -> Write:
    path = str(file.path)
    # The transaction checks that the file still has this version, so it must be the one that was planned on.
    old = version_on_disk(path)
    if content.differs(path, file.digest) if old else file.digest != "absent":
        raise HarnessError(f"Nothing was written: {clean(path)} has just changed. Read it, then call again.")
    if file.data is None:
        return Write(path, old, None)
    like = old if file.mode_of == file.path else version_on_disk(str(file.mode_of))
    mode = split_version(like)[0] if like else stat.S_IFREG | 0o666 & ~_umask()
    return Write(
        path, old, make_version(mode, content_id(file.data)), bool(old) and _needs_same_inode(file.path)
    )


def _needs_same_inode(path: Path) -> bool:
    """Whether a rename would lose the file's other names or its owner, or cannot be made in its folder."""
    status = path.stat()
    if status.st_nlink > 1:
        return not locks.is_linked_to_cache(path)
    return os.geteuid() not in (0, status.st_uid) or not os.access(path.parent, os.W_OK)


@cache
def _umask() -> int:
    """Reads the umask from a new file, since asking for it changes it for a moment in every thread."""
    with tempfile.TemporaryDirectory() as folder:
        (probe := Path(folder, "probe")).touch(0o777)
        return 0o777 & ~probe.stat().st_mode
