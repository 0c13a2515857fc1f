import json

import click

from harness import Client, NotFound
from harness_cli.common import client_command, json_option
from harness_cli.input.settings import parse_value
from harness_cli.output.listings import flatten_settings, show_settings, show_settings_warnings
from harness_cli.output.screen import echo, print_json
from harness_protocol import methods
from harness_protocol.params import Params, SetSettings


@click.group(invoke_without_command=True)
@json_option
@client_command
async def config(client: Client, as_json: bool) -> None:
    """Show the settings, or change one."""
    view = await client.call(methods.SETTINGS_GET, Params())
    print_json(view) if as_json else show_settings(view)


@config.command()
@click.argument("key")
@client_command
async def get(client: Client, key: str) -> None:
    """Print one setting. For example: harness config get permissions.mode"""
    view = await client.call(methods.SETTINGS_GET, Params())
    merged = (*flatten_settings(view.defaults), *flatten_settings(view.values))
    settings = {name: value for name, value in merged if value is not None}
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
    """Change one setting. For example: harness config set limits.steps 50

    VALUE is read as TOML if it is valid as that, and as text if not.
    """
    show_settings_warnings(await client.call(methods.SETTINGS_SET, SetSettings({key: parse_value(value)})))


@config.command()
@click.argument("key")
@client_command
async def unset(client: Client, key: str) -> None:
    """Reset one setting to its default."""
    show_settings_warnings(await client.call(methods.SETTINGS_SET, SetSettings({key: None})))
