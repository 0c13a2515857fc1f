"""The chat's input history, which offers the current project's entries first."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from prompt_toolkit.history import History

from harness_cli.chat.pastes import PLACEHOLDER, Pastes

# An entry is a `#` line, then its text with `+` before each line. The `#` line holds its `_Details`.
_ENTRY = re.compile(r"^#(.*)\n((?:\+.*\n)+)", re.MULTILINE)


class _Details(msgspec.Struct, omit_defaults=True):
    project: str | None = None
    # Where each paste starts and ends in the text, and its file if it is an image.
    pastes: list[tuple[int, int, str | None]] = []


def project_of(folder: str) -> str:
    """Returns the top of the git checkout that holds a folder, or else the folder."""
    path = Path(folder)
    return str(next((each for each in (path, *path.parents) if os.path.lexists(each / ".git")), path))


class PromptHistory(History):
    """Only the user can read the file. I/O errors are ignored, so that they never lose a message."""

    def __init__(self, path: Path, pastes: Pastes) -> None:
        super().__init__()
        self._path, self._pastes = path, pastes
        self._project: str | None = None

    def set_project(self, project: str | None) -> bool:
        """Returns whether that changes the order, in which case the next `load` reads the file again."""
        changed, self._project = project != self._project, project
        self._loaded = self._loaded and not changed
        return changed

    def load_history_strings(self) -> Iterable[str]:
        entries = []
        with suppress(OSError):
            for heading, lines in _ENTRY.findall(self._path.read_bytes().decode(errors="replace")):
                details = _Details()
                # Entries from earlier releases have a date here.
                with suppress(msgspec.DecodeError):
                    details = msgspec.json.decode(heading, type=_Details)
                text = lines[1:-1].replace("\n+", "\n")
                entries.append((details.project == self._project, self._draft(text, details)))
        entries.sort(key=lambda entry: entry[0])
        return dict.fromkeys(draft for _, draft in reversed(entries))

    def _draft(self, text: str, details: _Details) -> str:
        for start, end, image in reversed(details.pastes):
            text = text[:start] + self._pastes.add(Path(image) if image else text[start:end]) + text[end:]
        return text

    def store_string(self, string: str) -> None:
        pastes, texts = self._pastes.within(string), self._pastes.as_sent(string)
        details, grown = _Details(self._project), 0
        for match in PLACEHOLDER.finditer(string):
            if paste := pastes.get(match[0]):
                start, size = match.start() + grown, len(texts[match[0]])
                details.pastes.append((start, start + size, str(paste) if isinstance(paste, Path) else None))
                grown += size - 1
        lines = self._pastes.expand(string).replace("\n", "\n+")
        entry = f"\n# {json.dumps(msgspec.to_builtins(details))}\n+{lines}\n"
        with suppress(OSError):
            self._path.touch(0o600)
            with self._path.open("ab") as file:
                file.write(entry.encode(errors="replace"))
