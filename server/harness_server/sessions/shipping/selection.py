"""Lists the files that could be committed, and says which are the session's. Does blocking I/O."""

import hashlib
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from harness_protocol.errors import Conflict
from harness_protocol.limits import MAX_COMMIT_FILES
from harness_protocol.shipping import UncommittedFile
from harness_server.common.file_list import readable_list
from harness_server.common.text import clean, plural
from harness_server.permissions.paths import is_secret
from harness_server.sessions.shipping.checkout import Repository
from harness_server.state.file_changes import Steps, enclosing
from harness_server.workspace import git_diff
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.checkpoints.disk import version_on_disk
from harness_server.workspace.checkpoints.values import is_folder
from harness_server.workspace.git_diff import Change, Side
from harness_server.workspace.worktrees import Worktree

MIXED = "also holds changes that are not this session's"
_EARLIER = "also holds uncommitted work from before this session's"
_OTHERS = "not changed by this session"
_SECRET = "may hold secrets"
# Larger files are not compared with what git has, and so count as holding others' changes.
_MAX_COMPARED = 50_000_000


class Candidate(Struct, frozen=True):
    change: Change
    is_own: bool
    note: str | None


class Selection(Struct, frozen=True):
    """The files to commit, as they are in `folder`, on top of the commit `parent`."""

    folder: Path
    parent: str | None
    branch: str | None
    files: list[UncommittedFile]
    chosen: list[Change]
    warnings: list[str]

    def fingerprint(self) -> list[object]:
        versions = [each.new and version_on_disk(str(self.folder / each.name)) for each in self.chosen]
        return [self.parent, self.branch, [each.name for each in self.chosen], versions]


def in_project(
    repo: Repository,
    steps: Mapping[str, Steps],
    checkpoints: Checkpoints,
    paths: Collection[str] | None,
    *,
    accepted_only: bool,
) -> Selection:
    """Selects among the checkout's uncommitted changes. `steps` are the session's, by name."""
    repo.require_nothing_unfinished()
    parent, branch = repo.resolve("HEAD"), repo.branch()
    committed = git_diff.versions_in(repo.top, parent) if parent else {}
    listed = git_diff.changes(repo.top, parent, None)
    # A rename is a deletion and an addition, which git pairs again by itself.
    names = {side.name for each in listed for side in (each.old, each.new) if side}
    kept = {each.name for each in listed if each.new}
    candidates, nested = [], []
    for name in sorted(names):
        if os.path.lexists(repo.top / name / ".git") or (
            name in committed and committed[name].mode == git_diff.SUBMODULE and name in kept
        ):
            nested.append(name)
            continue
        is_file = name in kept and (os.path.islink(repo.top / name) or os.path.isfile(repo.top / name))
        change = Change(name, committed.get(name), Side(name) if is_file else None)
        if change.old or change.new:
            candidates.append(_attribute(repo.top, change, steps.get(name, ()), checkpoints, accepted_only))
    warnings = [] if branch else ["HEAD is detached, so the commit will be on no branch."]
    found = _select(repo.top, parent, branch, candidates, paths, warnings + _about_nested(nested))
    partly_staged = {each.name for each in listed if each.staged}
    if replaced := [each.name for each in found.chosen if each.name in partly_staged]:
        names_text = readable_list(replaced, None)
        found.warnings.append(clean(f"What is on disk takes the place of what is staged of {names_text}."))
    return found


def in_worktree(repo: Repository, tree: Worktree, paths: Collection[str] | None) -> Selection:
    """Selects among a worktree's unaccepted changes."""
    pending = tree.pending()
    if tree.plan(pending).marked:
        raise Conflict("The worktree has conflicts from its last update. Settle them first.", kind="git")
    # The project's latest commit is the parent only if that takes back none of its changes.
    for parent in (repo.resolve("HEAD") or tree.start_commit(), tree.start_commit()):
        committed = git_diff.versions_in(repo.top, parent)
        blobs = {name: side.blob for name, side in committed.items()}
        mixed = {name for name, old, _ in pending.differences if (old and old.split()[1]) != blobs.get(name)}
        if not mixed:
            break
    submodules = {name for name, side in committed.items() if side.mode == git_diff.SUBMODULE}
    candidates = [
        Candidate(
            Change(name, committed.get(name), Side(name) if new else None),
            True,
            _EARLIER if name in mixed else None,
        )
        for name, _, new in pending.differences
        if (new or name in committed) and not enclosing(name, submodules)
    ]
    nested = sorted({found for each in pending.differences if (found := enclosing(each.name, submodules))})
    return _select(tree.path, parent, None, candidates, paths, _about_nested(nested))


def _about_nested(names: list[str]) -> list[str]:
    return [clean(f"{name} is a repository of its own. Commit its changes with git.") for name in names[:20]]


def _select(
    folder: Path,
    parent: str | None,
    branch: str | None,
    candidates: list[Candidate],
    paths: Collection[str] | None,
    warnings: list[str],
) -> Selection:
    files, chosen, wanted = [], [], set(paths or ())
    candidates.sort(key=lambda each: not each.is_own)
    for number, each in enumerate(candidates):
        change, name = each.change, clean(each.change.name)
        if number >= MAX_COMMIT_FILES and name not in wanted:
            continue
        secret = bool(change.new) and is_secret(name)
        earlier = each.note == _EARLIER and not secret
        is_chosen = each.is_own and not (secret or earlier) if paths is None else name in wanted
        status = "deleted" if not change.new else "modified" if change.old else "added"
        note = "; ".join(filter(None, (_SECRET if secret else None, each.note))) or None
        files.append(UncommittedFile(name, status, is_chosen, note, earlier))
        if is_chosen:
            chosen.append(change)
    if partial := [each.path for each in files if each.has_earlier_work and not each.chosen]:
        warnings.append(f"The commit will lack this session's changes to {readable_list(partial, None)}.")
    if unlisted := len(candidates) - len(files):
        warnings.append(f"This list leaves out {plural(unlisted, 'more file')}, for a later commit.")
    return Selection(folder, parent, branch, files, chosen, warnings)


def _attribute(
    top: Path, change: Change, steps: Steps, checkpoints: Checkpoints, accepted_only: bool
) -> Candidate:
    """Follows the session's steps back from the file on disk. If they reach HEAD, it is all theirs."""

    def is_committed(version: str | None) -> bool:
        version = None if is_folder(version) else version
        if not version or not change.old:
            return not version and not change.old
        with suppress(CheckpointError, OSError), checkpoints.open(version) as file:
            data = file.read(_MAX_COMPARED)
            algorithm = "sha1" if len(change.old.blob or "") == 40 else "sha256"
            forms = (b"blob %d\0%s" % (len(each), each) for each in (data, data.replace(b"\r\n", b"\n")))
            return any(hashlib.new(algorithm, each).hexdigest() == change.old.blob for each in forms)
        return False

    if not steps:
        return Candidate(change, False, _OTHERS)
    version = None
    with suppress(OSError):
        version = version_on_disk(str(top / change.name)) if change.new else None
    if version != steps[-1].after and (accepted_only or is_committed(steps[-1].after)):
        return Candidate(change, False, MIXED if accepted_only else _OTHERS)
    for step in reversed(steps):
        if step.uncertain:
            return Candidate(
                change,
                not all(each.uncertain for each in steps),
                "may hold changes that are not this session's",
            )
        if step.after != version:
            break
        if is_committed(version := step.before):
            return Candidate(change, True, None)
    # An edit on top of the session's belongs with it. Work that the session found there may be unrelated.
    began_clean = any(is_committed(version) for step in steps for version in (step.before, step.after))
    return Candidate(change, True, MIXED if began_clean else _EARLIER)
