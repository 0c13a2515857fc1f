import asyncio
import json
import re
import shlex
from contextlib import suppress
from typing import Any

import click
import msgspec

from harness import Client, Conflict, InvalidParams, NotFound
from harness.slash_commands import format_servers
from harness_cli.commands import mcp_login
from harness_cli.common import Target, client_command, json_option
from harness_cli.output.screen import echo, echo_err, print_json
from harness_protocol import methods
from harness_protocol.mcp import McpServer
from harness_protocol.params import ListMcp, NamedMcp, Params, SetSettings, SwitchMcp


def _scope(client: Client) -> dict[str, Any]:
    return {"folder": client.absolute(), "env": client.env}


async def _show(client: Client, name: str | None, as_json: bool) -> None:
    found = await client.call(methods.MCP_LIST, ListMcp(name, **_scope(client)))
    print_json(found) if as_json else echo(format_servers(found))


@click.group(invoke_without_command=True)
@json_option
@client_command
async def mcp(client: Client, as_json: bool) -> None:
    """Show or manage this folder's MCP servers."""
    await _show(client, None, as_json)


@mcp.command("list")
@click.argument("name", required=False)
@json_option
@client_command
async def list_servers(client: Client, name: str | None, as_json: bool) -> None:
    """Show servers' health, or one server's tools."""
    await _show(client, name, as_json)


class _AddCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click drops the `--`.
        ctx.meta["divided"] = "--" in args
        return super().parse_args(ctx, args)


# Not a `client_command`, whose --url names a daemon: here people use --url for the MCP server.
@mcp.command(cls=_AddCommand, context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("words", metavar="URL | -- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--env",
    "-e",
    "variables",
    metavar="NAME=VALUE",
    multiple=True,
    help="An environment variable for the command.",
)
@click.option(
    "--header",
    "-H",
    "headers",
    metavar='"NAME: VALUE"',
    multiple=True,
    help="An HTTP header to send to the URL.",
)
@click.option(
    "--transport",
    "-t",
    type=click.Choice(["stdio", "http", "sse"]),
    help="The transport. Only sse has to be named.",
)
@click.option("--url", hidden=True)
@click.option("--scope", "-s", hidden=True)
@click.pass_obj
def add(
    target: Target,
    /,
    name: str,
    words: tuple[str, ...],
    variables: tuple[str, ...],
    headers: tuple[str, ...],
    transport: str | None,
    url: str | None,
    scope: str | None,
) -> None:
    """Add a server, and test it.

    For example: harness mcp add files -- npx -y @modelcontextprotocol/server-filesystem .
    """
    if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name) or len(name) > 32:
        raise click.UsageError("NAME comes first: up to 32 letters and digits, with single - or _ between.")
    if not (words := (url, *words) if url else words) or words[0].startswith("-"):
        raise click.UsageError("After NAME, give a URL, or -- and then a command.")
    is_url = words[0].startswith(("http://", "https://"))
    has_options = variables or headers or transport or scope
    if has_options and not (is_url or url or click.get_current_context().meta["divided"]):
        raise click.UsageError(
            "Put -- before a command, to tell its options from these. A URL starts with http."
        )
    if scope not in (None, "user"):
        raise click.UsageError("This adds to your own settings. Write a project's server in its .mcp.json.")
    if is_url:
        if words[1:] or variables or transport == "stdio":
            raise click.UsageError("A URL takes only --header and --transport.")
        server = McpServer(url=words[0], headers=_parse_pairs(headers, ":"), sse=transport == "sse")
    elif headers or url or transport in ("http", "sse"):
        raise click.UsageError("That needs a URL, which starts with http:// or https://.")
    elif re.match(r"\w+=", words[0]):
        raise click.UsageError("Give each variable an --env of its own.")
    else:
        server = McpServer(words[0], words[1:], _parse_pairs(variables, "="))
    asyncio.run(_add(target, name, server))


async def _add(target: Target, name: str, server: McpServer) -> None:
    async with target.connect() as client:
        view = await client.call(methods.SETTINGS_GET, Params())
        earlier = view.values.get("mcp", {}).get(name, {})
        if earlier.keys() & {"command", "url"}:
            raise Conflict(
                f"You have a server named {name}. To replace it, first run `harness mcp remove {name}`."
            )
        table = earlier | msgspec.to_builtins(server)
        await client.call(methods.SETTINGS_SET, SetSettings({f"mcp.{name}": table}))
        echo_err(f"Added to {view.path}. New sessions have it.")
        await _show(client, name, False)


def _parse_pairs(given: tuple[str, ...], sign: str) -> dict[str, str]:
    parts = [text.partition(sign) for text in given]
    if not all(name.strip() and found for name, found, _ in parts):
        raise click.UsageError(f"Write each {'--env' if sign == '=' else '--header'} as NAME{sign}VALUE.")
    return {name.strip(): value.strip() if sign == ":" else value for name, _, value in parts}


@mcp.command()
@click.argument("name")
@client_command
async def remove(client: Client, name: str) -> None:
    """Remove a server and its sign-in."""
    view = await client.call(methods.SETTINGS_GET, Params())
    if name not in (own := view.values.get("mcp", {})):
        for path, table in view.values.get("projects", {}).items():
            if name in table.get("mcp", {}):
                key = shlex.quote(f"projects.{json.dumps(path)}.mcp.{json.dumps(name)}")
                raise NotFound(f"{name} is set for one project. To remove it: harness config unset {key}")
        raise NotFound(f"{view.path} has no server {name}. For a project's, use `harness mcp disable`.")
    if "url" in own[name]:
        # No folder is sent, so a project's server of that name is not affected. A disabled one raises.
        with suppress(InvalidParams):
            await client.call(methods.MCP_LOGOUT, NamedMcp(name, env=client.env))
    key = f"mcp.{json.dumps(name, ensure_ascii=False)}"
    await client.call(methods.SETTINGS_SET, SetSettings({key: None}))
    echo_err(f"Removed {name}.")


@mcp.command()
@click.argument("name")
@click.argument("tool", required=False)
@client_command
async def enable(client: Client, name: str, tool: str | None) -> None:
    """Enable a server or one tool."""
    await client.call(methods.MCP_SWITCH, SwitchMcp(name, True, tool, **_scope(client)))
    echo_err(f"{tool or name} is on.")


@mcp.command()
@click.argument("name")
@click.argument("tool", required=False)
@client_command
async def disable(client: Client, name: str, tool: str | None) -> None:
    """Disable a server or one tool."""
    await client.call(methods.MCP_SWITCH, SwitchMcp(name, False, tool, **_scope(client)))
    echo_err(f"{tool or name} is off.")


@mcp.command()
@click.argument("name")
@click.option("--no-open", is_flag=True, help="Only print the link.")
@client_command
async def login(client: Client, name: str, no_open: bool) -> None:
    """Sign in to a server."""
    await mcp_login.sign_in(client, NamedMcp(name, **_scope(client)), opens=not no_open)
    await _show(client, name, False)


@mcp.command()
@click.argument("name")
@client_command
async def logout(client: Client, name: str) -> None:
    """Sign out of a server."""
    await client.call(methods.MCP_LOGOUT, NamedMcp(name, **_scope(client)))
    echo_err(f"Signed out of {name}.")
