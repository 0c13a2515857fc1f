"""Entry points for loading instruction files. All do blocking I/O, and none raises for a bad file."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness_protocol.results import Explanation
from harness_protocol.values import InstructionFile
from harness_server.common.agent_folders import AgentFolders
from harness_server.common.text import clean
from harness_server.instructions import disk, path_patterns
from harness_server.instructions.block import Block, Candidate, assemble, fit_to_frame
from harness_server.instructions.discovery import disabled_reason
from harness_server.instructions.place import Place, real_path
from harness_server.instructions.render import Budget, InstructionRenderer
from harness_server.permissions.paths import within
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

    Each block comes with the path whose touch brings it: its directory, or a file that its rules match.
    `pinned` maps a real path to the source to use instead of the file on disk. The texts together take at
    most `room` characters, unless the notices of what was cut are longer than that by themselves.
    """
    if place.folder is None or not (paths := sorted(touched)) or disabled_reason(settings, "user"):
        return []
    root = place.root or place.folder
    ends = {path if os.path.isdir(path) else path.parent for path in paths}
    directories = _outermost_first(
        {root, *(step for end in ends for step in _directories_between(root, end))}
    )
    allowance, backoff = room, 1
    while True:
        nested = _NestedLoader(InstructionRenderer(place, settings, sent, pinned), allowance)
        blocks = list(nested.matching_rules(place.home, "user", paths))
        for directory in directories if not disabled_reason(settings, "below") else ():
            if below := directory != place.folder and within(directory, place.folder):
                blocks.append((directory, nested.block(directory)))
            if below or within(place.folder, directory):
                blocks += nested.matching_rules(directory, "below" if below else "project", paths)
        excess = 0 if room is None else sum(len(block.text) for _, block in blocks) - room
        if excess <= 0 or not nested.spent:
            return [(where, fit_to_frame(block)) for where, block in blocks if block.text or block.warnings]
        # The size of labels and notices is known only after cutting, so retry with a smaller allowance.
        allowance, backoff = nested.spent - excess * backoff, backoff * 2


def read_source(path: Path) -> str | None:
    """Reads an instruction file's current text, to compare with `Block.sources`. None if it is unusable."""
    try:
        return disk.read(path).text
    except disk.UnusableFile:
        return None


def explain(
    place: Place, settings: InstructionSettings, listed: tuple[list[Path], bool] | None = None
) -> Explanation:
    """Reports which instruction files a session starts with, and which load at a touch.

    `listed` is the result of `list_directories`, for a caller that has it already.
    """
    block = _load_initial(place, settings)
    files, warnings = {file.path: file for file in block.files}, list(block.warnings)
    if place.folder:
        directories, complete = listed or list_directories(place.folder)
        nested = _NestedLoader(InstructionRenderer(place, settings, block.sources, {}), None)
        deadline = time.monotonic() + _SCAN_SECONDS
        for later in nested.all_blocks(block, directories):
            if time.monotonic() > deadline:
                complete = False
                break
            warnings += later.warnings
            for file in later.files:
                known = files.get(file.path)
                if file.status == "left_out":
                    files.setdefault(file.path, file)
                elif not known or (known.scope, known.status) == ("below", "left_out"):
                    files[file.path] = replace(file, status="on_touch")
        if not complete:
            warnings.insert(
                0, "The folder is too large to search whole. Files not listed still apply on touch."
            )
    files |= {file.path: file for file in _not_imported(place, files.values())}
    block = fit_to_frame(replace(block, files=tuple(files.values()), warnings=tuple(warnings)))
    folder, root = (clean(str(path)) if path else None for path in (place.folder, place.root))
    return Explanation(folder=folder, root=root, text=block.text, warnings=block.warnings, files=block.files)


def _not_imported(place: Place, listed: Iterable[InstructionFile]) -> list[InstructionFile]:
    """Lists the user's instructions for other agents that no session reads yet."""
    folders = AgentFolders.of(os.environ)
    claude, codex = place.user_home / folders.claude, place.user_home / folders.codex
    override = codex / "AGENTS.override.md"
    paths = claude / "CLAUDE.md", claude / "rules", override if override.exists() else codex / "AGENTS.md"
    known = [real_path(Path(file.path)) for file in listed]
    found = [
        Candidate(path, "user", reason="it is another agent's; `harness import` brings it")
        for path in filter(os.path.exists, paths)
        if not any(each.is_relative_to(real_path(path)) for each in known)
    ]
    return list(assemble(place, place.folder, found, ()).files)


def _load_initial(place: Place, settings: InstructionSettings) -> Block:
    renderer = InstructionRenderer(place, settings, (), {})
    found: list[Candidate] = []
    budget = _scope_budget(settings)
    for candidate in renderer.finder.user_files():
        found += renderer.render(candidate, budget)
    if place.folder:
        root, budget = place.root or place.folder, _scope_budget(settings)
        found += renderer.finder.files_above_root()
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
        return self._render(directory, self._renderer.finder.project_files(directory, "below"))

    def matching_rules(
        self, directory: Path, scope: str, touched: Sequence[Path]
    ) -> Iterator[tuple[Path, Block]]:
        """Yields the unsent rules of a directory that touched files match, each with the first such file."""
        finder = self._renderer.finder
        if not (rules := finder.path_rules(directory, scope)):
            return
        # The user's rules belong to no project, so their patterns start at its root or at the folder.
        starts = (finder.place.root, finder.place.folder) if scope == "user" else (directory,)
        bases = [base for base in dict.fromkeys(starts) if base]
        for rule in rules:
            matching = (at for at in touched for base in bases if path_patterns.matches(rule.paths, base, at))
            if path := next(matching, None):
                finder.open_found(rule)
                yield path, self._render(bases[0], [rule])

    def all_blocks(self, opening: Block, directories: Iterable[Path]) -> Iterator[Block]:
        """Yields every block that a touch could bring after the opening one."""
        yield from self._waiting_rules(opening)
        for block in map(self.block, directories):
            yield block
            yield from self._waiting_rules(block)

    def _waiting_rules(self, block: Block) -> Iterator[Block]:
        for file in (file for file in block.files if file.status == "on_touch"):
            self._renderer.finder.open_found(rule := Candidate(Path(file.path), file.scope, is_rule=True))
            yield self._render(rule.path.parent, [rule])

    def _render(self, directory: Path, candidates: Iterable[Candidate]) -> Block:
        found: list[Candidate] = []
        for candidate in candidates:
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
    parts = bottom.parts[len(top.parts) :] if within(bottom, top) else ()
    return [top.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]


def _outermost_first(directories: Iterable[Path]) -> list[Path]:
    return sorted(directories, key=lambda directory: (len(directory.parts), directory.parts))


def list_directories(folder: Path) -> tuple[list[Path], bool]:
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
