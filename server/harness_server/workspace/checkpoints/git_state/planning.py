"""Plans the undo of one git folder: its objects, then its refs and checkouts, then its other files."""

import errno
import os
import time
from collections.abc import Collection, Mapping, Sequence

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_or_empty
from harness_server.workspace.checkpoints.git_state.checkouts import Checkout
from harness_server.workspace.checkpoints.git_state.folder import Contents, GitFolder, GitPlan
from harness_server.workspace.checkpoints.git_state.objects import Objects, is_object, is_oid
from harness_server.workspace.checkpoints.git_state.refs import Refs, current_values, linked
from harness_server.workspace.checkpoints.git_state.whole import SCRATCH, remove_whole, restore_whole
from harness_server.workspace.checkpoints.ref_values import PACKED, is_ref, moves_on_disk
from harness_server.workspace.checkpoints.storage import MissingObject
from harness_server.workspace.checkpoints.values import CheckpointError, FileChange, is_folder

_LOCK_SECONDS = 1.0
_REFTABLE = lazy_regex(r"(worktrees/[^/]+/)?reftable/.*")
# Git does not recognise a repository without these folders.
_REQUIRED = ("objects", "refs")


def plan(
    checkpoints: Contents,
    git_folder: str | os.PathLike[str],
    changes: Sequence[FileChange],
    staying: Collection[str] = (),
) -> GitPlan:
    """Plans to revert a turn's `changes`, given in order, inside one git folder. Does blocking I/O.

    `staying` are the project's files whose changes are not taken back.
    Raises `CheckpointError` if undo should be run again later, as when the user's git holds a lock.
    """
    path, whole = os.fspath(git_folder), GitPlan()
    for each, its_changes in _by_repository(path, changes).items():
        folder = GitFolder(checkpoints, each, its_changes)
        try:
            _plan_repository(folder, staying)
            writes = [
                FileChange(folder.full(n), folder.now(n), folder.targets[n]) for n in sorted(folder.targets)
            ]
            whole.moves += moves_on_disk(writes, checkpoints.content, path)
        except OSError as error:
            raise CheckpointError(f"Cannot read {each}: {error.strerror}. Try again.") from error
        except CheckpointError as error:
            if not _is_lasting(error.__cause__):
                raise
            whole.left[each] = str(error.__cause__ if isinstance(error.__cause__, MissingObject) else error)
            continue
        _wait_for_locks(folder)
        whole.writes += (FileChange(write.path, write.after, write.before) for write in writes)
        where = "" if each == path else f"submodule {each.removeprefix(f'{path}/modules/')}: "
        whole.done += (where + line for line in folder.plan.done)
        whole.left |= folder.plan.left
    return whole


def plan_all(
    checkpoints: Contents, changes: Mapping[str, Sequence[FileChange]], staying: Collection[str]
) -> dict[str, GitPlan]:
    """Plans several git folders. A worktree or submodule keeps its `.git` file if its git folder stays."""
    plans = {folder: plan(checkpoints, folder, each, staying) for folder, each in changes.items()}
    left = {path: reason for each in plans.values() for path, reason in each.left.items()}
    for folder in plans:
        named = os.fsdecode(read_or_empty(folder)).removeprefix("gitdir: ").strip()
        if named and (target := os.path.normpath(os.path.join(folder, "..", named))) in left:
            plans[folder] = GitPlan(left={folder: left[target]})
    return plans


def _is_lasting(cause: BaseException | None) -> bool:
    """Whether trying again would not help, as it would after a full disk."""
    is_unreadable = isinstance(cause, OSError) and cause.errno in (errno.EACCES, errno.EINVAL, errno.ELOOP)
    return is_unreadable or isinstance(cause, MissingObject)


def _by_repository(path: str, changes: Sequence[FileChange]) -> dict[str, list[FileChange]]:
    """Sorts changes into those of the repository and those of each submodule, under `modules/`."""
    changed = {change.path for change in changes}
    heads = [change for change in changes if change.path == f"{path}/HEAD"]
    if heads and (heads[0].before is None) != (heads[-1].after is None):
        # The repository comes or goes as a whole.
        return {path: list(changes)}
    found: dict[str, list[FileChange]] = {path: []}
    for change in changes:
        owner = place = path
        for part in change.path[len(path) + 1 :].split("/"):
            place = f"{place}/{part}"
            if place.startswith(f"{owner}/modules/") and (
                place in found or f"{place}/HEAD" in changed or os.path.isfile(f"{place}/HEAD")
            ):
                owner = place
        found.setdefault(owner, []).append(change)
    return found


def _plan_repository(folder: GitFolder, staying: Collection[str]) -> None:
    if folder.was_created("HEAD"):
        remove_whole(folder, "", "the repository")
    elif folder.was_deleted("HEAD"):
        _plan_deleted(folder, staying)
    elif folder.exists("HEAD"):
        _plan_changes(folder, staying)
    elif any(is_object(name) or is_ref(name) or name in ("HEAD", "index") for name in folder.files):
        folder.leave("", "it is no longer a repository")
    else:
        # A `.git` file, or a folder of that name that never was a repository.
        folder.plan.done += (name or "the .git file" for name in sorted(folder.files) if folder.revert(name))
        _plan_folders(folder)


def _plan_deleted(folder: GitFolder, staying: Collection[str]) -> None:
    """Plans to bring back a deleted repository, and then to take back what was done to it before."""
    contents, path = folder.contents, folder.path
    last = {change.path: change for change in folder.changes}
    # With only the deletions, the repository comes back with all its objects, on which others' work may rest.
    deletion = GitFolder(contents, path, [change for change in last.values() if not change.after])
    is_restored = restore_whole(deletion, "", "the repository")
    folder.plan, targets = deletion.plan, deletion.targets
    if not is_restored:
        return
    # The files' versions are from different moments, so a packed ref may be out of date.
    restored = GitFolder(contents, path, deletion.changes, targets)
    refs, found = Refs(restored, Objects(restored)), current_values(restored)
    wanted = {name: moves[-1][0] for name, moves in deletion.moves.items()}
    stale = (name for name in sorted({*found, *wanted}) if wanted and found.get(name) != wanted.get(name))
    refs.targets = {name: wanted.get(name) for name in stale}
    refs.write()
    targets |= restored.targets
    changes = [change for change in folder.changes if change.after or change is not last[change.path]]
    if changes:
        earlier = GitFolder(contents, path, changes, targets)
        earlier.plan = folder.plan
        _plan_changes(earlier, staying)
        targets |= earlier.targets
    for name, version in targets.items():
        folder.write(name, version)


def _plan_changes(folder: GitFolder, staying: Collection[str]) -> None:
    objects = Objects(folder)
    objects.plan()
    refs = Refs(folder, objects)
    refs.choose()
    checkouts, decided = _checkouts(folder, refs, objects)
    tables = sorted(filter(_REFTABLE.fullmatch, folder.files))
    # The reftable format keeps all refs in one stack of binary files, which can only go back as a whole.
    if not all(folder.is_as_left(name) and len(folder.steps[name]) == 1 for name in tables):
        if not all(map(folder.is_back, tables)):
            folder.leave("reftable", "a ref has moved since")
        for checkout in checkouts:
            checkout.stay("a ref has moved since")
    elif [name for name in tables if folder.revert(name)]:
        folder.plan.done.append("the refs")
    for checkout in checkouts:
        checkout.choose()
    refs.plan()
    for checkout in checkouts:
        checkout.plan()
    refs.plan_stash(staying)
    refs.write()
    decided |= {PACKED, *tables}.union(*(checkout.names for checkout in checkouts))
    _plan_other_files(folder, objects, sorted(folder.files - decided))
    _plan_folders(folder)


def _checkouts(folder: GitFolder, refs: Refs, objects: Objects) -> tuple[list[Checkout], set[str]]:
    """Plans the worktrees that the turn added or removed. Returns the others, and the files dealt with."""
    checkouts, decided = [Checkout(folder, "", refs, objects)], set()
    changed = {name.split("/")[1] for name in folder.files if name.startswith("worktrees/")}
    for name in sorted({*folder.listed("worktrees"), *changed}):
        top, head = f"worktrees/{name}", f"worktrees/{name}/HEAD"
        if folder.was_created(head):
            entry = folder.line(folder.now(f"{top}/gitdir")) or ""
            entry = os.path.normpath(os.path.join(folder.full(top), entry))
            if os.path.isfile(entry) and not entry.startswith(f"{os.path.dirname(folder.path)}/"):
                folder.leave(top, "its files are outside the project. `git worktree remove` removes it")
            elif remove_whole(folder, top, f"worktree {name}"):
                head = ""
            if head and (branch := linked(folder.line(folder.now(head)))) in refs.targets:
                refs.hold(branch or "", f"worktree {name} has it checked out")
        elif folder.was_deleted(head):
            commit = refs.resolve(folder.line(folder.before(head)), planned=True)
            if folder.exists("reftable") or (commit and not objects.missing([commit])):
                restore_whole(folder, top, f"worktree {name}")
            else:
                folder.leave(top, "its branch or commit has been deleted since")
        elif folder.exists(head):
            checkouts.append(Checkout(folder, f"{top}/", refs, objects))
            continue
        decided |= {each for each in folder.files if each.startswith(f"{top}/")}
    return checkouts, decided


def _plan_other_files(folder: GitFolder, objects: Objects, names: list[str]) -> None:
    for name in names:
        if name.endswith(".lock"):
            # A git that was killed leaves its lock, which would stop the user's.
            if folder.was_created(name) and folder.is_as_left(name) and folder.write(name, None):
                folder.plan.done.append(f"{name}: removed")
        elif is_object(name) or is_ref(name.removeprefix("logs/")) or SCRATCH.fullmatch(name):
            continue
        elif name.startswith("objects/") and name != "objects/info/alternates":
            # An old commit graph or index of packs could name packs that are gone. Git makes new ones.
            continue
        elif name == "shallow" and not _can_deepen(folder, objects):
            folder.leave(name, "the commits that the turn fetched need it")
        elif folder.revert(name):
            folder.plan.done.append(name)
    for name in filter(SCRATCH.fullmatch, names if folder.targets else ()):
        if folder.is_as_left(name):
            folder.write(name, folder.before(name))


def _can_deepen(folder: GitFolder, objects: Objects) -> bool:
    """Whether the commits that the turn marked as having no parents do have their history."""
    old, new = (set((folder.line(each) or "").split()) for each in folder.steps["shallow"][-1])
    return all(objects.has_history(commit) for commit in new - old if is_oid(commit))


def _plan_folders(folder: GitFolder) -> None:
    """Plans the folders that the writes need, and the removal of new ones that they leave empty."""
    written = [name for name, version in folder.targets.items() if version]
    needed = {name[:at] for name in written for at, letter in enumerate(name) if letter == "/"}
    for name in sorted(folder.steps.keys() - folder.targets.keys(), reverse=True):
        if is_folder(folder.before(name)) and not folder.exists(name):
            if name in _REQUIRED:
                folder.plan.done.append(f"the folder {name}")
            if name in needed or name in _REQUIRED:
                folder.write(name, folder.before(name))
        elif (
            folder.targets and not folder.before(name) and is_folder(folder.now(name)) and name not in needed
        ):
            inside = (os.path.join(name, each) for each in folder.listed(name))
            if name not in _REQUIRED and all(folder.targets.get(each, "stays") is None for each in inside):
                folder.write(name, None)


def _wait_for_locks(folder: GitFolder) -> None:
    names = [name.removeprefix("logs/") for name in folder.targets if not is_object(name)]
    # A commit holds the index's lock from its start, long before it takes its branch's.
    locks = {f"{name}.lock" for name in (*names, "index", "HEAD") if names} - folder.targets.keys()
    deadline = time.monotonic() + _LOCK_SECONDS
    while held := next(filter(folder.exists, sorted(locks)), None):
        if time.monotonic() > deadline:
            raise CheckpointError(
                f"Git is at work in {folder.path}. Try again when it has finished, or delete "
                f"{folder.full(held)} if no git is running."
            )
        time.sleep(0.02)
