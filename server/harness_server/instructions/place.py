"""Where a session is, and which files its instructions may reach from there."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from harness_server.permissions.paths import is_secret
from harness_server.permissions.rules import Rule
from harness_server.processes.sandbox.placeholders import is_placeholder

_MARKDOWN = (".md", ".markdown")


def find_root(folder: Path, markers: Sequence[str]) -> Path:
    """The nearest directory, from `folder` up, that holds a marker. With none, `folder`."""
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
    """All are real paths. `home` is the Harness home, and `user_home` is what `~` means."""

    folder: Path | None
    root: Path | None
    home: Path
    user_home: Path
    # The deny or ask rule that covers reading a real path, if one does. It blocks.
    read_rule: Callable[[Path], Rule | None] = lambda _: None
    # Hides the project's secrets in an imported file. It blocks.
    redact: Callable[[str], str] = str

    def label(self, path: Path) -> str:
        """The short name that the model and the user know a file by."""
        if self.root and self._in_project(path):
            return str(path.relative_to(self.root))
        return f"~/{path.relative_to(self.user_home)}" if path.is_relative_to(self.user_home) else str(path)

    def refusal(self, path: Path, real: Path, *, for_user: bool) -> str | None:
        """Why an import or a project's link may not lead to `real`, if it may not."""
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
        if self._in_project(real):
            return None
        if not real.is_relative_to(self.home):
            where = "it is" if real == path else f"it leads to {real},"
            return f"{where} outside the project and the Harness home"
        if for_user or real.suffix.lower() in _MARKDOWN:
            return None
        return "a project may take only Markdown from the Harness home"

    def _in_project(self, path: Path) -> bool:
        if self.root is None or not path.is_relative_to(self.root):
            return False
        # A session in `~` has the Harness home inside its root, which does not make it the project's.
        return self.root.is_relative_to(self.home) or not path.is_relative_to(self.home)
