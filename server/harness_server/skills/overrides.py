"""Reads which skills the user has turned off in Claude Code's or Codex's settings. Does blocking I/O."""

import json
import os
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness_server.common.agent_folders import AgentFolders
from harness_server.instructions import disk
from harness_server.settings import claude_settings
from harness_server.skills.skill import Skill


class Overrides:
    """What any file turns off stays off, so that a project cannot turn on what the user has turned off."""

    def __init__(self, root: Path, user_home: Path, agents: AgentFolders) -> None:
        # The setting that turns each skill off, by its name or real path.
        self._off: dict[str, str] = {}
        self._only_for_user: set[str] = set()
        for path in (*agents.paths(".claude/settings.json", user_home), *claude_settings.project_files(root)):
            if isinstance(listed := _read(path, json.loads, "skillOverrides"), dict):
                self._off |= {name: f"`skillOverrides` in {path}" for name in listed if listed[name] == "off"}
                self._only_for_user.update(name for name in listed if listed[name] == "user-invocable-only")
        for path in agents.paths(".codex/config.toml", user_home):
            self._off |= dict.fromkeys(_disabled_in_codex(path), f"`skills.config` in {path}")

    def turned_off_by(self, skill: Skill) -> str | None:
        keys = skill.name, skill.alias, str(skill.real), str(skill.real.parent)
        return next((self._off[key] for key in keys if key in self._off), None)

    def narrow(self, skill: Skill) -> Skill:
        return replace(skill, for_model=False) if self._only_for_user & {skill.name, skill.alias} else skill


def _disabled_in_codex(path: Path) -> Iterator[str]:
    match _read(path, tomllib.loads, "skills"):
        case {"config": list(entries)}:
            for entry in entries:
                match entry:
                    case {"enabled": False, "path": str(given)} if "\0" not in given:
                        yield os.path.realpath(os.path.expanduser(given))
                    case {"enabled": False, "name": str(name)}:
                        yield name


def _read(path: Path, parse: Callable[[str], Any], key: str) -> Any:
    # Reporting a broken file is left to those who read the rest of it.
    with suppress(disk.UnusableFile, ValueError, RecursionError):
        if key in (text := disk.read(path).text) and isinstance(parsed := parse(text), dict):
            return parsed.get(key)
    return None
