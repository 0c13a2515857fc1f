"""Puts branches, tags and the stash back by their values, whether they are loose or packed."""

import os
import re
from bisect import bisect_left
from collections.abc import Collection

from harness_server.workspace.checkpoints.git_state.folder import GitFolder, is_file
from harness_server.workspace.checkpoints.git_state.objects import Objects, is_oid
from harness_server.workspace.checkpoints.git_state.reflogs import Entries, Reflog, chained, last_value
from harness_server.workspace.checkpoints.ref_values import (
    BROKEN,
    PACKED,
    PACKED_REF,
    Packed,
    is_ref,
    loose_value,
)

_STASH = "refs/stash"
_KINDS = {"refs/heads/": "branch ", "refs/tags/": "tag ", "refs/remotes/": "remote branch "}
_MAX_LINKS = 5


def linked(value: str | None) -> str | None:
    """Returns the ref that a symbolic ref, such as HEAD, points to."""
    name = value.removeprefix("ref:").strip() if value and value.startswith("ref:") else ""
    return name if is_ref(name) and ".." not in name and "\0" not in name else None


def label(name: str) -> str:
    return next(
        (name.replace(start, kind, 1) for start, kind in _KINDS.items() if name.startswith(start)), name
    )


def shown(value: str) -> str:
    return label(linked(value) or value[:7])


def current_values(folder: GitFolder) -> dict[str, str]:
    loose = (name for name in folder.walk("refs") if is_ref(name) and is_file(folder.now(name)))
    packed = Packed(folder.read(folder.now(PACKED))).all()
    values = packed | {name: loose_value(folder.read(folder.now(name))) for name in loose}
    return {name: value for name, value in values.items() if is_ref(name)}


class Refs:
    def __init__(self, folder: GitFolder, objects: Objects) -> None:
        self._folder = folder
        self._objects = objects
        self._packed = Packed(folder.read(folder.now(PACKED))).all()
        self._sorted = sorted(self._packed)
        # The value that each ref is to get, or None to delete it, and the refs that stay as they are.
        self.targets: dict[str, str | None] = {}
        self.held: set[str] = set()

    def now(self, name: str) -> str | None:
        loose = self._folder.now(name) if self._folder.exists(name) else None
        return loose_value(self._folder.read(loose)) if is_file(loose) else self._packed.get(name)

    def planned(self, name: str) -> str | None:
        return self.targets[name] if name in self.targets else self.now(name)

    def resolve(self, value: str | None, *, planned: bool) -> str | None:
        """Returns the commit that a value of HEAD leads to, now or after the plan."""
        for _ in range(_MAX_LINKS):
            if name := linked(value):
                value = self.planned(name) if planned else self.now(name)
        return value if is_oid(value) else None

    def hold(self, name: str, reason: str) -> None:
        self.targets.pop(name, None)
        self.held.add(name)
        self._folder.leave(name, reason)

    def choose(self) -> None:
        """Fills `targets` with the refs that still have the value that the turn left."""
        names = {name for name in self._folder.moves if linked(f"ref: {name}")}
        if Reflog(self._folder, f"logs/{_STASH}").steps:
            names.discard(_STASH)
        for name in sorted(names):
            self._choose(name)
        gone = self._objects.missing(self.targets.values())
        for name, target in list(self.targets.items()):
            if target in gone:
                self.hold(name, f"git has pruned its old commit, {target[:7]}, since")
        for name, target in list(self.targets.items()):
            if target and self.now(name) is None and (other := self._in_the_way(name)):
                self.hold(name, f"{label(other)} is in its way. It was at {shown(target)}")

    def plan(self) -> None:
        """Plans the reflogs of the branches and tags."""
        folder = self._folder
        for name, target in self.targets.items():
            change = f"back to {shown(target)}" if target else f"removed (was {shown(self.now(name) or '')})"
            folder.plan.done.append(f"{label(name)}: {change}")
        logs = {name[5:] for name in folder.files if name.startswith("logs/") and is_ref(name[5:])}
        for name in sorted({*logs, *self.targets} - self.held - {_STASH}):
            log = Reflog(folder, f"logs/{name}")
            entries = log.reverted(self._objects) if self.planned(name) else {}
            moved_to = self.resolve(self.targets.get(name), planned=True)
            if log.write(entries, moved_to) and name not in self.targets:
                folder.plan.done.append(f"the reflog of {label(name)}")

    def write(self) -> None:
        """Plans the writes for `targets`."""
        folder = self._folder
        for name, target in self.targets.items():
            # A loose ref overrides a packed one, so only a deletion has to touch the packed refs.
            if target == BROKEN:
                folder.write(name, folder.before(name) if name in folder.files else folder.now(name))
            elif target:
                folder.write_bytes(name, os.fsencode(f"{target}\n"))
            elif is_file(folder.now(name)):
                folder.write(name, None)
        self._plan_packed({name for name, target in self.targets.items() if not target})

    def _choose(self, name: str) -> None:
        moves = self._folder.moves[name]
        now, (target, left_at) = self.now(name), moves[-1]
        if now in (target, moves[0][0]) and now != left_at:
            return
        if now != left_at:
            was = f". Before the turn it was at {shown(moves[0][0])}" if moves[0][0] else ""
            self.hold(name, f"it has {'moved' if now else 'been deleted'} since{was}")
            return
        log = Reflog(self._folder, f"logs/{name}")
        if log.was_interrupted() and log.starts():
            target = log.starts()[-1]
        if len(moves) > 1 or log.was_interrupted():
            self._folder.leave(name, "someone else moved it during the turn, so it goes back only that far")
        if target != now:
            self.targets[name] = target

    def _in_the_way(self, name: str) -> str | None:
        """Returns a ref such as `a/b`, which cannot exist beside `a`, or the reverse."""
        above = (name[:at] for at, letter in enumerate(name) if letter == "/")
        at = bisect_left(self._sorted, f"{name}/")
        below = self._sorted[at : bisect_left(self._sorted, f"{name}0", at)]
        return next(
            (other for other in (*above, *below, *self._folder.walk(name)) if self.planned(other)), None
        )

    def plan_stash(self, staying: Collection[str]) -> None:
        """Plans the stash list. `staying` are the project's files whose changes are not taken back."""
        if f"logs/{_STASH}" not in self._folder.files:
            return
        log = Reflog(self._folder, f"logs/{_STASH}")
        entries = log.reverted(self._objects)
        needed = {key for key in log.now if key not in entries and self._keep_if_needed(key[0], staying)}
        entries = chained(_with_entries(entries, log.now, needed))
        if not log.write(entries):
            return
        target = last_value(entries)
        if not target and not log.steps[0][0] and (moves := self._folder.moves.get(_STASH)):
            # The ref outlasts a list that has expired.
            target = moves[0][0]
        if target != self.now(_STASH):
            self.targets[_STASH] = target
        dropped = ", ".join(key[0][:7] for key in log.now if key not in entries)
        self._folder.plan.done.append(f"the stash: dropped {dropped}" if dropped else "the stash")

    def _keep_if_needed(self, commit: str, staying: Collection[str]) -> bool:
        """Names a stash entry, and returns True, if it may be the only copy of someone's work."""
        folder = self._folder
        has_index = any(os.path.basename(path) == "index" for path in folder.plan.left)
        names, was_staged = self._objects.stashed(commit) if staying or has_index else (set(), False)
        # All worktrees share the stash, so the folder that its names start from is not known.
        ends = (path[at + 1 :] for path in staying for at, letter in enumerate(path) if letter == "/")
        if what := min(names.intersection(ends), default="the index" if was_staged and has_index else ""):
            line = f"entry {commit[:7]} holds what was in {what}, which is not restored"
            others = folder.plan.left.get(path := folder.full(_STASH))
            folder.plan.left[path] = f"{others}; {line}" if others else line
        return bool(what)

    def _plan_packed(self, deleted: set[str]) -> None:
        folder = self._folder
        text = os.fsdecode(folder.read(folder.now(PACKED)))
        is_damaged = bool(re.sub(r"\A#.*\n", "", PACKED_REF.sub("", text)))
        if is_damaged and PACKED in folder.files and folder.is_as_left(PACKED):
            folder.write(PACKED, folder.before(PACKED))
            folder.plan.done.append(PACKED)
        elif deleted & self._packed.keys():
            rest = PACKED_REF.sub(lambda entry: "" if entry[2] in deleted else entry[0], text)
            folder.write_bytes(PACKED, os.fsencode(rest))


def _with_entries(entries: Entries, now: Entries, more: Collection[object]) -> Entries:
    """Adds `more` of the entries in `now`, each before those that follow it there."""
    order = list(entries)
    at = len(order)
    for key in reversed(now):
        if key in entries:
            at = order.index(key)
        elif key in more:
            order.insert(at, key)
    return {key: (entries | now)[key] for key in order}
