"""Tracks which versions of scripts the user has approved, across sessions and restarts.

The file system does not say who wrote a file. So a script that changes while a session is working in its
project is suspect until a person approves it, and one that changes at any other time counts as the user's
own.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import structlog
from msgspec import Struct, field

from harness_server.common.safe_files import write_private
from harness_server.permissions.paths import is_secret
from harness_server.script_trust.script import ScriptFile, read

log = structlog.get_logger()


class _Index(Struct):
    """The stored record of approved and suspect scripts. A new field needs a default, so old files load."""

    # Digests, by path.
    approved: dict[str, str] = field(default_factory=dict)
    suspect: dict[str, str] = field(default_factory=dict)
    # The roots where a model may be writing, each mapped to its project. An entry survives a crash.
    exposed: dict[str, str] = field(default_factory=dict)
    # For each project that a model has edited, the rules of the hooks approved to run on those edits.
    reviewed: dict[str, list[str]] = field(default_factory=dict)


class ScriptTrust:
    """Tracks approved scripts and those that a model may have changed. Thread-safe, with blocking I/O."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._index: _Index | None = None
        self._saved = b""
        self._active_sessions: dict[str, set[str]] = {}

    def begin(self, holder: str, root: Path, project: Path, scripts: Sequence[ScriptFile]) -> None:
        """Records that a session starts working in `root`. `scripts` are those of its hooks and servers."""
        with self._editing() as index:
            changed = _changed(index, scripts)
            self._approve(
                index, (each for each in scripts if each not in changed and _inside(each.path, str(root)))
            )
            index.exposed[str(root)] = str(project)
            self._active_sessions.setdefault(str(root), set()).add(holder)

    def end(self, holder: str, root: Path, scripts: Sequence[ScriptFile]) -> None:
        """Records that a session, including its background jobs, can no longer write in `root`."""
        with self._editing() as index:
            _changed(index, scripts)
            (others := self._active_sessions.get(str(root), set())).discard(holder)
            if not others:
                index.exposed.pop(str(root), None)

    def changed(self, scripts: Sequence[ScriptFile]) -> list[ScriptFile]:
        """Returns the scripts that a model may have changed, and that nobody has approved since."""
        with self._editing() as index:
            return _changed(index, scripts)

    def unapproved(self, scripts: Sequence[ScriptFile]) -> list[ScriptFile]:
        with self._editing() as index:
            return [each for each in scripts if each.digest not in index.approved.values()]

    def changed_under(self, root: Path) -> list[ScriptFile]:
        with self._editing() as index:
            _changed(index, ())
            found = (read(path) for path in sorted(index.suspect) if _inside(path, str(root)))
            return _changed(index, list(filter(None, found)))

    def approve(self, scripts: Sequence[ScriptFile]) -> None:
        with self._editing() as index:
            self._approve(index, scripts)

    def approved_text(self, script: ScriptFile) -> str | None:
        """Returns the text last approved at the script's path, or None if there is none or it was binary."""
        with self._editing() as index, suppress(KeyError, OSError):
            return (self._folder / index.approved[script.path]).read_bytes().decode()
        return None

    def note_edits(self, project: Path) -> None:
        with self._editing() as index:
            index.reviewed[str(project)] = []

    def has_unreviewed_edits(self, project: Path, rule: str) -> bool:
        with self._editing() as index:
            return rule not in index.reviewed.get(str(project), [rule])

    def mark_edits_reviewed(self, project: Path, rule: str) -> None:
        with self._editing() as index:
            if rule not in (rules := index.reviewed.get(str(project), [rule])):
                rules.append(rule)

    def _approve(self, index: _Index, scripts: Iterable[ScriptFile]) -> None:
        for script in scripts:
            index.suspect.pop(script.path, None)
            if index.approved.get(script.path) != script.digest:
                index.approved[script.path] = script.digest
                if script.text is not None and not is_secret(Path(script.path)):
                    self._write(script.digest, script.text.encode())

    @contextmanager
    def _editing(self) -> Iterator[_Index]:
        with self._lock:
            index = self._index = self._index or self._load()
            yield index
            if (data := msgspec.json.encode(index)) != self._saved and self._write("index.json", data):
                self._saved = data

    def _load(self) -> _Index:
        index = _Index()
        with suppress(FileNotFoundError):
            index = msgspec.json.decode((self._folder / "index.json").read_bytes(), type=_Index)
        self._saved = msgspec.json.encode(index)
        # Forget deleted paths, such as old worktrees. A suspect's digest stays, as its file may have moved.
        index.approved = {path: each for path, each in index.approved.items() if os.path.lexists(path)}
        in_use = {"index.json", *index.approved.values()}
        for unused in {each.name for each in self._folder.glob("*")} - in_use:
            (self._folder / unused).unlink()
        return index

    def _write(self, name: str, data: bytes) -> bool:
        """Saves a file in the trust folder. A failure is logged: the state stays in memory for a retry."""
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            write_private(self._folder / name, data)
        except OSError as error:
            log.warning("cannot save which scripts are approved", problem=str(error))
            return False
        return True


def _changed(index: _Index, scripts: Sequence[ScriptFile]) -> list[ScriptFile]:
    """Marks as suspect the scripts changed under an exposed root. Returns the suspects among `scripts`."""
    approved = set(index.approved.values())
    for root, project in index.exposed.items():
        # Check all approved scripts too: a copy of one may be about to run in a new worktree.
        known = filter(None, (read(path) for path in index.approved if _inside(path, root)))
        for script in (*known, *scripts):
            if script.digest not in approved and _inside(script.path, root):
                # Accepting a worktree's changes carries them to the same path in the project.
                for path in (script.path, project + script.path.removeprefix(root)):
                    index.suspect[path] = script.digest
    suspect = {*index.suspect, *index.suspect.values()}
    return [each for each in scripts if each.digest not in approved and {each.path, each.digest} & suspect]


def _inside(path: str, root: str) -> bool:
    return path.startswith(root.rstrip("/") + "/")
