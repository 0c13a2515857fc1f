from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click
import msgspec
import tomlkit

from harness import InvalidParams
from harness_cli.input.files import read_json_object
from harness_cli.output.screen import echo, echo_err, warn
from harness_protocol.claude_hooks import command_line
from harness_protocol.values import Hook, HookEvent

_CONVERTED_KEYS = ("command", "args", "shell", "timeout")
# These keys change only how Claude Code shows a hook.
_COSMETIC_KEYS = ("type", "statusMessage")


@click.group()
def hooks() -> None:
    """Import hooks from Claude Code."""


@hooks.command()
@click.argument("file", type=click.Path(path_type=Path), default=".claude/settings.json")
def convert(file: Path) -> None:
    """Print the hooks of FILE (by default .claude/settings.json) as TOML, to add to a config.toml."""
    settings = read_json_object(file)
    has_more = _show_unconverted(settings)
    try:
        events = msgspec.convert(settings.get("hooks", {}), dict[str, list[_Group]])
    except msgspec.ValidationError as error:
        raise InvalidParams(f"{file}: `hooks` is not as Claude Code writes it: {error}.") from error
    if not (tables := list(_hook_tables(events))):
        if has_more and not events:
            return
        raise InvalidParams(f"{file} has no hooks that Harness can run.")
    # The leading blank line separates the output from the last line of a file that it is appended to.
    echo("\n" + tomlkit.dumps({"hooks": tables}), end="")


def _show_unconverted(settings: dict[str, Any]) -> bool:
    """Prints the rules and disabled servers to merge by hand. On stderr: appended, they may break TOML."""
    rules, off = settings.get("permissions"), settings.get("disabledMcpjsonServers")
    rest: dict[str, Any] = {}
    if isinstance(rules, dict):
        rest["permissions"] = {kind: _strings(rules.get(kind)) for kind in ("deny", "ask", "allow")}
    rest["mcp"] = {name: {"enabled": False} for name in _strings(off)}
    rest = {name: kept for name, table in rest.items() if (kept := {k: v for k, v in table.items() if v})}
    if rest:
        labels = {"permissions": "permission rules", "mcp": "disabled servers"}
        what = " and ".join(labels[each] for each in rest)
        warn(f"left out the {what}. Merge these in by hand:")
        echo_err(tomlkit.dumps(rest).rstrip())
    return bool(rest)


def _strings(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


class _Group(msgspec.Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


def _hook_tables(events: dict[str, list[_Group]]) -> Iterator[dict[str, Any]]:
    for event, groups in events.items():
        if event not in get_args(HookEvent):
            warn(f"left out the {event} hooks: Harness has no such event.")
            continue
        for group in groups:
            yield from filter(None, (_hook_table(event, group.matcher, handler) for handler in group.hooks))


def _hook_table(event: str, matcher: str | None, handler: dict[str, Any]) -> dict[str, Any] | None:
    table = {"event": event} | ({"matcher": matcher} if matcher else {})
    try:
        table["command"] = command_line(handler)
        table |= {"timeout": handler["timeout"]} if "timeout" in handler else {}
        msgspec.convert(table, Hook)
    except (ValueError, msgspec.ValidationError) as error:
        warn(f"left out a {event} hook: {error}.")
        return None
    if dropped := [key for key in handler if key not in (*_CONVERTED_KEYS, *_COSMETIC_KEYS)]:
        warn(f"a {event} hook loses {', '.join(dropped)}: {table['command']}")
    return table
