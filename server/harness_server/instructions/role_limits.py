"""Parses the fields of a role file that restrict its subagent."""

import re
from typing import Any

from msgspec import Struct

from harness_server.common import front_matter
from harness_server.common.regex import lazy_regex
from harness_server.common.spelling import normalize
from harness_server.common.text import clip
from harness_server.settings import rule_syntax, tool_names

FIELDS = (
    "tools", "allowedTools", "disallowedTools", "mode", "permissionMode", "readonly", "isolation", "hooks",
    "maxTurns", "maxSteps",
)  # fmt: skip
# Other agents' restrictions that a role cannot have here, with what to write instead.
_UNSUPPORTED = {
    **dict.fromkeys(("permission", "permissions", "deny", "deniedTools"), "Use `disallowedTools`"),
    **dict.fromkeys(("disabledTools", "excludeTools", "blockedTools"), "Use `disallowedTools`"),
    "sandbox_mode": "Use `mode: read-only`",
}
_READ_ONLY = ("readonly", "plan")
# Modes that restrict nothing: Claude Code's, which defer to the parent, and opencode's agent kinds.
_NOT_RESTRICTING = (
    "", "default", "inherit", "acceptedits", "auto", "dontask", "bypasspermissions", "fullaccess",
    "subagent", "primary", "all",
)  # fmt: skip
# A tool name and an optional pattern in parentheses, which may contain one nested pair.
_ENTRY = lazy_regex(r"([\w*.:/-]+)(?:[ \t]*\(((?:[^()]|\([^()]*\))*)\))?")


class RoleLimits(Struct, frozen=True):
    # Tool name patterns. None means all of the parent's tools.
    tools: tuple[str, ...] | None
    denied_tools: tuple[str, ...]
    # Deny rules, from the entries of `disallowedTools` that have a pattern.
    denied_calls: tuple[str, ...]
    read_only: bool
    worktree: bool
    # The most model requests that the subagent may make for a task.
    max_steps: int | None


def parse_limits(document: front_matter.Document) -> RoleLimits:
    """Reads a role's restrictions. Raises `ValueError` if one cannot be enforced, so the role is skipped."""
    fields = document.restrictions((*FIELDS, *_UNSUPPORTED), ("model", "models", "skills", "memory"))
    if name := next((name for name in _UNSUPPORTED if fields.get(name)), None):
        raise ValueError(f"`{name}` cannot be enforced here. {_UNSUPPORTED[name]}")
    front_matter.reject_guard_hooks(fields)
    if (isolation := _keyword(fields.get("isolation", ""))) not in ("", "none", "worktree"):
        raise ValueError("its `isolation` can only be `worktree`")
    if fields.get("tools") and fields.get("allowedTools"):
        raise ValueError("it has both `tools` and `allowedTools`. Keep `tools`")
    tools = fields.get("tools", "") or fields.get("allowedTools", fields.get("tools", ""))
    denied = _entries(fields.get("disallowedTools", ""))
    return RoleLimits(
        _allowed(_entries(tools)) if tools != "" else None,
        tuple(tool for name, pattern in denied if not pattern for tool in _denied_tools(name)),
        tuple(rule for name, pattern in denied if pattern for rule in _denied_calls(name, pattern)),
        _is_read_only(fields),
        isolation == "worktree",
        _max_steps(fields),
    )


def deny_rules(listed: object) -> tuple[str, ...]:
    """Converts a skill's `disallowed-tools` to deny rules. Raises `ValueError` if one cannot be enforced."""
    rules: list[str] = []
    try:
        for name, pattern in _entries(listed):
            # No rule tells one role or skill from another, so the whole tool is denied.
            if pattern and tool_names.built_in(name) not in ("delegate", "skill"):
                rules += _denied_calls(name, pattern)
            elif normalize(name) != "none":
                rules += (
                    rule
                    for tool in _denied_tools(name)
                    for rule in rule_syntax.canonical(tool, restricts=True)
                )
    except ValueError as error:
        raise ValueError(str(error).replace("disallowedTools", "disallowed-tools")) from error
    return tuple(dict.fromkeys(rules))


def _max_steps(fields: dict[str, Any]) -> int | None:
    given = {name: fields[name] for name in ("maxTurns", "maxSteps") if fields.get(name)}
    for name, value in given.items():
        if not isinstance(value, str) or not re.fullmatch(r"[1-9][0-9]{0,8}", value.strip()):
            raise ValueError(f"its `{name}` must be a whole number from 1")
    return min(map(int, given.values()), default=None)


def _keyword(value: object) -> str:
    return normalize(value) if isinstance(value, str) else "?"


def _is_read_only(fields: dict[str, Any]) -> bool:
    modes = {name: _keyword(fields.get(name, "")) for name in ("mode", "permissionMode")}
    for name, mode in modes.items():
        if mode not in (*_READ_ONLY, *_NOT_RESTRICTING):
            raise ValueError(f"its `{name}` can only be `read-only`. Without it, the parent's mode applies")
    read_only = front_matter.flag(fields, "readonly", default=False)
    return read_only or any(mode in _READ_ONLY for mode in modes.values())


def _entries(listed: object) -> list[tuple[str, str]]:
    """Parses a list of tools into (name, pattern) pairs. The pattern is "" if it covers every call."""
    items: list[Any] = listed if isinstance(listed, list) else [listed]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("its tools must be a list of names, such as `read_file, search`")
    # YAML splits `[Bash(a, b)]` at the comma.
    text = ", ".join(items)
    if stray := re.search(r"[()!]", _ENTRY.sub("", text)):
        raise ValueError(f"its tools have a stray {stray[0]}. List names in `tools` or `disallowedTools`")
    return [(name, pattern if pattern.strip(" *") else "") for name, pattern in _ENTRY.findall(text)]


def _allowed(entries: list[tuple[str, str]]) -> tuple[str, ...]:
    for name, pattern in entries:
        # No subagent can delegate, so `Task(explorer)` gives nothing.
        if pattern and tool_names.built_in(name) != "delegate":
            raise ValueError(
                f"`tools` cannot narrow a tool to {clip(f'{name}({pattern})', 80)}. Write {clip(name, 80)}, "
                "and restrict it with `mode: read-only` or with rules in `disallowedTools`"
            )
    return tuple(tool for name, _ in entries for tool in _harness_tools(name))


def _denied_tools(name: str) -> tuple[str, ...]:
    if tool_names.is_program(name):
        raise ValueError(f"`disallowedTools` has {name}, which is not a tool. Write Bash({name} *)")
    if not tool_names.is_known(name) and normalize(name) != "none":
        near = tool_names.misspelling(name)
        advice = f"The nearest is {near}" if near else f"For a script's own function, write tool({name})"
        raise ValueError(f"`disallowedTools` has {clip(name, 80)}, which is not a tool. {clip(advice, 200)}")
    return _harness_tools(name)


def _denied_calls(name: str, pattern: str) -> tuple[str, ...]:
    if tool_names.built_in(name) == "delegate":
        return ()
    rule = f"{name}({pattern})"
    try:
        return rule_syntax.canonical(rule, restricts=True)
    except ValueError as error:
        raise ValueError(f"`disallowedTools` has {clip(rule, 80)}: {clip(str(error), 400)}") from error


def _harness_tools(name: str) -> tuple[str, ...]:
    tool = tool_names.built_in(name) or name
    # Claude Code's Bash also manages the commands that run in the background.
    return (tool, "job") if name.lower() == "bash" else (tool,)
