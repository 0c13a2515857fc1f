"""Puts a checkout's HEAD, index and unfinished merge or rebase back together, or leaves them together."""

import re

from harness_server.common.regex import lazy_regex
from harness_server.workspace.checkpoints.git_state.folder import GitFolder
from harness_server.workspace.checkpoints.git_state.index import Index
from harness_server.workspace.checkpoints.git_state.objects import Objects, is_oid
from harness_server.workspace.checkpoints.git_state.reflogs import Reflog, last_value
from harness_server.workspace.checkpoints.git_state.refs import Refs, label, linked, shown

_IN_PROGRESS = lazy_regex(
    r"(MERGE_\w+|SQUASH_MSG|(CHERRY_PICK|REVERT|REBASE)_HEAD|BISECT_\w+)"
    r"|(rebase-merge|rebase-apply|sequencer|refs/bisect|refs/rewritten)/.*"
)
_OPERATIONS = {
    "rebase-": "rebase",
    "BISECT_START": "bisection",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "MERGE_HEAD": "merge",
}


class Checkout:
    """The files of the main checkout, with the prefix "", or of a linked one, with "worktrees/NAME/"."""

    def __init__(self, folder: GitFolder, prefix: str, refs: Refs, objects: Objects) -> None:
        self._folder, self._prefix, self._refs, self._objects = folder, prefix, refs, objects
        self._head = f"{prefix}HEAD"
        self._index = Index(folder, f"{prefix}index")
        self._log = Reflog(folder, f"{prefix}logs/HEAD")
        inside = (name for name in folder.files if name.startswith(prefix) and not name.endswith(".lock"))
        self._state = sorted(name for name in inside if _IN_PROGRESS.fullmatch(name, len(prefix)))
        # The changed files that this class decides about.
        self.names = {self._head, f"{prefix}index", self._log.name, *self._state}
        self._now = self._target = folder.line(folder.now(self._head))
        if self._head in folder.files and folder.is_as_left(self._head):
            self._target = folder.line(folder.before(self._head))
        self._stays = False

    def choose(self) -> None:
        """Decides whether the checkout goes back. If it stays, so does its branch."""
        if reason := self._why_stay():
            self.stay(reason)

    def stay(self, reason: str) -> None:
        folder, self._stays = self._folder, True
        rebased = (
            folder.line(folder.now(f"{self._prefix}rebase-{how}/head-name")) for how in ("merge", "apply")
        )
        for branch in {linked(self._now), *rebased}:
            if branch and branch in self._refs.targets:
                self._refs.hold(branch, f"it is checked out, and {reason}")
        for name in (self._head, *self._state):
            if name in folder.files and not folder.is_back(name):
                operation = re.match(r".*?(rebase-\w+|sequencer)(?=/)", name)
                folder.leave(operation[0] if operation else name, reason)
        if self._index.differs():
            folder.leave(f"{self._prefix}index", reason)

    def plan(self) -> None:
        if self._stays:
            return
        folder, done = self._folder, []
        commit = self._refs.resolve(self._target, planned=True)
        if self._index.plan(self._objects, commit):
            done.append("the index")
        changed = [name.removeprefix(self._prefix) for name in self._state if folder.revert(name)]
        kinds = (kind for start, kind in _OPERATIONS.items() if any(n.startswith(start) for n in changed))
        if changed:
            done.append(f"the state of the {next(kinds, 'next commit')}")
        if self._head in folder.files and folder.revert(self._head):
            done.append(f"HEAD: back to {shown(self._target or '')}")
        moves = done or linked(self._target) in self._refs.targets
        if self._log.write(self._log.reverted(self._objects), commit if moves else None) and not moves:
            done.append("the reflog of HEAD")
        where = f"worktree {self._prefix.split('/')[1]}: " if self._prefix else ""
        folder.plan.done += (where + line for line in done)

    def _why_stay(self) -> str | None:
        folder, refs, branch = self._folder, self._refs, linked(self._now)
        if branch and branch in refs.held:
            return f"{label(branch)} stays where it is"
        if any(
            name in folder.files and not (folder.is_as_left(name) or folder.is_back(name))
            for name in (self._head, *self._state)
        ):
            return "git has been used there since"
        now, target = refs.resolve(self._now, planned=False), refs.resolve(self._target, planned=True)
        if self._target != self._now and self._log.end() not in (None, now):
            return "HEAD has moved since"
        # The reflog shows which commit the old index belongs to, even if the turn left HEAD's file alone.
        starts = self._log.starts()
        if self._log.now and not self._log.steps and target != now:
            starts = [last_value(self._log.now)]
        moved = self._head in folder.files or now in map(refs.now, {*refs.targets, *refs.held})
        if starts and target not in starts and (moved or self._log.end() != now):
            return "HEAD has moved since"
        if not starts and now and not target:
            return "HEAD would be left on a deleted branch"
        if is_oid(self._target) and self._target != self._now and self._objects.missing([self._target]):
            return "git has pruned HEAD's old commit since"
        # A commit or a switch would have ended these, so they were started after the turn.
        started = (self._prefix + name for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"))
        if target != now and any(folder.exists(name) and name not in folder.files for name in started):
            return "a merge has been started since"
        return None
