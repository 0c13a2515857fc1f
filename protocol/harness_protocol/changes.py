"""The params and results for reviewing a session's changes file by file."""

from typing import Annotated, Literal

from msgspec import Struct

from harness_protocol import values as v
from harness_protocol.events import CheckResult
from harness_protocol.params import DiffOf, InSession, Name, PageSize, PathText, Seq
from harness_protocol.results import ChangedTurn

FileStatus = Literal["added", "deleted", "modified", "renamed"]


class ChangesOf(DiffOf, frozen=True):
    """Selects what `session/diff` shows or, with `worktree`, what `worktree/diff` does."""

    worktree: bool = False

    def __post_init__(self) -> None:
        if self.worktree and self.turn_id:
            raise ValueError("A worktree's changes are not kept by turn. Give `worktree` or `turn_id`")


class ListChanges(ChangesOf, frozen=True):
    """A page has at most 500 files. Pages belong together only if they have the same `version`."""

    offset: Seq = 0
    limit: PageSize = 500


class ChangedFile(Struct, frozen=True):
    """One file's change. `version` identifies it, until the file changes again or the daemon restarts.

    A file that moved and kept most of its lines is `renamed`, from `old_path`. Modes are in octal.
    If its lines cannot be shown, as for a binary file, `note` says why and the counts are 0.
    """

    path: str
    status: Annotated[str, v.one_of(FileStatus)]
    added: int
    removed: int
    version: str
    old_path: str | None
    old_mode: str | None
    new_mode: str | None
    note: str | None


class Reverted(Struct, frozen=True):
    """A file, or one `hunk` of it, that `worktree/revert` took back and `worktree/redo` can put back."""

    revert_id: str
    path: str
    hunk: str | None


class ChangeList(Struct, frozen=True):
    """A page of the `total` changed files. A path is relative to `root`, unless it is outside it.

    `turns` and `in_dependencies`, the number of files not listed because they are installed packages, are
    for a session's changes. The rest are a worktree's, as in `WorktreeDiff`, whose `version` this then is.
    """

    root: str
    files: list[ChangedFile]
    total: int
    next_offset: int | None
    version: str | None
    turns: list[ChangedTurn] = []
    in_dependencies: int = 0
    conflicts: dict[str, str] = {}
    restorable_until: str | None = None
    reverted: list[Reverted] = []


class DiffOfFile(ChangesOf, frozen=True, kw_only=True):
    """Selects a file of `changes/list` by its `path` and `version`. `offset` is a part's `next_offset`."""

    path: PathText
    file_version: Name
    offset: Seq = 0


class DiffPart(Struct, frozen=True):
    """Part of one file's hunks. It ends inside a line only if that line is longer than a part."""

    diff: str
    next_offset: int | None
    lines_left: int


class RevertInWorktree(InSession, frozen=True):
    """Selects a file of `changes/list`, or its hunk with this `@@ … @@` header, to take back."""

    path: PathText
    file_version: Name
    hunk: Name | None = None


class RedoInWorktree(InSession, frozen=True):
    revert_id: Name


class LastChecks(Struct, frozen=True):
    """The last verdict, and the results of the last turn that ran checks, each with the end of its output.

    `changed_since` names up to 100 of the `changed_count` files under review that changed after those ran.
    """

    verdict: Annotated[str, v.one_of(v.Verdict)] | None
    verdict_reason: str | None
    results: list[CheckResult]
    changed_since: list[str]
    changed_count: int
