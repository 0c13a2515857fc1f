"""Turns a trace's closed segments into a list of changes, and adds their contents to the checkpoints."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from harness_server.processes.tracing import segments
from harness_server.workspace.checkpoints import (
    CheckpointError,
    Checkpoints,
    FileChange,
    object_files,
    ref_values,
)
from harness_server.workspace.checkpoints.classify import own_git_folder
from harness_server.workspace.checkpoints.values import is_git_object, split_version


class TracedChanges(Struct):
    # The last segment that was read, or 0.
    segment: int = 0
    # A path has several changes only if someone else wrote it in between.
    by_path: dict[str, list[FileChange]] = field(default_factory=dict)
    uncertain: set[str] = field(default_factory=set)
    # Reasons, by path.
    not_saved: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    # The paths that each command changed.
    written: dict[str, set[str]] = field(default_factory=dict)
    # The paths that were written, even if they came out the same.
    touched: set[str] = field(default_factory=set)

    @property
    def changes(self) -> list[FileChange]:
        return [change for _, changes in sorted(self.by_path.items()) for change in changes]

    def add(self, path: str, before: str | None, line: segments.Ended) -> None:
        if before == line.version:
            return
        changes = self.by_path.setdefault(path, [])
        # As in the fold, a git object that was made and then deleted stays in the list.
        if changes and changes[-1].after == before and (line.version or not is_git_object(path)):
            before = changes.pop().before
        if before != line.version:
            changes.append(FileChange(path, before, line.version))
        if line.uncertain:
            self.uncertain.add(path)
        for command in line.commands:
            self.written.setdefault(command, set()).add(path)


def read_segments(folder: str, numbers: Sequence[int], checkpoints: Checkpoints, root: Path) -> TracedChanges:
    """Does blocking I/O, and raises `OSError`. It can be repeated."""
    found, unfinished = TracedChanges(max(numbers, default=0)), []
    for number in numbers:
        for path, before in read_segment(f"{folder}/{number}", found).items():
            if path.endswith(ref_values.SUFFIX):
                continue
            # The tracer was killed, so anyone may have written the file since.
            try:
                now = checkpoints.version(root, Path(path), folders=True)
            except CheckpointError as error:
                found.not_saved[path] = str(error)
            else:
                found.add(path, before, segments.Ended(path, now, True, ()))
                unfinished.append(FileChange(path, before, now))
    # A folder such as `venv` is taken for the user's until its tool has marked it.
    unsaved = tuple(f"{path}/" for path in found.not_saved)
    for path in [path for path in found.by_path if f"{path}/".startswith(unsaved)]:
        found.by_path[path] = [change for change in found.by_path[path] if change.before]
    found.uncertain &= {path for path, changes in found.by_path.items() if changes}
    versions = (version for change in found.changes for version in (change.before, change.after) if version)
    if keys := {split_version(version)[1] for version in versions}:
        os.makedirs(checkpoints.objects, 0o700, exist_ok=True)
        for number in numbers:
            for key in keys.intersection(os.listdir(f"{folder}/{number}")):
                object_files.link_into(str(checkpoints.objects), f"{folder}/{number}/{key}")
    with suppress(CheckpointError):
        own = own_git_folder(root) if unfinished else None
        for move in ref_values.moves_on_disk(unfinished, checkpoints.content, own):
            found.add(move.path, move.before, segments.Ended(move.path, move.after, True, ()))
    return found


def read_segment(segment: str, found: TracedChanges) -> dict[str, str | None]:
    """Adds a segment's changes to `found`. Returns the old version of each path whose change never ended."""
    began: dict[str, str | None] = {}
    for line in segments.read(segment):
        match line:
            case segments.Began(path, version):
                began.setdefault(path, version)
                found.touched.add(path)
            case segments.Ended(path) if path in began:
                found.add(path, began.pop(path), line)
            case segments.Carried(path):
                began.pop(path, None)
            case segments.NotSaved(path, reason):
                found.not_saved[path] = reason
            case segments.Refused(path, reason):
                found.refused[path] = reason
    return began
