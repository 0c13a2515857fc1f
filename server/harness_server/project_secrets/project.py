"""Tracks the secrets of each project root, shared by the sessions that work there."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakValueDictionary

from harness_server.project_secrets import finding, rotated
from harness_server.project_secrets.history import History
from harness_server.redaction import classify
from harness_server.redaction.fragments import FragmentFinder
from harness_server.redaction.secret_files import KEY_LINE, values_in
from harness_server.redaction.stream import Finder
from harness_server.redaction.values import Value, ValueFinder
from harness_server.store.records import digest
from harness_server.workspace.folder_index import Stamp, stamp_of
from harness_server.workspace.watcher.inotify import Inotify

_SAMPLES = (".env.example", ".env.sample", ".env.template", ".env.dist")


class ProjectSecrets:
    """The secret values found in one project. None is dropped: a removed one is still in logs and git."""

    def __init__(self, root: Path, fingerprints_path: Path, inotify: Inotify | None = None) -> None:
        self.values: Finder = ValueFinder()
        self.key_lines: Finder = ValueFinder()
        self.fragments: Finder = FragmentFinder()
        self.rotated: Finder = ValueFinder()
        self.scan_seconds = 0.0
        self._root, self._fingerprints_path = root, fingerprints_path
        self._index, self._history = finding.SecretFileIndex(root, inotify), History(root)
        self._lock = threading.Lock()
        # Scans are numbered from 1. These are the last to begin, and the last to succeed.
        self._begun = self._finished = 0
        self._stamps: dict[str, Stamp | None] | None = None
        self._seen: set[Value] = set()
        self._hidden: list[Value] = []

    @property
    def search_has_begun(self) -> bool:
        return self._lock.locked() or self._stamps is not None

    def refresh(self, history: bool = False) -> None:
        """Rescans the project's secret files, and adds any new values. Blocking I/O."""
        begun_before = self._begun
        with self._lock:
            # A scan that began after this call is as good as its own, so waiting callers share one.
            if self._finished <= begun_before:
                self._begun += 1
                began = time.thread_time()
                self._scan()
                self._finished, self.scan_seconds = self._begun, time.thread_time() - began
        if history:
            committed = [value for name, text in self._history.unread() for value in values_in(name, text)]
            with self._lock:
                if self._add(committed):
                    self._rebuild()

    def _scan(self) -> None:
        first, old = self._stamps is None, self._stamps or {}
        stamps = {path: stamp_of(path) for path in self._index.find()}
        changed = [path for path, stamp in stamps.items() if not stamp or stamp != old.get(path)]
        values: list[Value] = []
        for path in changed:
            if text := finding.read(path):
                values += _secrets_in_file(path, text)
            else:
                # The read may have failed, so the next scan tries again.
                stamps[path] = None
        if self._add(values) or first:
            self._rebuild()
        self._stamps = stamps

    def _add(self, values: Iterable[Value]) -> bool:
        new = [value for value in dict.fromkeys(values) if value not in self._seen]
        self._seen.update(new)
        # Hiding a word that the code uses would garble the code, and show which word the password is.
        words = {value.text for value in new if value.whole_word and not value.label}
        in_code = finding.used_in_source(self._root, words) if words else set()
        self._hidden += (value for value in new if value.label or value.text not in in_code)
        return bool(new)

    def _rebuild(self) -> None:
        named = [value for value in self._hidden if value.name != KEY_LINE]
        self.key_lines = ValueFinder(value for value in self._hidden if value.name == KEY_LINE)
        self.values = values = ValueFinder(named)
        self.fragments = FragmentFinder(value.text for value in self._hidden)
        strong = (value for value in named if not value.whole_word and value.text in values.texts)
        self.rotated = rotated.update(self._fingerprints_path, strong, values.texts)


class ProjectSecretsCache:
    """A thread-safe cache of `ProjectSecrets` by root, kept while in use and for a few recent roots."""

    def __init__(self, inotify: Inotify) -> None:
        self._inotify = inotify
        self._lock = threading.Lock()
        self._by_root: WeakValueDictionary[Path, ProjectSecrets] = WeakValueDictionary()
        # An idle session is soon unloaded, and its next turn should not have to list the whole tree again.
        self._recent: deque[ProjectSecrets] = deque(maxlen=4)

    def for_root(self, root: Path, state: Path) -> ProjectSecrets:
        fingerprints_path = state / "fingerprints" / digest(os.fsencode(root))[:16]
        with self._lock:
            found = self._by_root.setdefault(root, ProjectSecrets(root, fingerprints_path, self._inotify))
            if found not in self._recent:
                self._recent.append(found)
            return found


def _secrets_in_file(path: str, text: str) -> list[Value]:
    named = path if finding.holds_secrets(path) else os.path.realpath(path)
    if not (values := values_in(os.path.basename(named), text)):
        return []
    # A value that was copied from the sample and never filled in is a placeholder.
    samples = (finding.read(os.path.join(os.path.dirname(path), name)) for name in _SAMPLES)
    copied = {value.text for sample in samples for value in values_in(".env", sample)}
    return [value for value in values if value.text not in copied or classify.looks_random(value.text)]
