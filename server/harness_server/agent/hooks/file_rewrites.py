"""Tracks how a hook, such as a formatter, rewrites the turn's files, so that edits and undo still work."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field, structs

from harness_server.common.text import clean, decode
from harness_server.redaction import Redactor
from harness_server.store.records import digest
from harness_server.store.values import Saved
from harness_server.tools.files import content, diffs
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints

MAX_FILES = 100
# In characters. The model is asked to reread a file whose diff does not fit.
MAX_DIFF = 12_000


class FileRewrites(Struct):
    """Compares a turn's files before and after a hook runs. Every method does blocking I/O."""

    checkpoints: Checkpoints
    root: Path
    _versions: dict[str, str | None] = field(default_factory=dict)
    # The contents, before the hook, of the files that were as the model last saw them.
    _known: dict[str, bytes] = field(default_factory=dict)

    def capture(self, paths: Sequence[str], seen: Mapping[str, str]) -> None:
        for path in paths[-MAX_FILES:]:
            if not Path(path).is_relative_to(self.root):
                with suppress(CheckpointError):
                    self._versions[path] = self.checkpoints.version(self.root, Path(path))
            if path in seen and (data := _read_text_file(path)) is not None and digest(data) == seen[path]:
                self._known[path] = data

    def merge_into(self, saved: Saved | None) -> Saved | None:
        """Adds the hook's changes to files outside the project, which a command's checkpoint misses."""
        changes = []
        for path, before in self._versions.items():
            with suppress(CheckpointError):
                if (after := self.checkpoints.version(self.root, Path(path))) != before:
                    changes.append((path, before, after))
        if not changes:
            return saved
        saved = saved or Saved(str(self.root))
        return structs.replace(saved, changes=(*saved.changes, *changes))

    def diff_for_model(self, redactor: Redactor) -> tuple[str, dict[str, str], tuple[str, ...]]:
        """Returns a diff of the hook's changes, the digests of its files, and the files left out."""
        whole, digests, left = "", {}, []
        for path, before in self._known.items():
            if (after := _read_text_file(path)) is None or after == before:
                continue
            name = path.removeprefix(f"{self.root}/")
            diff = redactor.redact(clean(diffs.unified(name, decode(before), decode(after), redactor)))
            if len(whole) + len(diff) > MAX_DIFF:
                left.append(path)
            else:
                whole, digests[path] = whole + diff, digest(after)
        return whole, digests, tuple(left)


def _read_text_file(path: str) -> bytes | None:
    with suppress(OSError), content.open_regular(path) as file:
        data = content.load(file)[0]
        return None if data is None or content.is_binary(data[: content.SNIFF_BYTES]) else data
    return None
