"""Reads a Claude Code settings file as Harness's rules and hooks, and names what it cannot convert."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol.claude_hooks import LeftOut, convert_hooks
from harness_protocol.values import Hook
from harness_server.common.agent_folders import AgentFolders
from harness_server.common.spelling import nearest
from harness_server.common.text import clip, parse_json
from harness_server.settings import claude_rules
from harness_server.settings.parsing import settings_error
from harness_server.settings.restrictions import hook_problems

_ACTIONS = ("deny", "ask", "allow")


class ClaudeSettings(Struct, frozen=True):
    """What one file means here. The rules are canonical, so they fit `[permissions]` as they are."""

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    hooks: tuple[Hook, ...] = ()
    # `disableAllHooks`, which also reaches the hooks of other files. None if the file does not set it.
    disables_hooks: bool | None = None
    # The deny and ask rules that do not hold, and the allow rules and hooks that could not be converted.
    unenforced: tuple[LeftOut, ...] = ()
    unconverted: tuple[LeftOut, ...] = ()
    # The keys that are neither rules nor hooks, such as `env` and `permissions.defaultMode`.
    other: dict[str, Any] = {}

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        return (*self.unenforced, *self.unconverted)


def user_file(env: Mapping[str, str], user_home: Path) -> Path:
    return user_home.joinpath(AgentFolders.of(env).claude, "settings.json")


@lru_cache(maxsize=64)
def project_files(root: Path) -> tuple[Path, Path]:
    """Returns a project's settings files. A value in the second overrides the first's."""
    return root / ".claude/settings.json", root / ".claude/settings.local.json"


@lru_cache(maxsize=64)
def convert(text: str, path: Path, *, of_user: bool = False) -> ClaudeSettings:
    """Converts the text of the settings file at `path`. Raises `InvalidParams` if it is broken as a whole."""
    values = _parse(text, path)
    permissions = values.get("permissions") or {}
    if not isinstance(permissions, dict):
        raise settings_error(path, "`permissions` must be an object")
    rules: dict[str, list[str]] = {action: [] for action in _ACTIONS}
    hooks, unconverted = convert_hooks(values)
    unenforced = _misplaced(values, permissions)
    for action in _ACTIONS:
        listed, restricts = permissions.get(action) or [], action != "allow"
        for rule in listed if isinstance(listed, list) else [listed]:
            try:
                if not isinstance(rule, str):
                    raise ValueError("a rule must be a string")
                forms = claude_rules.convert(
                    rule, restricts=restricts, user_folder=path.parent if of_user else None
                )
            except ValueError as error:
                lost = LeftOut(f"the {action} rule {clip(str(rule), 80)}", str(error))
                (unenforced if restricts else unconverted).append(lost)
                continue
            rules[action] += forms
            if action == "deny" and "domain:" in rule:
                # Claude Code's sandbox keeps commands from a denied domain too.
                rules[action] += (f"network{each[5:]}" for each in forms if each.startswith("fetch("))
    other = {
        key: value for key, value in values.items() if key not in ("permissions", "hooks", "disableAllHooks")
    }
    other |= {f"permissions.{key}": value for key, value in permissions.items() if key not in _ACTIONS}
    disables = values.get("disableAllHooks")
    return ClaudeSettings(
        deny=tuple(dict.fromkeys(rules["deny"])),
        ask=tuple(dict.fromkeys(rules["ask"])),
        allow=tuple(dict.fromkeys(rules["allow"])),
        hooks=tuple(hook for hook in hooks if _is_usable(hook, unconverted)),
        disables_hooks=disables if isinstance(disables, bool) else None,
        unenforced=tuple(unenforced),
        unconverted=tuple(unconverted),
        other=other,
    )


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        values = parse_json(text.strip() or "{}")
    except (msgspec.DecodeError, RecursionError) as error:
        raise settings_error(path, f"it is not valid JSON ({error})") from error
    if not isinstance(values, dict):
        raise settings_error(path, "it must hold one JSON object")
    return values


def _misplaced(values: dict[str, Any], permissions: dict[str, Any]) -> list[LeftOut]:
    """Finds lists of restrictions under a key that is misspelt or at the wrong level."""
    keys = [key for key in values if key != "permissions" and nearest(key, ("permissions", "deny"))]
    keys += [
        f"permissions.{key}" for key in permissions if key not in _ACTIONS and nearest(key, _ACTIONS[:2])
    ]
    return [LeftOut(f"`{key}`", "rules go in `permissions.deny` or `permissions.ask`") for key in keys]


def _is_usable(hook: Hook, left_out: list[LeftOut]) -> bool:
    """Whether config.toml would accept the hook. If not, adds the reason to `left_out`."""
    fatal = [each.message for each in hook_problems(hook) if each.fatal]
    left_out += (LeftOut(f"the {hook.event} hook {clip(hook.command, 80)}", why) for why in fatal[:1])
    return not fatal
