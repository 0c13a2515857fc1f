"""A session worktree's lifecycle: create, diff, accept, update, discard and restore."""

import json
import os
import re
import secrets
import shutil
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from harness_protocol.home import Home
from harness_server.common.removal import remove_folder
from harness_server.common.safe_files import write_private
from harness_server.common.text import clean
from harness_server.workspace.checkpoints.disk import version_on_disk
from harness_server.workspace.checkpoints.restoring import Write
from harness_server.workspace.checkpoints.transaction import Transaction
from harness_server.workspace.worktrees import local_files, repository, reverts, trash
from harness_server.workspace.worktrees.copying import Copier
from harness_server.workspace.worktrees.git import WorktreeError, check_version
from harness_server.workspace.worktrees.reverts import Revert
from harness_server.workspace.worktrees.shadow import PROJECT_SUFFIX, Difference, ShadowRepo, check_sizes
from harness_server.workspace.worktrees.writing import Patch

MAX_CONFLICTS_NAMED = 20
# Files in a worktree's state folder. The first names the origin until the worktree is whole.
_UNFINISHED, _NEEDS_SETUP = "unfinished", "needs-setup"
_DISCARD = "Run `harness worktree discard --yes` with the session's id."


class PendingChanges(Struct, frozen=True):
    """The changes in a worktree since it was created, or last accepted."""

    tree: str
    differences: list[Difference]


class Merge(Struct, frozen=True):
    """The result of merging a worktree with its project: the files to write, and any conflicts."""

    # The merge base once it is written.
    tree: str
    differences: list[Difference]
    # The reason for each conflict, by file name.
    conflicts: dict[str, str]
    # Whether the worktree still has unresolved conflicts from an earlier update.
    marked: bool = False


def format_conflicts(conflicts: Mapping[str, str]) -> str:
    rows = [f"\n- {name}: {reason}" for name, reason in islice(conflicts.items(), MAX_CONFLICTS_NAMED)]
    more = len(conflicts) - len(rows)
    return clean("".join(rows)) + (f"\n- and {more} more" if more else "")


class _Notes(Struct):
    """A worktree's saved state, in notes.json. Forks share a worktree, so it is in no session's log."""

    # The worktree's git folder in the repository, and the commit that it started at.
    git_folder: str
    commit: str
    # The merge base: the last tree that both sides had in common.
    base: str
    # Files to include even if git ignores them.
    also: list[str] = field(default_factory=list)
    # A write of the first release's that was cut off: its folder, its differences, and the base after it.
    writing: tuple[str, list[Difference], str] | None = None
    # The dependency folders and `.env` files, which each side keeps to itself. No tree holds them.
    local: list[str] = field(default_factory=list)
    # The time stamp of each `.env` file's copy, and the reason for each of `local` that could not be copied.
    env_stamps: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


class Worktrees:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._locks: dict[Path, threading.RLock] = {}
        self._origin_locks: dict[Path, threading.RLock] = {}

    def prune_discarded(self) -> None:
        """Deletes the discarded worktrees that have expired. Does blocking I/O."""
        trash.Trash(self._home.worktrees / trash.FOLDER).prune()

    def prune_unfinished(self) -> None:
        """Deletes the worktrees that a killed daemon left half made. Does blocking I/O."""
        for marker in self._home.state.glob(f"worktrees/*/{_UNFINISHED}"):
            with suppress(OSError, WorktreeError):
                origin = Path(os.fsdecode(marker.read_bytes()))
                self.at(self._home.worktrees.resolve() / marker.parent.name, origin).remove_if_unfinished()

    def new(self, folder: Path, tag: str | None = None) -> "Worktree":
        """Picks the path, fixed by any `tag`, of a new worktree for `folder`, without creating it. Blocks."""
        check_version()
        top = repository.top_of(folder)
        name = re.sub(r"[^A-Za-z0-9]+", "-", top.name).strip("-")[:40] or "project"
        return self.at(self._home.worktrees.resolve() / f"{name}-{tag or secrets.token_hex(4)}", top)

    def at(self, path: Path, origin: Path) -> "Worktree":
        lock = self._locks.setdefault(path, threading.RLock())
        origin_lock = self._origin_locks.setdefault(origin, threading.RLock())
        return Worktree(path, origin, self._home.state / "worktrees" / path.name, lock, origin_lock)


class Worktree:
    """A session's git worktree, with the operations that merge its changes to and from the project.

    Every method does blocking I/O, holds the worktree's lock and then one shared by the `origin`'s worktrees,
    and raises only `WorktreeError`.
    """

    def __init__(
        self, path: Path, origin: Path, state: Path, lock: threading.RLock, origin_lock: threading.RLock
    ) -> None:
        self.path = path
        # The top of the checkout that it was made from, and that its changes go to.
        self.origin = origin
        self._state = state
        self._lock, self._origin_lock = lock, origin_lock
        self._shadow = ShadowRepo(state / "git")
        self._trash = trash.Trash(path.parent / trash.FOLDER)

    @property
    def exists(self) -> bool:
        return self.path.is_dir() and (self._state / "notes.json").exists()

    @property
    def needs_setup(self) -> bool:
        return (self._state / _NEEDS_SETUP).exists() and self.exists

    def make(self, also: Collection[str], *, dependencies: bool = True) -> bool:
        """Creates the worktree as a copy of the project, plus ignored files `also`. False if it exists."""
        # Copying dependencies takes seconds, for which the origin's other worktrees must not wait.
        with self._locked("make", origin=False):
            if self.exists:
                return False
            self._check_origin()
            repository.top_of(self.origin)
            self.remove()
            try:
                with self._origin_lock:
                    notes, env_files = self._check_out(_names(also, self.origin))
                notes.left_out = Copier(self.origin, self.path).copy(
                    notes.local if dependencies else env_files
                )
                notes.env_stamps = {name: _stamp(self.path / name) for name in env_files}
                (self._state / _NEEDS_SETUP).touch()
                self._save_notes(notes)
                (self._state / _UNFINISHED).unlink()
            except BaseException:
                self.remove()
                raise
            return True

    def _check_out(self, also: set[str]) -> tuple[_Notes, list[str]]:
        """Creates the worktree without its local files. Returns its unsaved notes, and its `.env` files."""
        self._state.mkdir(0o700, parents=True)
        write_private(self._state / _UNFINISHED, os.fsencode(self.origin))
        self.path.parent.mkdir(0o700, exist_ok=True)
        self._shadow.create()
        listed = self._present(self._listed(), ())
        # Telling tracked files from the rest costs another listing, which only a `.env` file needs.
        tracked = self._listed(untracked=False) if any(map(local_files.is_env_file, listed)) else ()
        dependencies, env_files = local_files.find(self.origin, listed, tracked)
        local = [*env_files, *dependencies]
        names = local_files.without(listed, local) | self._present(also, local)
        base = self._shadow.save(self.origin, "project", names)
        git_folder = repository.link(self.origin, self.path)
        self._shadow.check_out(base, self.path, "worktree")
        return _Notes(str(git_folder), repository.head(self.path), base, local=local), env_files

    def remove_if_unfinished(self) -> None:
        with self._locked("remove", origin=False):
            if (self._state / _UNFINISHED).exists() and not (self._state / "notes.json").exists():
                self.remove()

    def finish_setup(self) -> None:
        with self._locked("set up", origin=False):
            (self._state / _NEEDS_SETUP).unlink(missing_ok=True)

    def local(self) -> list[str]:
        """Returns the dependency folders and `.env` files that are the worktree's own, copied or not."""
        with self._locked("read", origin=False):
            return self._read_notes().local if self.exists else []

    def left_out(self) -> dict[str, str]:
        """Returns the reason for each dependency folder or `.env` file that could not be copied."""
        with self._locked("read", origin=False):
            return self._read_notes().left_out

    def changed_env_files(self) -> list[str]:
        with self._locked("read", origin=False):
            stamps = self._read_notes().env_stamps
            return [name for name, stamp in stamps.items() if _stamp(self.path / name) != stamp]

    def include(self, paths: Iterable[Path]) -> None:
        """Includes these files of the worktree in its changes from now on, even if git ignores them."""
        with self._locked("read"):
            notes = self._notes()
            names = _names(paths, self.path) - set(notes.also)
            if new := {name for name in names if not local_files.is_in_dependencies(self.path, name)}:
                notes.also += sorted(new)
                self._save_notes(notes)

    def pending(self) -> PendingChanges:
        with self._locked("read"):
            notes = self._notes()
            if not (self.path / ".git").exists():
                # Otherwise a folder that was removed and recreated would look like every file being deleted.
                raise WorktreeError(
                    f"{self.path} has lost its .git, so it may not be whole. Take what you want from it, "
                    "then discard it.",
                    cli_advice=_DISCARD,
                )
            env = repository.as_worktree(Path(notes.git_folder))
            if not os.path.isdir(env["GIT_DIR"]):
                raise WorktreeError(
                    f"The repository {env['GIT_DIR']} is gone. Put it back; or take what you want from "
                    f"{self.path}, then discard it.",
                    cli_advice=_DISCARD,
                )
            names = {*repository.names(self.path, env, self._shadow.env), *notes.also}
            known = self._shadow.sizes(notes.base)
            names = repository.present(self.path, local_files.without(names | known.keys(), notes.local))
            _check_changes(self.path, names, known)
            tree = self._shadow.save(self.path, "worktree", names)
            return PendingChanges(tree, self._shadow.differences(notes.base, tree))

    def plan(self, pending: PendingChanges) -> Merge:
        with self._locked("merge"):
            if not pending.differences:
                return Merge(pending.tree, [], {})
            base = self._notes().base
            names = self._in_origin(self._shadow.names(base) | self._shadow.names(pending.tree))
            project = self._shadow.save(self.origin, "project", names)
            merged = self._shadow.merge(base, pending.tree, project)
            marked = self._shadow.unresolved(base, pending.tree, pending.differences)
            differences = self._shadow.differences(project, merged.tree)
            return Merge(pending.tree, differences, merged.conflicts | marked, bool(marked))

    def writes(self, merge: Merge, *, update: bool = False) -> tuple[Patch, list[Write]]:
        """Returns the writes that accept a merge, or update the worktree with it. One moves the base."""
        with self._locked("update" if update else "accept"):
            notes = json.dumps(asdict(replace(self._notes(), base=merge.tree))).encode()
            patch = Patch.load(self._shadow, self.path if update else self.origin, merge.differences)
            path = os.path.realpath(self._state / "notes.json")
            return patch, [*patch.writes(), Write(path, version_on_disk(path), patch.add(notes, 0o100600))]

    def move_base(self, merge: Merge) -> None:
        """Records a merge that has no file to write."""
        with self._locked("update"):
            self._save_notes(replace(self._notes(), base=merge.tree))

    def plan_update(self, pending: PendingChanges) -> Merge:
        """Plans to merge the project's changes into the worktree, with any conflicts marked there."""
        with self._locked("update"):
            base = self._notes().base
            if unresolved := self._shadow.unresolved(base, pending.tree, pending.differences):
                name, reason = min(unresolved.items())
                raise WorktreeError(f"Resolve the last update's conflicts first. As for {name}: {reason}.")
            known = self._shadow.sizes(base)
            names = self._in_origin(known.keys() | self._shadow.names(pending.tree))
            _check_changes(self.origin, names, known)
            project = self._shadow.save(self.origin, "project", names)
            merged = self._shadow.merge(base, pending.tree, project)
            differences = self._shadow.differences(pending.tree, merged.tree)
            marked, conflicts = {each.name for each in differences}, dict(merged.conflicts)
            for name, entry in merged.theirs.items():
                if name not in marked:
                    differences.append(Difference(name + PROJECT_SUFFIX, None, entry))
                    conflicts[name] = f"{conflicts[name]}; the project's version is {name}{PROJECT_SUFFIX}"
            return Merge(project, differences, conflicts)

    def text(self, differences: list[Difference], limit: int, hide: Callable[[str], str]) -> str:
        with self._locked("read"):
            return Patch.load(self._shadow, self.origin, differences).text(limit, hide)

    def entries(self, pending: PendingChanges) -> dict[str, str]:
        """Returns the "MODE OBJECT_ID" entry of every file in the worktree, by name."""
        with self._locked("read", origin=False):
            return self._shadow.entries(pending.tree)

    def contents(self, entries: Collection[str | None]) -> dict[str, bytes]:
        with self._locked("read", origin=False):
            return self._shadow.contents(entries) if any(entries) else {}

    def store(self, data: bytes, mode: int) -> str:
        """Keeps a computed content, and returns its entry."""
        with self._locked("change", origin=False):
            return f"{mode:o} {self._shadow.store(data)}"

    def reverts(self) -> list[Revert]:
        with self._locked("read", origin=False):
            return reverts.read(self._state)

    def revert_writes(self, differences: list[Difference], revert: Revert) -> tuple[Patch, list[Write]]:
        """Returns the writes of a new revert, or of a recorded one's redo. One updates the record."""
        with self._locked("change", origin=False):
            known = reverts.read(self._state)
            kept = [each for each in known if each != revert] if revert in known else [revert, *known]
            patch = Patch.load(self._shadow, self.path, differences)
            path = os.path.realpath(self._state / reverts.FILE)
            record = Write(path, version_on_disk(path), patch.add(reverts.encode(kept), 0o100600))
            return patch, [*patch.writes(), record]

    def start_commit(self) -> str:
        with self._locked("read", origin=False):
            return self._read_notes().commit

    def last_commit(self) -> str | None:
        """Returns the worktree's HEAD commit, or None if it is still the one that it started at."""
        with suppress(WorktreeError, OSError):
            head = repository.head(self.path)
            return head if head and head != self._read_notes().commit else None
        return None

    def discard(self, *, restore_last: bool = False) -> trash.Discarded | None:
        """Moves the worktree to the trash, ignored files included. Returns None if it does not exist."""
        with self._locked("discard"):
            if not self.exists:
                self.remove()
                return None
            self._finish_writing()
            entry = self._trash.add(self.path.name, restore_last=restore_last)
            # This rename commits the discard. If the daemon dies next, a later call moves the rest.
            self.path.rename(entry.files)
            self._finish_discarding()
            return entry

    def restorable(self) -> list[trash.Discarded]:
        """Returns the worktree's discarded versions, starting with the next to be restored."""
        with self._locked("read"):
            return self._trash.restorable(self.path.name)

    def restore(self, entry: trash.Discarded) -> None:
        """Moves a discarded worktree back from the trash. There must be no worktree in its place."""
        with self._locked("restore"):
            if self.exists:
                raise WorktreeError(f"Another session has just made {self.path} again. Restore once more.")
            if not (self.origin / ".git").exists():
                raise WorktreeError(
                    f"The checkout {self.origin} is gone. Put it back to go on. "
                    f"The discarded files are in {entry.files}."
                )
            self.remove()
            # Until the last rename this looks like an unfinished discard, and a crash leaves it one.
            shutil.move(entry.state, self._state)
            linked = Path(self._read_notes().git_folder)
            if entry.git_folder.exists() and not linked.exists():
                linked.parent.mkdir(exist_ok=True)
                shutil.move(entry.git_folder, linked)
                repository.repair(self.origin, linked)
            entry.files.rename(self.path)
            remove_folder(entry.folder)

    def follow_move(self, old: str, new: str) -> None:
        """Relinks the worktree and its discarded versions to a repository that has moved. Idempotent."""

        def moved(path: str) -> str:
            return new + path.removeprefix(old) if Path(path).is_relative_to(old) else path

        with self._locked("move"):
            discarded = ((each.files, each.state) for each in self._trash.restorable(self.path.name))
            for files, state in ((self.path, self._state), *discarded):
                if not (files.is_dir() and (state / "notes.json").exists()):
                    continue
                notes = self._read_notes(state)
                notes.git_folder = moved(notes.git_folder)
                if files == self.path and not repository.is_linked(Path(notes.git_folder), self.path):
                    raise WorktreeError(f"{new} is not the repository that {self.path} was made from.")
                notes.writing = notes.writing and (moved(notes.writing[0]), *notes.writing[1:])
                write_private(files / ".git", b"gitdir: " + os.fsencode(notes.git_folder) + b"\n")
                self._save_notes(notes, state)

    def _finish_discarding(self) -> None:
        """Completes a discard whose files are in the trash, by moving the git folder and state there."""
        if self.path.exists() or not (self._state / "notes.json").exists():
            return
        for entry in self._trash.restorable(self.path.name):
            if not entry.state.exists():
                if repository.is_linked(linked := Path(self._read_notes().git_folder), self.path):
                    # A move between file systems is a copy, of which a crash can leave a part.
                    remove_folder(entry.git_folder)
                    shutil.move(linked, entry.git_folder)
                shutil.move(self._state, entry.state)
                return

    def remove(self) -> None:
        """Deletes the worktree permanently. Versions discarded earlier stay in the trash."""
        with self._locked("remove"):
            self._finish_discarding()
            notes = self._finish_writing() if (self._state / "notes.json").exists() else None
            if self.path.exists():
                if not self._state.exists():
                    raise WorktreeError(
                        f"The daemon's record of {self.path} is gone, so it cannot tell what changed there. "
                        "Take what you want from that folder, and remove it."
                    )
                # Rename first, or a crash could leave half of the files, and the rest would look deleted.
                self.path.rename(self.path.with_name(f"{self.path.name}.{secrets.token_hex(4)}.old"))
            with suppress(WorktreeError, OSError):
                linked = Path(notes.git_folder) if notes else repository.git_folder(self.origin)
                for each in (
                    linked.parent if linked.parent.name == "worktrees" else linked / "worktrees"
                ).iterdir():
                    repository.unlink(each, self.path)
            for folder in (self._state, *self.path.parent.glob(f"{self.path.name}.*.old")):
                remove_folder(folder)

    def _in_origin(self, also: set[str]) -> set[str]:
        self._check_origin()
        return self._present({*self._listed(), *also}, self._read_notes().local)

    def _listed(self, untracked: bool = True) -> set[str]:
        env = {"GIT_DIR": str(self.origin / ".git")}
        return set(repository.names(self.origin, env, self._shadow.env, untracked))

    def _present(self, names: set[str], local: Collection[str]) -> set[str]:
        # A repository of dotfiles can hold the Harness home.
        ours = [os.path.relpath(each, self.origin) for each in (self.path.parent, self._state.parents[1])]
        return repository.present(self.origin, local_files.without(names, [*ours, *local]))

    def _check_origin(self) -> None:
        if not (self.origin / ".git").exists():
            kept = f" The worktree's files are in {self.path}." if self.exists else ""
            raise WorktreeError(f"The checkout {self.origin} is gone. Put it back to go on.{kept}")

    def _notes(self) -> _Notes:
        if not self.exists:
            raise self.removed_error()
        return self._finish_writing()

    def _finish_writing(self) -> _Notes:
        """Completes an accept or update that the first release was killed in, and returns the notes."""
        notes = self._read_notes()
        if notes.writing:
            top, differences, base = notes.writing
            patch = Patch.load(self._shadow, Path(top), [Difference(*each) for each in differences])
            transaction = Transaction.new(self._state, patch.writes(), (), "")
            try:
                transaction.stage(patch.open)
                # If a file has been changed since, the next merge handles it.
                if not transaction.apply():
                    notes.base = base
            finally:
                transaction.close()
            notes.writing = None
            self._save_notes(notes)
        return notes

    def removed_error(self) -> WorktreeError:
        return WorktreeError(
            f"The worktree {self.path} has been removed. The session's next message makes a fresh one."
        )

    def _read_notes(self, state: Path | None = None) -> _Notes:
        # `json` is used because msgspec rejects file names that are not UTF-8.
        return _Notes(**json.loads(((state or self._state) / "notes.json").read_bytes()))

    def _save_notes(self, notes: _Notes, state: Path | None = None) -> None:
        write_private((state or self._state) / "notes.json", json.dumps(asdict(notes)).encode())

    @contextmanager
    def _locked(self, verb: str, *, origin: bool = True) -> Iterator[None]:
        try:
            with self._lock, self._origin_lock if origin else nullcontext():
                yield
        except OSError as error:
            raise WorktreeError(
                f"Cannot {verb} the worktree: {error.filename or self.path}: {error.strerror}."
            ) from error


def _check_changes(top: Path, names: Iterable[str], known: Mapping[str, int]) -> None:
    """Rejects oversized changes by file size alone, before git spends minutes storing them."""
    sizes = {name: os.lstat(f"{top}/{name}").st_size for name in names}
    if changed := {name: size for name, size in sizes.items() if size != known.get(name)}:
        check_sizes(changed.values(), str(top / max(changed, key=changed.__getitem__)))


def _stamp(path: Path) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return 0


def _names(paths: Iterable[Path | str], top: Path) -> set[str]:
    return {os.path.relpath(path, top) for path in paths if top in Path(path).parents}
