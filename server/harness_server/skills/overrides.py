"""Reads which skills the user has turned off in Claude Code's or Codex's settings. Does blocking I/O."""

import json
import os
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness_server.instructions import disk
from harness_server.skills.skill import Skill

_CLAUDE_FILES = ("settings.json", "settings.local.json")


class Overrides:
    def __init__(self, root: Path, user_home: Path) -> None:
        # Claude Code's `skillOverrides`, each with its file. The more local file wins.
        self._by_name: dict[str, tuple[object, Path]] = {}
        for path in (
            user_home / ".claude/settings.json",
            *(root / ".claude" / name for name in _CLAUDE_FILES),
        ):
            if isinstance(listed := _read(path, json.loads, "skillOverrides"), dict):
                self._by_name |= {name: (value, path) for name, value in listed.items()}
        # The names and real paths in Codex's `[[skills.config]]` that are not enabled.
        self._codex, self._disabled = user_home / ".codex/config.toml", set[str]()
        match _read(self._codex, tomllib.loads, "skills"):
            case {"config": list(entries)}:
                for entry in entries:
                    match entry:
                        case {"enabled": False, "path": str(given)} if "\0" not in given:
                            self._disabled.add(os.path.realpath(os.path.expanduser(given)))
                        case {"enabled": False, "name": str(name)}:
                            self._disabled.add(name)

    def turned_off_by(self, skill: Skill) -> str | None:
        if self._disabled & {skill.name, str(skill.real), str(skill.real.parent)}:
            return f"`skills.config` in {self._codex}"
        value, path = self._value(skill)
        return f"`skillOverrides` in {path}" if value == "off" else None

    def narrow(self, skill: Skill) -> Skill:
        return replace(skill, for_model=False) if self._value(skill)[0] == "user-invocable-only" else skill

    def _value(self, skill: Skill) -> tuple[object, Path | None]:
        return self._by_name.get(skill.name) or self._by_name.get(skill.alias) or (None, None)


def _read(path: Path, parse: Callable[[str], Any], key: str) -> Any:
    # Reporting a broken file is left to those who read the rest of it.
    with suppress(disk.UnusableFile, ValueError, RecursionError):
        if key in (text := disk.read(path).text) and isinstance(parsed := parse(text), dict):
            return parsed.get(key)
    return None
