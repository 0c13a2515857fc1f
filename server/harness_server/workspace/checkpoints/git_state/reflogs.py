"""Takes a turn's entries out of a reflog, such as the stash list, and puts back those that it removed."""

import os
import time
from collections import Counter
from itertools import pairwise, takewhile

from harness_server.workspace.checkpoints.git_state.folder import GitFolder
from harness_server.workspace.checkpoints.git_state.objects import Objects

# An entry is known by its new id, the rest of its line, and how many like it come before. Its old id is left
# out, because dropping one entry rewrites that of the next.
_Key = tuple[str, str, int]
# The old id of each entry, oldest first.
Entries = dict[_Key, str]


def _parse(data: bytes) -> Entries:
    entries: Entries = {}
    seen: Counter[tuple[str, str]] = Counter()
    for line in os.fsdecode(data).split("\n"):
        if line.count(" ") >= 2:
            old, new, rest = line.split(" ", 2)
            entries[new, rest, seen[new, rest]] = old
            seen[new, rest] += 1
    return entries


def last_value(entries: Entries) -> str | None:
    return next(reversed(entries))[0] if entries else None


def _value(oid: str) -> str | None:
    return oid if oid.strip("0") else None


class Reflog:
    def __init__(self, folder: GitFolder, name: str) -> None:
        self._folder = folder
        self.name = name
        self.now = _parse(folder.read(folder.now(name)))
        steps = [
            (_parse(folder.read(old)), _parse(folder.read(new))) for old, new in folder.steps.get(name, ())
        ]
        self.steps = [(old, new) for old, new in steps if list(old) != list(new)]

    def starts(self) -> list[str | None]:
        """Returns the values that the ref had when the turn began to move it, the latest last."""
        found: list[str | None] = []
        for old, new in self.steps:
            # Entries before the old ones are not moves: an undo has brought them back after they expired.
            appended = list(takewhile((new.keys() - old.keys()).__contains__, reversed(new)))
            if old:
                found.append(last_value(old))
            if appended and not (old and len(appended) == len(new)):
                found.append(_value(new[appended[-1]]))
        was_emptied = self.steps and not self.steps[0][0] and self._folder.steps[self.name][0][0]
        return [] if was_emptied and found == [None] else found

    def later_values(self) -> set[str]:
        """Returns the values that the ref has been moved to since the turn."""
        return {key[0] for key in self.now.keys() - self.steps[-1][1].keys()} if self.steps else set()

    def end(self) -> str | None:
        """Returns the value that the turn last moved the ref to, if the log shows one."""
        return last_value(self.steps[-1][1]) if self.steps else None

    def was_interrupted(self) -> bool:
        """Whether someone else added an entry between two of the turn's."""
        return any(later.keys() - earlier.keys() for (_, earlier), (later, _) in pairwise(self.steps))

    def reverted(self, objects: Objects) -> Entries:
        entries = self.now
        for old, new in reversed(self.steps):
            kept = {key: entries.get(key, oid) if key in new else oid for key, oid in old.items()}
            kept = {key: oid for key, oid in kept.items() if key in entries or key not in new}
            entries = kept | {key: oid for key, oid in entries.items() if key not in new and key not in kept}
        back = {key: oid for key, oid in entries.items() if key not in self.now}
        # `git fsck` fails on an entry whose commit has been pruned since.
        gone = objects.missing(oid for key, old in back.items() for oid in (key[0], old))
        if gone:
            self._folder.leave(self.name, "git has pruned the commits of some of its entries since")
        return {key: oid for key, oid in entries.items() if key not in back or not {key[0], oid} & gone}

    def write(self, entries: Entries, moved_to: str | None = None) -> bool:
        """Plans that the log has `entries`, and returns whether that changes it."""
        last = last_value(entries)
        if last and moved_to and last != moved_to and last in self.later_values():
            # The user's later entries end elsewhere, so the move needs one of its own.
            entries = entries | {(moved_to, f"Harness <> {int(time.time())} +0000\tundo", 0): last}
        if list(entries) == list(self.now):
            return False
        if not entries:
            return self._folder.write(self.name, None)
        text = "".join(f"{old} {new} {rest}\n" for (new, rest, _), old in entries.items())
        return self._folder.write_bytes(self.name, os.fsencode(text))


def chained(entries: Entries) -> Entries:
    """Makes each entry start from the one before it, which is how git finds `stash@{1}`."""
    olds = ["0" * len(key[0]) for key in entries][:1] + [key[0] for key in entries]
    return dict(zip(entries, olds, strict=False))
