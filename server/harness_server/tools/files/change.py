"""The guards, preview and write logic that the tools that edit files share."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Generic

from msgspec import Struct

from harness_protocol.values import Preview
from harness_server.common.safe_files import replace_contents
from harness_server.common.text import clean, decode
from harness_server.redaction import Redactor, placeholders
from harness_server.store.records import digest
from harness_server.tools.files import content, diffs, locks, notebook_text, paths, syntax
from harness_server.tools.files.notebook import Notebook
from harness_server.tools.files.user_edits import UserEdit
from harness_server.tools.threads import run_shielded
from harness_server.tools.tool import A, Context, FileVersions, Output, Proposal, Stale, ToolError, Written
from harness_server.workspace.checkpoints.object_files import content_id


class Target(Struct, frozen=True):
    """The current state of a file that is about to be changed."""

    path: Path
    name: str
    exists: bool
    digest: str
    # None if the file is missing, binary or too large to load.
    data: bytes | None
    # Whether the session's own commands or hooks, and nobody else, have changed it since the model saw it.
    rewritten: bool = False


class Change(Struct, frozen=True):
    data: bytes
    summary: str
    # Whether it changes only a notebook's cells, so that a diff of their text shows all of it.
    by_cell: bool = False


class FileChanger(Struct, Generic[A], frozen=True):
    """Provides a file tool's `propose`, `versions` and `run`, given a function that plans its change."""

    path_of: Callable[[A], str]
    plan: Callable[[A, Target, Redactor], Change]
    creates: bool

    def propose(self, args: A, ctx: Context) -> Proposal:
        target = self._inspect(args, ctx)
        diff = _diff(target, self._checked_plan(args, target, ctx), ctx)
        return Proposal(Preview("diff", diff, path=clean(str(target.path))), target.digest)

    def versions(self, args: A, ctx: Context) -> FileVersions:
        target = self._inspect(args, ctx)
        change = self._checked_plan(args, target, ctx)
        check_comparable(target, change.by_cell)
        return {clean(str(target.path)): (target.data, change.data)}

    async def run(self, args: A, ctx: Context) -> Output:
        async with locks.holding(lambda: [paths.resolve(self.path_of(args), ctx, creates=self.creates)]):
            return await run_shielded(lambda: self._apply(args, ctx))

    def _apply(self, args: A, ctx: Context) -> Output:
        target = self._inspect(args, ctx)
        # The gate checked this too, but another session may have written since.
        if ctx.approved not in (None, target.digest):
            raise Stale(
                f"{target.name} changed after the user approved this, so nothing was written. "
                "Read it, then call again."
            )
        change, path = self._checked_plan(args, target, ctx), target.path
        data = ctx.edited.get(clean(str(path)), change.data)
        written = Written(target.data, data)
        if data != target.data:
            with paths.as_tool_errors("write", path, ctx):
                in_place = not locks.is_linked_to_cache(path)
                replace_contents(path, data, in_place=in_place, check=lambda: _require_unchanged(target))
        if data != change.data:
            edit = UserEdit(path, target.name, change.data, data)
            note, known = edit.report(ctx)
            diff = edit.diff(text_of(target), ctx) or None
            return Output(
                f"{change.summary}\n{note}", seen=seen_after(target, known), diff=diff, written=written
            )
        notes = [change.summary, *warnings(path, target.data, change.data, ctx.redactor)]
        diff = _diff(target, change, ctx)
        return Output("\n".join(notes), seen=seen_after(target, data), diff=diff, written=written)

    def _inspect(self, args: A, ctx: Context) -> Target:
        path = paths.resolve(self.path_of(args), ctx, creates=self.creates)
        return inspect(path, ctx, creates=self.creates)

    def _checked_plan(self, args: A, target: Target, ctx: Context) -> Change:
        change = self.plan(args, target, ctx.redactor)
        check_placeholders(target.data, change.data, ctx.redactor)
        return change


def inspect(path: Path, ctx: Context, *, creates: bool) -> Target:
    """Reads a file to change. Refuses one that someone else has changed since the model saw it."""
    name = paths.show(path, ctx)
    with paths.as_tool_errors("change", path, ctx):
        try:
            with content.open_regular(path) as file:
                data, current = content.load(file)
        except FileNotFoundError:
            if creates:
                return Target(path, name, exists=False, digest="absent", data=None)
            raise
    key = clean(str(path))
    rewritten = ctx.seen.get(key) not in (None, "", current)
    if rewritten and (data is None or ctx.own_versions.get(key) != content_id(data)):
        raise _stale(name)
    is_text = data is not None and not content.is_binary(data[: content.SNIFF_BYTES])
    return Target(path, name, True, current, data if is_text else None, rewritten)


def require_seen(target: Target) -> None:
    """Refuses a change that does not match the file's text, if the model has not seen that text."""
    if target.rewritten:
        raise _stale(target.name)


def editable(target: Target) -> bytes:
    if target.data is None:
        raise ToolError(
            f"{target.name} is binary or larger than {content.MAX_WHOLE_BYTES // 10**6} MB. "
            "Change it with a shell command."
        )
    return target.data


def check_comparable(target: Target, by_cell: bool) -> None:
    """Refuses to give an editor's diff view the versions of a file that it would not show readably."""
    if target.exists and target.data is None:
        raise ToolError(f"{target.name} is binary or very large.")
    if by_cell:
        raise ToolError(f"{target.name} is a notebook.")


def check_placeholders(old: bytes | None, new: bytes, redactor: Redactor) -> None:
    if placeholder := _new_placeholder(decode(old or b""), decode(new), redactor):
        raise ToolError(
            f"Nothing was written: the new text has {placeholder}, which stands for a secret that is "
            "hidden from you. The file would get those words and not the secret. Edit only the text around "
            "it, and leave it out of the old and the new text. To put a secret in a new "
            "place, refer to its variable or ask the user. If you mean the words, join them from parts."
        )


def warnings(path: Path, old: bytes | None, new: bytes, redactor: Redactor) -> list[str]:
    return list(filter(None, [_replacement_warning(old, new), syntax.warning(path, old, new, redactor)]))


def seen_after(target: Target, data: bytes) -> dict[str, str]:
    """Returns the digest by which the model knows a file that it wrote, unless it has not seen all of it."""
    # A file too large to load is fingerprinted by size and time, so its digest is not known here.
    known = digest(data) if len(data) <= content.MAX_WHOLE_BYTES else ""
    return {} if target.rewritten else {clean(str(target.path)): known}


def text_of(target: Target) -> str | None:
    if not target.exists:
        return None
    if target.data is None:
        return "[binary or very large content]\n"
    return decode(target.data)


def compared(target: Target, change: Change) -> tuple[str | None, str]:
    """Returns the texts before and after a change, for its diff."""
    if change.by_cell and target.data:
        old, new = (Notebook.parse(target.path, data) for data in (target.data, change.data))
        if old and new:
            return notebook_text.for_diff(old, new)
    return text_of(target), decode(change.data)


def _require_unchanged(target: Target) -> None:
    """Refuses to write over a save that the user made while the new content was going to disk."""
    if content.differs(str(target.path), target.digest) if target.exists else os.path.lexists(target.path):
        raise _stale(target.name)


def _stale(name: str) -> Stale:
    return Stale(
        f"{name} has changed since you last saw it, so nothing was written. "
        "Use read_file to read it again, then redo your change."
    )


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


def _replacement_warning(old: bytes | None, new: bytes) -> str | None:
    """Returns a warning if the change adds U+FFFD. That may be intended, so the file is still written."""
    if decode(new).count("\ufffd") <= decode(old or b"").count("\ufffd"):
        return None
    return (
        "Warning: \ufffd was written as that very character. If you copied it from text that is not UTF-8, "
        "the original characters are missing here: copy them with a shell command."
    )


def _diff(target: Target, change: Change, ctx: Context) -> str:
    return diffs.unified(target.name, *compared(target, change), ctx.redactor)
