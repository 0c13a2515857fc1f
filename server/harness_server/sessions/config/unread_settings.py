"""Warns of the restrictions in a project's Claude Code and Codex files that sessions do not follow."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness_server.sessions.config.claude_files import SettingsFile

_CLAUDE_KEYS = (
    "sandbox.filesystem.denyRead",
    "sandbox.filesystem.denyWrite",
    "sandbox.network.deniedDomains",
    "sandbox.credentials",
    "claudeMdExcludes",
)
_CODEX_FILES = (".codex/rules", ".codex/hooks.json")


def warnings(files: Sequence[SettingsFile], root: Path, comments: str) -> Iterator[str]:
    """Leaves out what `comments`, those of the config.toml files, name. Does blocking I/O."""
    theirs = [file for file in files if not file.of_user]
    found = [(key, f" in {file.name}") for file in theirs for key in _CLAUDE_KEYS if _is_set(file, key)]
    # In the home folder they are the user's own, which `harness import` brings.
    if root != Path.home():
        found += ((name, "") for name in _CODEX_FILES if os.path.exists(root / name))
    if named := ", ".join(f"`{name}`{where}" for name, where in found if name not in comments):
        yield (
            f"Harness does not follow {named}. Write what you need as rules, hooks or `instructions.exclude` "
            "in a config.toml. To end this warning, name each in a comment there."
        )


def _is_set(file: SettingsFile, key: str) -> bool:
    value: Any = file.settings.other
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return bool(value)
