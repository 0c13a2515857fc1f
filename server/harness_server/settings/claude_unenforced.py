"""Warns about restrictions in Claude Code's settings files, which Harness does not enforce."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from harness_protocol.claude_hooks import command_line
from harness_protocol.errors import InvalidParams
from harness_server.common.text import clean, clip, parse_json
from harness_server.settings import project, rule_syntax
from harness_server.settings.schema import Settings

_RESTRICTING = re.compile(r'"(PreToolUse|deny|ask|disabledMcpjsonServers)"\s*:\s*(?!\s|\[\s*\])')
_MAX_NAMED = 3
_MAX_QUOTED = 80


class _Group(Struct):
    hooks: list[dict[str, Any]] = []


class _Permissions(Struct):
    deny: list[str] = []
    ask: list[str] = []


class _Hooks(Struct, rename="pascal"):
    pre_tool_use: list[_Group] = []


class _File(Struct, rename="camel"):
    permissions: _Permissions = field(default_factory=_Permissions)
    hooks: _Hooks = field(default_factory=_Hooks)
    disabled_mcpjson_servers: list[str] = []


def unenforced_warnings(
    root: Path, user_home: Path, configs: Sequence[Settings], config_text: str
) -> list[str]:
    """Returns a warning for each Claude Code settings file with restrictions that `configs` lack.

    Claude Code's skills and roles work here, so its users may assume that its restrictions do too. Quoting a
    restriction in a comment in `config_text` marks it as left out on purpose. Blocking I/O.
    """
    comments = "\n".join(re.findall(r"(?m)^\s*#.*", config_text))
    paths = (root / ".claude/settings.json", root / ".claude/settings.local.json")
    warnings = []
    for path in dict.fromkeys((*paths, user_home / ".claude/settings.json")):
        found = (" ".join(each.split()) for each in _missing_restrictions(path, configs))
        if missing := [each for each in found if each[:_MAX_QUOTED] not in comments]:
            named = ", ".join(clip(each, _MAX_QUOTED + 3) for each in missing[:_MAX_NAMED])
            more = f" and {len(missing) - _MAX_NAMED} more" if len(missing) > _MAX_NAMED else ""
            config = ".harness/config.toml" if path in paths else "your config.toml"
            warnings.append(
                f"Restrictions in {path} are not enforced: {named}{more}. `harness hooks convert {path}` "
                f"prints what to add to {config}. To leave one out, quote it in a comment there."
            )
    return list(map(clean, warnings))


def _missing_restrictions(path: Path, configs: Sequence[Settings]) -> Iterator[str]:
    text = ""
    with suppress(InvalidParams):
        text = project.read_text(path) or ""
    if not _RESTRICTING.search(text):
        return
    try:
        file = msgspec.convert(parse_json(text), _File)
    except (msgspec.MsgspecError, RecursionError):
        yield "all of them, as the file is not valid"
        return
    denied = {each for config in configs for rule in config.permissions.deny for each in _canonical(rule)}
    asked = {each for config in configs for rule in config.permissions.ask for each in _canonical(rule)}
    for rules, enforced in ((file.permissions.deny, denied), (file.permissions.ask, denied | asked)):
        yield from (rule for rule in rules if enforced.isdisjoint(_canonical(rule)[:1]))
    guards = {hook.command for config in configs for hook in config.hooks if hook.event == "PreToolUse"}
    for handler in (handler for group in file.hooks.pre_tool_use for handler in group.hooks):
        try:
            command = command_line(handler)
        except ValueError:
            command = f"a PreToolUse hook of type {handler.get('type', 'command')}"
        if command not in guards:
            yield command
    off = {name for config in configs for name, server in config.mcp.items() if not server.enabled}
    yield from (
        f"the disabled MCP server {name}" for name in file.disabled_mcpjson_servers if name not in off
    )


def _canonical(rule: str) -> list[str]:
    """Returns a rule's canonical forms, main one first, so that a rewritten rule is still recognised."""
    try:
        return [each.replace("(./", "(") for each in rule_syntax.canonical(rule, restricts=True)]
    except ValueError:
        return []
