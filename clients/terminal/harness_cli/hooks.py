"""`harness hooks`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click
import msgspec
import tomlkit

from harness import InvalidParams
from harness_cli.json_file import read_object
from harness_cli.screen import note, say
from harness_protocol.values import Hook, HookEvent

_KEPT = ("command", "timeout")
# These change only how Claude Code shows a hook.
_HARMLESS = ("type", "statusMessage")


@click.group()
def hooks() -> None:
    """Bring hooks over from Claude Code."""


@hooks.command()
@click.argument("file", type=click.Path(path_type=Path), default=".claude/settings.json")
def convert(file: Path) -> None:
    """Print the hooks of FILE (by default .claude/settings.json) as TOML, to add to a config.toml."""
    settings = read_object(file)
    rules = settings.get("permissions")
    if isinstance(rules, dict) and any(rules.get(kind) for kind in ("allow", "ask", "deny")):
        note("warning: left out the permission rules. Rewrite them under [permissions].", fg="yellow")
    try:
        events = msgspec.convert(settings.get("hooks", {}), dict[str, list[_Group]])
    except msgspec.ValidationError as error:
        raise InvalidParams(f"{file}: `hooks` is not as Claude Code writes it: {error}.") from error
    if not (tables := list(_converted(events))):
        raise InvalidParams(f"{file} has no hooks that Harness can run.")
    # The blank line keeps it apart from the last line of a file that it is appended to.
    say("\n" + tomlkit.dumps({"hooks": tables}), end="")


class _Group(msgspec.Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


def _converted(events: dict[str, list[_Group]]) -> Iterator[dict[str, Any]]:
    for event, groups in events.items():
        if event not in get_args(HookEvent):
            note(f"warning: left out the {event} hooks: Harness has no such event.", fg="yellow")
            continue
        for group in groups:
            yield from filter(None, (_table(event, group.matcher, handler) for handler in group.hooks))


def _table(event: str, matcher: str | None, handler: dict[str, Any]) -> dict[str, Any] | None:
    table = {"event": event} | ({"matcher": matcher} if matcher else {})
    table |= {key: handler[key] for key in _KEPT if key in handler}
    try:
        if handler.get("type", "command") != "command":
            raise ValueError(f"its type is {handler['type']}, and Harness runs only commands")
        msgspec.convert(table, Hook)
    except (ValueError, msgspec.ValidationError) as error:
        note(f"warning: left out a {event} hook: {error}.", fg="yellow")
        return None
    if dropped := [key for key in handler if key not in (*_KEPT, *_HARMLESS)]:
        note(f"warning: a {event} hook loses {', '.join(dropped)}: {handler['command']}", fg="yellow")
    return table
