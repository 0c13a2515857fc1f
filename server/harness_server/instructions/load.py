"""Entry points for loading instruction files. All do blocking I/O, and none raises for a bad file."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from harness_protocol.results import Explanation
from harness_server.common.text import clean
from harness_server.instructions import disk
from harness_server.instructions.block import Block, Candidate, assemble, fit_to_frame
from harness_server.instructions.discovery import disabled_reason
from harness_server.instructions.place import Place
from harness_server.instructions.render import Budget, InstructionRenderer
from harness_server.settings.schema import InstructionSettings
from harness_server.workspace import tree

_NESTED_CHARACTERS = 40_000
_SCAN_SECONDS = 10


def initial_block(place: Place, settings: InstructionSettings) -> Block:
    """Loads a session's first instructions: the user's file, then those from the root to the folder."""
    return fit_to_frame(_load_initial(place, settings))


def nested_blocks(
    place: Place,
    settings: InstructionSettings,
    touched: Iterable[Path],
    sent: Collection[str],
    pinned: Mapping[str, str],
    room: int | None = None,
) -> list[tuple[Path, Block]]:
    """Loads the unsent instructions and warnings of each directory down to `touched`, outermost first.

    `pinned` maps a real path to the source to use instead of the file on disk. The texts together take at
    most `room` characters, unless the notices of what was cut are longer than that by themselves.
    """
    if place.folder is None or disabled_reason(settings, "below"):
        return []
    ends = {path if os.path.isdir(path) else path.parent for path in touched}
    directories = _outermost_first({step for end in ends for step in _directories_between(place.folder, end)})
    allowance, backoff = room, 1
    while directories:
        nested = _NestedLoader(InstructionRenderer(place, settings, sent, pinned), allowance)
        blocks = [(directory, nested.block(directory)) for directory in directories]
        excess = 0 if room is None else sum(len(block.text) for _, block in blocks) - room
        if excess <= 0 or not nested.spent:
            return [(where, fit_to_frame(block)) for where, block in blocks if block.text or block.warnings]
        # The size of labels and notices is known only after cutting, so retry with a smaller allowance.
        allowance, backoff = nested.spent - excess * backoff, backoff * 2
    return []


def read_source(path: Path) -> str | None:
    """Reads an instruction file's current text, to compare with `Block.sources`. None if it is unusable."""
    try:
        return disk.read(path).text
    except disk.UnusableFile:
        return None


def explain(place: Place, settings: InstructionSettings) -> Explanation:
    """Reports which instruction files a session starts with, and which load when a subfolder is touched."""
    block = _load_initial(place, settings)
    files, warnings = {file.path: file for file in block.files}, list(block.warnings)
    if place.folder:
        directories, complete = _list_directories(place.folder)
        nested = _NestedLoader(InstructionRenderer(place, settings, block.sources, {}), None)
        deadline = time.monotonic() + _SCAN_SECONDS
        for directory in directories:
            if time.monotonic() > deadline:
                complete = False
                break
            later = nested.block(directory)
            warnings += later.warnings
            for file in later.files:
                if file.status == "left_out":
                    files.setdefault(file.path, file)
                elif file.path not in files or files[file.path].scope == "below":
                    files[file.path] = replace(file, status="on_touch")
        if not complete:
            warnings.insert(
                0, "The folder is too large to search whole. Files not listed still apply on touch."
            )
    block = fit_to_frame(replace(block, files=tuple(files.values()), warnings=tuple(warnings)))
    folder, root = (clean(str(path)) if path else None for path in (place.folder, place.root))
    return Explanation(folder=folder, root=root, text=block.text, warnings=block.warnings, files=block.files)


def _load_initial(place: Place, settings: InstructionSettings) -> Block:
    renderer = InstructionRenderer(place, settings, (), {})
    found: list[Candidate] = []
    budget = _scope_budget(settings)
    for candidate in renderer.finder.user_files():
        found += renderer.render(candidate, budget)
    if place.folder:
        root, budget = place.root or place.folder, _scope_budget(settings)
        for directory in (root, *_directories_between(root, place.folder)):
            for candidate in renderer.finder.project_files(directory, "project"):
                found += renderer.render(candidate, budget)
    return assemble(place, place.folder, found, renderer.sent)


class _NestedLoader:
    """Loads the instruction blocks of subdirectories, which share one allowance of characters."""

    def __init__(self, renderer: InstructionRenderer, allowance: int | None) -> None:
        self._renderer, self._allowance = renderer, allowance
        self.spent = 0

    def block(self, directory: Path) -> Block:
        found: list[Candidate] = []
        for candidate in self._renderer.finder.project_files(directory, "below"):
            budget = self._budget()
            before = budget.left
            found += self._renderer.render(candidate, budget)
            self.spent += before - budget.left
        return assemble(self._renderer.finder.place, directory, found, self._renderer.sent)

    def _budget(self) -> Budget:
        if self._allowance is not None and (left := self._allowance - self.spent) < _NESTED_CHARACTERS:
            return Budget(
                max(0, left), False, "the room in the model's window", "A larger window holds more."
            )
        name = f"the {_NESTED_CHARACTERS:,} characters that a nested file and its imports may take"
        return Budget(_NESTED_CHARACTERS, False, name, "Shorten it, or move parts to deeper directories.")


def _scope_budget(settings: InstructionSettings) -> Budget:
    name = f"the budget of {settings.max_bytes:,} bytes"
    return Budget(settings.max_bytes, True, name, "Raise instructions.max_bytes to send more.")


def _directories_between(top: Path, bottom: Path) -> list[Path]:
    """Lists the directories below `top` down to `bottom`. Empty if `bottom` is not under `top`."""
    parts = bottom.relative_to(top).parts if bottom.is_relative_to(top) else ()
    return [top.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]


def _outermost_first(directories: Iterable[Path]) -> list[Path]:
    return sorted(directories, key=lambda directory: (len(directory.parts), directory.parts))


def _list_directories(folder: Path) -> tuple[list[Path], bool]:
    """Lists the directories that git does not ignore, and whether the walk was complete.

    It lists directories rather than files, because a `CLAUDE.local.md` is usually ignored itself.
    """
    found: list[Path] = []
    deadline = time.monotonic() + _SCAN_SECONDS
    try:
        for count, name in enumerate(tree.walk(folder)):
            if count > tree.MAX_ENTRIES or time.monotonic() > deadline:
                raise tree.TooLarge
            if name and os.path.isdir(path := os.path.join(folder, name)) and not os.path.islink(path):
                found.append(Path(path))
    except tree.TooLarge:
        return _outermost_first(found), False
    return _outermost_first(found), True
