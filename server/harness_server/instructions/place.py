"""A session's location on disk, and which files its instructions may import from there."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from harness_server.common.agent_folders import AgentFolders
from harness_server.permissions.paths import is_secret
from harness_server.permissions.rules import Rule
from harness_server.processes.sandbox.placeholders import is_placeholder

_MARKDOWN = (".md", ".markdown")


def find_root(folder: Path, markers: Sequence[str]) -> Path:
    """Finds the project root: the nearest directory from `folder` up with a marker, or else `folder`."""
    for directory in (folder, *folder.parents):
        if any(
            os.path.exists(directory / marker) and not is_placeholder(directory / marker)
            for marker in markers
        ):
            return directory
    return folder


def real_path(path: Path) -> Path:
    # The system gives up on an endless chain of links, where realpath would exhaust the stack.
    return Path(os.path.realpath(path)) if os.path.exists(path) else path


class Place(Struct, frozen=True):
    """A session's folder, project root, Harness home (`home`) and `~` (`user_home`), as real paths."""

    folder: Path | None
    root: Path | None
    home: Path
    user_home: Path
    # Returns the deny or ask rule on reading a real path, if any. Does blocking I/O.
    read_rule: Callable[[Path], Rule | None] = lambda _: None
    # Redacts the project's secrets from an imported file. Does blocking I/O.
    redact: Callable[[str], str] = str
    agent_folders: AgentFolders = AgentFolders()

    def label(self, path: Path) -> str:
        """Returns the short name under which a file is shown to the model and the user."""
        if self.root and self._in_project(path):
            return str(path.relative_to(self.root))
        return f"~/{path.relative_to(self.user_home)}" if path.is_relative_to(self.user_home) else str(path)

    def refusal(self, path: Path, real: Path, *, for_user: bool, listed: bool = False) -> str | None:
        """Explains why an import or a project's symlink may not lead to `real`, or returns None if it may.

        A file that is `listed` in `instructions.imports` may lie anywhere.
        """
        if (
            real.is_relative_to(real_path(self.home / "state"))
            or real == real_path(self.home / "config.toml")
            or real.parts[-2:] == (".harness", "config.toml")
        ):
            return "Harness's own state and settings are never instructions"
        if is_secret(path) or is_secret(real):
            return "files of its kind usually hold secrets"
        if rule := self.read_rule(real):
            return f"{rule} covers it"
        if listed or self._in_project(real):
            return None
        if not real.is_relative_to(self.home):
            where = "it is" if real == path else f"it leads to {real},"
            advice = "; to read it, list it in instructions.imports" if for_user else ""
            return f"{where} outside the project and the Harness home{advice}"
        if for_user or real.suffix.lower() in _MARKDOWN:
            return None
        return "a project may take only Markdown from the Harness home"

    def _in_project(self, path: Path) -> bool:
        if self.root is None or not path.is_relative_to(self.root):
            return False
        # A session in `~` has the Harness home inside its root, which does not make it the project's.
        return self.root.is_relative_to(self.home) or not path.is_relative_to(self.home)
