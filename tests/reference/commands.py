"""Renders the command line as a Markdown list: each command's arguments, summary and flags."""

import re
from collections.abc import Iterator

import click

# The chat and `run` have their flags explained. The other commands only name theirs, to keep the page short.
_EXPLAINED = ((), ("run",))


def render(root: click.Command) -> str:
    """Raises `ValueError` if a command or a visible flag has no help text."""
    found = list(_walk(root, ()))
    if missing := [name for path, command in found for name in _undescribed(path, command)]:
        raise ValueError(f"Give these a help text: {', '.join(missing)}")
    return "\n".join(_entry(path, command) for path, command in found)


def _walk(command: click.Command, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], click.Command]]:
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if (inner := command.get_command(context, name)) and not inner.hidden:
                yield from _walk(inner, (*path, name))


def _flags(command: click.Command) -> list[click.Option]:
    return [each for each in command.params if isinstance(each, click.Option) and not each.hidden]


def _undescribed(path: tuple[str, ...], command: click.Command) -> Iterator[str]:
    name = " ".join(("harness", *path))
    if not command.help:
        yield name
    yield from (f"{name} {flag.opts[0]}" for flag in _flags(command) if not flag.help)


def _entry(path: tuple[str, ...], command: click.Command) -> str:
    context = click.Context(command)
    arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
    usage = " ".join((path[-1] if path else "harness", *arguments))
    if path in _EXPLAINED:
        flags = "".join(f"\n  - `{_usage(flag, context)}`: {flag.help}" for flag in _flags(command))
    else:
        flags = "".join(f" `{max(flag.opts, key=len)}`" for flag in _flags(command))
    indent = "  " * max(len(path) - 1, 0)
    return f"{indent}- **`{usage}`**: {_first_sentence(command.help or '')}{flags}"


def _usage(flag: click.Option, context: click.Context) -> str:
    names = ", ".join(flag.opts)
    return names if flag.is_flag else f"{names} {flag.make_metavar(context)}"


def _first_sentence(text: str) -> str:
    paragraph = " ".join(text.split("\n\n")[0].split())
    return re.split(r"(?<=\.) (?=[A-Z/])", paragraph)[0]
