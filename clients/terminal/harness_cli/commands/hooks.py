from pathlib import Path
from typing import Any

import click
import msgspec
import tomlkit

from harness import InvalidParams
from harness_cli.input.files import read_json_object
from harness_cli.output.screen import echo, echo_err, warn
from harness_protocol.claude_hooks import convert_hooks


@click.group()
def hooks() -> None:
    """Import hooks from Claude Code."""


@hooks.command()
@click.argument("file", type=click.Path(path_type=Path), default=".claude/settings.json")
def convert(file: Path) -> None:
    """Print Claude Code's hooks as TOML. FILE defaults to .claude/settings.json."""
    settings = read_json_object(file)
    has_more = _show_unconverted(settings)
    converted, left_out = convert_hooks(settings)
    for each in left_out:
        warn(f"left out {each}.")
    if not (tables := msgspec.to_builtins(converted)):
        if settings.get("disableAllHooks") is True or (has_more and not left_out):
            return
        raise InvalidParams(f"{file} has no hooks that Harness can run.")
    # The leading blank line separates the output from the last line of a file that it is appended to.
    echo("\n" + tomlkit.dumps({"hooks": tables}), end="")


def _show_unconverted(settings: dict[str, Any]) -> bool:
    """Prints allow rules and disabled servers to merge by hand. On stderr: appended, they may break TOML."""
    rules, off = settings.get("permissions"), settings.get("disabledMcpjsonServers")
    rest: dict[str, Any] = {}
    if isinstance(rules, dict):
        rest["permissions"] = {"allow": _strings(rules.get("allow"))}
    rest["mcp"] = {name: {"enabled": False} for name in _strings(off)}
    rest = {name: kept for name, table in rest.items() if (kept := {k: v for k, v in table.items() if v})}
    if rest:
        labels = {"permissions": "allow rules", "mcp": "disabled servers"}
        what = " and ".join(labels[each] for each in rest)
        warn(f"left out the {what}. Merge these in by hand:")
        echo_err(tomlkit.dumps(rest).rstrip())
    return bool(rest or rules)


def _strings(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
