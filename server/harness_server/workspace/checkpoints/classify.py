"""Sorts changed paths into those that checks cover, and git's own files, ignored files and folders."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from harness_server.common.safe_files import read_or_empty
from harness_server.workspace import git_index
from harness_server.workspace.checkpoints.values import FileChange, is_folder

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Ignore rules, each with the folder that its patterns start from. Later ones win.
_Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]


def classify(root: Path, changes: Sequence[FileChange]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the paths that checks do not cover, and the git folders among them. Does blocking I/O."""
    ignored, git_folders, is_ignored = [], set(), _ignore_test(root)
    own = own_git_folder(root)
    for change in changes:
        above, found, _ = f"{change.path}/".partition("/.git/")
        folder = own if own and f"{change.path}/".startswith(f"{own}/") else found and f"{above}/.git"
        if folder:
            git_folders.add(folder)
        only_folder = all(version is None or is_folder(version) for version in (change.before, change.after))
        if folder or only_folder or is_ignored(change.path):
            ignored.append(change.path)
    return tuple(ignored), tuple(sorted(git_folders))


def own_git_folder(root: Path) -> str | None:
    """Returns the main git folder of the checkout at `root`, if a `.git` file puts it somewhere else."""
    if not os.path.isfile(root / ".git"):
        return None
    folder = Path(os.path.realpath(git_index.git_folder(str(root))))
    main = folder.parent.parent if folder.parent.name == "worktrees" else folder
    return None if root.is_relative_to(main) else str(main)


def _ignore_test(root: Path) -> Callable[[str], bool]:
    start = str(git_index.find_top(root) or root)

    @cache
    def scope(folder: str) -> tuple[str, _Rules | None]:
        """Returns a folder's repository and its rules, or None for the rules if it is ignored."""
        top, rules = (folder, ()) if folder == start else scope(os.path.dirname(folder))
        if rules is None or (folder != start and _matches(rules, f"{folder}/")):
            return top, None
        sources = [f"{folder}/.gitignore", f"{folder}/.ignore"]
        if folder == start or os.path.lexists(f"{folder}/.git"):
            top, rules, sources = (
                folder,
                (),
                [git_index.personal_rules(), git_index.exclude_file(folder), *sources],
            )
        text = b"\n".join(map(read_or_empty, sources)).strip()
        return top, (*rules, (folder, _parse(text))) if text else rules

    def is_ignored(path: str) -> bool:
        if not path.startswith(f"{start}/"):
            return False
        folder, name = os.path.split(path)
        top, rules = scope(folder)
        return (rules is None or _matches(rules, path)) and name not in git_index.tracked(top).names_in(
            folder
        )

    return is_ignored


def _matches(rules: _Rules, path: str) -> bool:
    verdicts = (spec.check_file(path[len(folder) + 1 :]).include for folder, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


@cache
def _parse(text: bytes) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(text.decode("utf-8-sig", "surrogateescape").splitlines())
