"""Notes the values of git's refs around the traced changes to their files. See `ref_values`."""

from msgspec import Struct, field

from harness_server.processes.tracing.versions import Stamp, stamp_of, status_of
from harness_server.workspace.checkpoints import FileChange, ref_values
from harness_server.workspace.checkpoints.ref_values import PACKED, Packed, RefFiles, read_from_disk


class _Batch(Struct):
    """The overlapping changes in one git folder, such as those of a call that moves the folder."""

    packed: Packed
    # The contents of the loose refs, by path.
    before: dict[str, bytes | None] = field(default_factory=dict)
    after: dict[str, bytes | None] = field(default_factory=dict)
    places: set[tuple[str, str]] = field(default_factory=set)
    unfinished: int = 0


class RefMoves:
    def __init__(self, own_git_folder: str | None) -> None:
        self._own = own_git_folder
        self._batches: dict[str, _Batch] = {}
        self._packed: dict[str, tuple[Stamp, Packed]] = {}
        # The git folder of each ref file that is being changed.
        self.unfinished: dict[str, str] = {}

    def covers(self, path: str) -> bool:
        return ref_values.locate(path, self._own) is not None

    def begin(self, path: str) -> None:
        if path in self.unfinished or not (place := ref_values.locate(path, self._own)):
            return
        folder, name = place
        if not (batch := self._batches.get(folder)):
            batch = self._batches[folder] = _Batch(self._read_packed(folder))
        if name != PACKED:
            batch.before.setdefault(path, read_from_disk(path))
        batch.places.add(place)
        batch.unfinished += 1
        self.unfinished[path] = folder

    def end(self, path: str) -> list[FileChange]:
        """Returns the moves, once the last change of a batch is over."""
        if not (folder := self.unfinished.pop(path, None)):
            return []
        batch = self._batches[folder]
        if path in batch.before:
            batch.after[path] = read_from_disk(path)
        batch.unfinished -= 1
        if batch.unfinished:
            return []
        del self._batches[folder]
        before, after = _side(folder, batch.before, batch.packed), self._read_packed(folder)
        return ref_values.moves(batch.places, before, _side(folder, batch.after, after))

    def _read_packed(self, folder: str) -> Packed:
        try:
            stamp = stamp_of(status_of(path := f"{folder}/{PACKED}"))
        except OSError:
            return self._packed[folder][1] if folder in self._packed else Packed(b"")
        if folder not in self._packed or self._packed[folder][0] != stamp:
            self._packed[folder] = stamp, Packed(read_from_disk(path) or b"")
        return self._packed[folder][1]


def _side(folder: str, loose: dict[str, bytes | None], packed: Packed) -> RefFiles:
    return RefFiles(lambda path: loose[path] if path in loose else read_from_disk(path), {folder: packed})
