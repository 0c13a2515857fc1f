"""The preview and write logic that `write_file` and `edit_file` share."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic

from msgspec import Struct

from harness_protocol.values import Preview
from harness_server.common.safe_files import replace_contents
from harness_server.common.text import clean, decode
from harness_server.redaction import Redactor, placeholders
from harness_server.store.records import digest
from harness_server.tools.files import content, diffs, paths, syntax
from harness_server.tools.threads import run_shielded
from harness_server.tools.tool import A, Context, Output, Proposal, ToolError
from harness_server.workspace.worktrees.local_files import is_in_dependencies

_locks: weakref.WeakValueDictionary[object, threading.Lock] = weakref.WeakValueDictionary()
_locks_guard = threading.Lock()


class Target(Struct, frozen=True):
    """The current state of a file that is about to be changed."""

    path: Path
    name: str
    exists: bool
    digest: str
    # None if the file is missing, binary or too large to load.
    data: bytes | None


class Change(Struct, frozen=True):
    data: bytes
    summary: str


class FileChanger(Struct, Generic[A], frozen=True):
    """Provides a file tool's `propose`, `versions` and `run`, given a function that plans its change."""

    path_of: Callable[[A], str]
    plan: Callable[[A, Target, Redactor], Change]
    creates: bool

    def propose(self, args: A, ctx: Context) -> Proposal:
        target = self._inspect(paths.resolve(self.path_of(args), ctx, creates=self.creates), ctx)
        diff = _diff(target, self._checked_plan(args, target, ctx), ctx)
        return Proposal(Preview("diff", diff, path=clean(str(target.path))), target.digest)

    def versions(self, args: A, ctx: Context) -> tuple[bytes | None, bytes]:
        target = self._inspect(paths.resolve(self.path_of(args), ctx, creates=self.creates), ctx)
        if target.exists and target.data is None:
            raise ToolError(f"{target.name} is binary or very large.")
        return target.data, self._checked_plan(args, target, ctx).data

    async def run(self, args: A, ctx: Context) -> Output:
        return await run_shielded(lambda: self._apply(args, ctx))

    def _apply(self, args: A, ctx: Context) -> Output:
        path = paths.resolve(self.path_of(args), ctx, creates=self.creates)
        with _lock_for(path):
            target = self._inspect(path, ctx)
            # The gate checked this too, but another session may have written since.
            if ctx.approved not in (None, target.digest):
                raise ToolError(
                    f"{target.name} changed after the user approved this, so nothing was written. "
                    "Read it, then call again."
                )
            change = self._checked_plan(args, target, ctx)
            if change.data != target.data:
                with paths.as_tool_errors("write", path, ctx):
                    replace_contents(path, change.data, in_place=not _is_linked_to_cache(path))
        syntax_warning = syntax.warning(path, target.data, change.data, ctx.redactor)
        notes = filter(None, [change.summary, _replacement_warning(target, change), syntax_warning])
        # A file too large to load is fingerprinted by size and time, so its digest is not known here.
        seen = digest(change.data) if len(change.data) <= content.MAX_WHOLE_BYTES else ""
        return Output("\n".join(notes), seen={clean(str(path)): seen}, diff=_diff(target, change, ctx))

    def _checked_plan(self, args: A, target: Target, ctx: Context) -> Change:
        change = self.plan(args, target, ctx.redactor)
        if placeholder := _new_placeholder(decode(target.data or b""), decode(change.data), ctx.redactor):
            raise ToolError(
                f"Nothing was written: the new text has {placeholder}, which stands for a secret that is "
                "hidden from you. The file would get those words and not the secret. Use edit_file on the "
                "text around it, and leave it out of old_string and new_string. To put a secret in a new "
                "place, refer to its variable or ask the user. If you mean the words, join them from parts."
            )
        return change

    def _inspect(self, path: Path, ctx: Context) -> Target:
        name = paths.show(path, ctx)
        with paths.as_tool_errors("change", path, ctx):
            try:
                with content.open_regular(path) as file:
                    data, current = content.load(file)
            except FileNotFoundError:
                if self.creates:
                    return Target(path, name, exists=False, digest="absent", data=None)
                raise
        if ctx.seen.get(clean(str(path))) not in (None, "", current):
            raise ToolError(
                f"{name} has changed since you last saw it, so nothing was written. "
                "Use read_file to read it again, then redo your change."
            )
        is_text = data is not None and not content.is_binary(data[: content.SNIFF_BYTES])
        return Target(path, name, exists=True, digest=current, data=data if is_text else None)


def _new_placeholder(old: str, new: str, redactor: Redactor) -> str | None:
    """Returns a redaction placeholder that the change would add. Those already in the file are allowed."""
    if not (mentions := placeholders.lines_mentioning(new)):
        return None
    if added := Counter(placeholders.find_all(new)) - Counter(placeholders.find_all(old)):
        return next(iter(added))
    # Any other form of "REDACTED" counts only if the same change removes a secret.
    adds_word = Counter(mentions) - Counter(placeholders.lines_mentioning(old))
    if adds_word and redactor.secrets_in(old) - redactor.secrets_in(new):
        return '"REDACTED"'
    return None


def _replacement_warning(target: Target, change: Change) -> str | None:
    """Returns a warning if the change adds U+FFFD. That may be intended, so the file is still written."""
    if decode(change.data).count("\ufffd") <= decode(target.data or b"").count("\ufffd"):
        return None
    return (
        "Warning: \ufffd was written as that very character. If you copied it from text that is not UTF-8, "
        "the original characters are missing here: copy them with a shell command."
    )


def _diff(target: Target, change: Change, ctx: Context) -> str:
    old = None
    if target.exists:
        old = "[binary or very large content]\n" if target.data is None else decode(target.data)
    return diffs.unified(target.name, old, decode(change.data), ctx.redactor)


def _is_linked_to_cache(path: Path) -> bool:
    """Whether a file is an installed package's, with a hard link such as uv and pnpm keep in their caches."""
    with suppress(OSError):
        return path.stat().st_nlink > 1 and is_in_dependencies(Path("/"), str(path))
    return False


def _lock_for(path: Path) -> threading.Lock:
    """Returns a file's lock, which all sessions share so that their edits cannot interleave."""
    # Key by path, since each write replaces the inode. Fold case, since some file systems ignore it.
    key: object = str(path).casefold()
    with suppress(OSError):
        if (status := path.stat()).st_nlink > 1 and not _is_linked_to_cache(path):
            key = (status.st_dev, status.st_ino)
    with _locks_guard:
        return _locks.setdefault(key, threading.Lock())
