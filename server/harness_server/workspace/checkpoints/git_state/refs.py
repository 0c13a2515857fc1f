"""Puts branches, tags and the stash back by their values, whether they are loose or packed."""

import os
import re

from harness_server.workspace.checkpoints.git_state.folder import GitFolder, is_file, joined
from harness_server.workspace.checkpoints.git_state.objects import Objects, is_oid
from harness_server.workspace.checkpoints.git_state.reflogs import Reflog, chained, last_value

PACKED = "packed-refs"
_STASH = "refs/stash"
_PACKED_REF = re.compile(r"^([0-9a-f]{40,64}) (refs/.*)\n(?:\^[0-9a-f]+\n)?", re.MULTILINE)
_KINDS = {"refs/heads/": "branch ", "refs/tags/": "tag ", "refs/remotes/": "remote branch "}
_MAX_LINKS = 5


def is_ref(name: str) -> bool:
    """Whether a name is that of a ref which all worktrees share."""
    is_own = name.startswith(("refs/bisect/", "refs/rewritten/", "refs/worktree/"))
    return name.startswith("refs/") and not is_own and not name.endswith(".lock")


def parse_packed(data: bytes) -> dict[str, str]:
    return {name: value for value, name in _PACKED_REF.findall(os.fsdecode(data))}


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


class Refs:
    def __init__(self, folder: GitFolder, objects: Objects) -> None:
        self._folder = folder
        self._objects = objects
        self._packed = parse_packed(folder.read(folder.now(PACKED)))
        self._packings = [
            (parse_packed(folder.read(old)), parse_packed(folder.read(new)))
            for old, new in folder.steps.get(PACKED, ())
        ]
        # The value that each ref is to get, or None to delete it, and the refs that stay as they are.
        self.targets: dict[str, str | None] = {}
        self.held: set[str] = set()

    def now(self, name: str) -> str | None:
        loose = self._folder.line(self._folder.now(name))
        return self._packed.get(name) if loose is None else loose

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
        names = set(filter(is_ref, self._folder.files))
        for old, new in self._packings:
            names |= {name for name, _ in old.items() ^ new.items() if linked(f"ref: {name}")}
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
        """Plans the writes for `targets`, the reflogs and the stash."""
        folder = self._folder
        for name, target in self.targets.items():
            change = f"back to {shown(target)}" if target else f"removed (was {shown(self.now(name) or '')})"
            folder.plan.done.append(f"{label(name)}: {change}")
        logs = {name[5:] for name in folder.files if name.startswith("logs/") and is_ref(name[5:])}
        if _STASH in logs:
            self._plan_stash()
        for name in sorted({*logs, *self.targets} - self.held - {_STASH}):
            log = Reflog(folder, f"logs/{name}")
            entries = log.reverted(self._objects) if self.planned(name) else {}
            moved_to = self.resolve(self.targets.get(name), planned=True)
            if log.write(entries, moved_to) and name not in self.targets:
                folder.plan.done.append(f"the reflog of {label(name)}")
        for name, target in self.targets.items():
            # A loose ref overrides a packed one, so only a deletion has to touch the packed refs.
            if target:
                folder.write_bytes(name, os.fsencode(f"{target}\n"))
            elif is_file(folder.now(name)):
                folder.write(name, None)
        self._plan_packed({name for name, target in self.targets.items() if not target})

    def _choose(self, name: str) -> None:
        log = Reflog(self._folder, f"logs/{name}")
        if not (moves := self._moves(name, log)):
            return
        now, (target, left_at) = self.now(name), moves[-1]
        if now in (target, moves[0][0]) and now != left_at:
            return
        if now != left_at:
            was = f". Before the turn it was at {shown(moves[0][0])}" if moves[0][0] else ""
            self.hold(name, f"it has {'moved' if now else 'been deleted'} since{was}")
            return
        if log.was_interrupted() and log.starts():
            target = log.starts()[-1]
        if len(moves) > 1 or log.was_interrupted():
            self._folder.leave(name, "someone else moved it during the turn, so it goes back only that far")
        if target != now:
            self.targets[name] = target

    def _moves(self, name: str, log: Reflog) -> list[tuple[str | None, str | None]]:
        """Returns the turn's changes to a ref's value. Packing it is none."""
        folder = self._folder
        packed = joined((old.get(name), new.get(name)) for old, new in self._packings)
        if name not in folder.files:
            # `pack-refs --no-prune` packs a value that a loose file already had.
            value = packed[-1][1] if packed else None
            is_known = value in (folder.line(folder.now(name)), *(key[0] for key in log.now))
            return [] if value and is_known and not log.steps else packed
        moves = []
        for step in folder.steps[name]:
            old, new = map(folder.line, step)
            if self._packings:
                under = packed[-1] if packed else (self._packings[-1][1].get(name),) * 2
                moves.append((under[0] if old is None else old, under[1] if new is None else new))
            elif old is None:
                moves.append((self._packed_before(name, new, log), new))
            else:
                # Deleting the file by hand, or packing the same value again, uncovers the packed one.
                uncovered = self._packed.get(name) == old or (not log.steps and last_value(log.now) == old)
                moves.append((old, self._packed.get(name) if new is None and uncovered else new))
        return joined(moves)

    def _packed_before(self, name: str, left_at: str | None, log: Reflog) -> str | None:
        """Returns a ref's packed value before the turn, given that the user may have repacked since."""
        packed = self._packed.get(name)
        if packed in (left_at, *log.later_values()) and packed and log.starts():
            return log.starts()[-1]
        return None if packed == left_at else packed

    def _in_the_way(self, name: str) -> str | None:
        """Returns a ref such as `a/b`, which cannot exist beside `a`, or the reverse."""
        above = (name[:at] for at, letter in enumerate(name) if letter == "/")
        below = (other for other in self._packed if other.startswith(f"{name}/"))
        return next(
            (other for other in (*above, *below, *self._folder.walk(name)) if self.planned(other)), None
        )

    def _plan_stash(self) -> None:
        log = Reflog(self._folder, f"logs/{_STASH}")
        entries = chained(log.reverted(self._objects))
        if not log.write(entries):
            return
        target = last_value(entries)
        if not target and not log.steps[0][0] and (moves := self._moves(_STASH, log)):
            # The ref outlasts a list that has expired.
            target = moves[0][0]
        if target != self.now(_STASH):
            self.targets[_STASH] = target
        dropped = ", ".join(key[0][:7] for key in log.now if key not in entries)
        self._folder.plan.done.append(f"the stash: dropped {dropped}" if dropped else "the stash")

    def _plan_packed(self, deleted: set[str]) -> None:
        folder = self._folder
        text = os.fsdecode(folder.read(folder.now(PACKED)))
        is_damaged = bool(re.sub(r"\A#.*\n", "", _PACKED_REF.sub("", text)))
        if is_damaged and PACKED in folder.files and folder.is_as_left(PACKED):
            folder.write(PACKED, folder.before(PACKED))
            folder.plan.done.append(PACKED)
        elif deleted & self._packed.keys():
            rest = _PACKED_REF.sub(lambda entry: "" if entry[2] in deleted else entry[0], text)
            folder.write_bytes(PACKED, os.fsencode(rest))
