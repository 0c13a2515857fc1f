"""`harness config`."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import click

from harness import Client, NotFound
from harness_cli.common import client_command, json_option, print_json
from harness_cli.output.screen import echo, echo_err
from harness_protocol import methods
from harness_protocol.params import Params, SetSettings
from harness_protocol.results import SettingsView


@click.group(invoke_without_command=True)
@json_option
@client_command
async def config(client: Client, as_json: bool) -> None:
    """Show the settings, or change one."""
    view = await client.call(methods.SETTINGS_GET, Params())
    print_json(view) if as_json else show_settings(view)


def show_settings(view: SettingsView, prefix: str = "", *, defaults: bool = False) -> None:
    echo(f"# {view.path}", dim=True)
    chosen = dict(_flat(view.values))
    every = (dict(_flat(view.defaults)) if defaults else {}) | chosen
    if prefix and not any(key.startswith(prefix) for key in every):
        echo(f"Nothing that starts with {prefix} is set.")
    for key, value in every.items():
        if key.startswith(prefix) and (value is not None or prefix):
            shown = "(not set)" if value is None else json.dumps(value, ensure_ascii=False)
            echo(f"{key} = {shown}", dim=key not in chosen)
    _warn(view)


def parse_value(text: str) -> Any:
    try:
        value = tomllib.loads(f"value = {text}")["value"]
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError):
        return text
    return value


@config.command()
@click.argument("key")
@client_command
async def get(client: Client, key: str) -> None:
    """Print one setting, as in: harness config get permissions.mode"""
    view = await client.call(methods.SETTINGS_GET, Params())
    settings = {
        name: value for name, value in (*_flat(view.defaults), *_flat(view.values)) if value is not None
    }
    if key in settings:
        echo(settings[key] if isinstance(settings[key], str) else json.dumps(settings[key]))
    elif inside := {name: value for name, value in settings.items() if name.startswith(f"{key}.")}:
        for name, value in inside.items():
            echo(f"{name} = {json.dumps(value, ensure_ascii=False)}")
    else:
        raise NotFound(f"`{key}` is not set in {view.path}.")


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@client_command
async def set_value(client: Client, key: str, value: str) -> None:
    """Change one setting, as in: harness config set limits.steps 50

    VALUE is read as TOML if it is valid as that, and as text if not.
    """
    _warn(await client.call(methods.SETTINGS_SET, SetSettings({key: parse_value(value)})))


@config.command()
@click.argument("key")
@client_command
async def unset(client: Client, key: str) -> None:
    """Return one setting to its default."""
    _warn(await client.call(methods.SETTINGS_SET, SetSettings({key: None})))


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = prefix + (name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name))
        if isinstance(value, dict):
            yield from _flat(value, f"{key}.")
        else:
            yield key, value


def _warn(view: SettingsView) -> None:
    for warning in view.warnings:
        echo_err(f"warning: {warning}", fg="yellow")
