"""`harness permissions` and `harness trust`: inspect rules and grants, and trust a project's settings."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import get_args

import click

from harness import Client, InvalidParams
from harness_cli.common import ERROR, client_command, json_option
from harness_cli.input import keyboard
from harness_cli.output.listings import show_permissions
from harness_cli.output.preview import show_diff
from harness_cli.output.screen import display_path, echo, echo_err, escape_line, print_json, warn
from harness_protocol import methods
from harness_protocol.mcp import ProjectServer
from harness_protocol.params import ExplainCall, InFolder, Params, Revoke, SetTrust, Where
from harness_protocol.values import Hook, Mode

session_option = click.option(
    "--session", "session_id", metavar="ID", help="For this session, not a new one here."
)
_EFFECTS = {"allow": "run without asking", "ask": "always ask for", "deny": "refuse"}
_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


async def _where(client: Client, session_id: str | None) -> tuple[str | None, str | None]:
    return (None, (await client.session(session_id)).id) if session_id else (client.absolute(), None)


def _claude_config_dir(client: Client) -> str | None:
    return None if client.is_remote else os.environ.get("CLAUDE_CONFIG_DIR") or None


@click.group(invoke_without_command=True)
@session_option
@json_option
@client_command
async def permissions(client: Client, session_id: str | None, as_json: bool) -> None:
    """Show the mode, rules and grants."""
    where = Where(*await _where(client, session_id), claude_config_dir=_claude_config_dir(client))
    here = await client.call(methods.PERMISSIONS_GET, where)
    grants = (await client.call(methods.GRANT_LIST, Params())).grants
    if as_json:
        print_json({"here": here, "grants": grants})
    else:
        show_permissions(here, grants, "harness permissions revoke")


@permissions.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("subject", nargs=-1)
@click.option(
    "--tool",
    default="shell",
    show_default=True,
    help="For a file tool, SUBJECT is the path; for `network`, a host.",
)
@click.option("--mode", type=click.Choice(get_args(Mode)), help="Check in this mode instead.")
@click.option("--no-sandbox", is_flag=True, help="As if the model had asked to leave the sandbox.")
@session_option
@json_option
@client_command
async def check(
    client: Client,
    subject: tuple[str, ...],
    tool: str,
    mode: Mode | None,
    no_sandbox: bool,
    session_id: str | None,
    as_json: bool,
) -> None:
    """Explain whether a call would be allowed. Nothing is run.

    For example: harness permissions check "git push && make"
    """
    if len(subject) == 1 and re.fullmatch(r"mcp__[\w-]+", subject[0]) and tool == "shell":
        tool, subject = subject[0], ()
    if not subject and not tool.startswith("mcp"):
        raise click.UsageError("Give a command, a path with --tool, or an MCP tool's name.")
    call = ExplainCall(
        *await _where(client, session_id),
        mode,
        _claude_config_dir(client),
        tool=tool,
        subject=" ".join(subject),
        sandbox=not no_sandbox,
    )
    result = await client.call(methods.PERMISSIONS_EXPLAIN, call)
    if as_json:
        print_json(result)
        return
    echo(result.action, end="", fg=_COLOURS.get(result.action), bold=True)
    echo(f" in {result.mode} mode: {result.reason}")
    if result.read_only:
        echo(
            "It would run in the read-only sandbox, with no network, and no secrets or outside files to read."
        )
    elif tool == "shell" and result.action != "deny":
        echo(f"It would run {'in' if result.sandboxed else 'outside'} the sandbox.")
    if result.grants:
        rules = ", ".join(map(escape_line, result.grants))
        echo(f"Allowing it for the session or project would add: {rules}")


@permissions.command()
@click.argument("grant_id", metavar="GRANT")
@client_command
async def revoke(client: Client, grant_id: str) -> None:
    """Revoke a grant. This applies from the next call."""
    echo_err(f"Revoked {escape_line((await client.call(methods.GRANT_REVOKE, Revoke(grant_id))).rule)}.")


@click.command()
@click.option("--yes", is_flag=True, help="Accept without asking.")
@click.option("--revoke", is_flag=True, help="Stop trusting them.")
@client_command
async def trust(client: Client, yes: bool, revoke: bool) -> int | None:
    """Review and accept a project's settings.

    These are its .harness/config.toml, .mcp.json and .claude settings.
    """
    folder = client.absolute()
    if revoke:
        await client.call(methods.TRUST_SET, SetTrust(folder, None))
        echo_err("This project's settings no longer count.")
        return None
    found = await client.call(methods.TRUST_GET, InFolder(folder))
    if not found.digest:
        echo_err(f"There is nothing to trust: {found.path} does not exist, nor does .mcp.json.")
        for warning in found.warnings:
            warn(warning)
        return None
    if found.rules or found.checks or found.hooks or found.resources or found.worktree_setup:
        echo(f"{display_path(found.path)} would:")
    elif not (found.mcp_servers or found.changed_scripts or found.claude_files):
        echo("The project sets nothing that counts.")
    for rule in found.rules:
        _show_line(_EFFECTS.get(rule.action, rule.action), rule.text, rule.action)
    for check in found.checks:
        _show_line("run as a check", check.command)
    _show_hooks(found.hooks)
    if found.worktree_setup:
        _show_line("run in worktrees", found.worktree_setup)
    for key, value in found.resources.items():
        _show_line("set a limit", f"resources.{key} = {value}")
    for file in found.claude_files:
        echo(f"{display_path(file.path)} would:")
        for text in file.allow:
            _show_line(_EFFECTS["allow"], text)
        _show_hooks(file.hooks)
    _show_servers(found.mcp_servers)
    if found.changed_scripts:
        echo("Hooks or MCP servers run these scripts, which changed while a session was running:")
        show_diff(found.changed_scripts)
    for warning in found.warnings:
        warn(warning)
    if found.trusted:
        echo_err("It is trusted already.")
        return None
    if not yes:
        if not (keyboard.terminal() and sys.stdin.isatty()):
            raise InvalidParams("Not trusted: there is no terminal to ask on. To accept it, add --yes.")
        if not await keyboard.confirm("Trust it?"):
            echo_err("Not trusted.")
            return ERROR
    await client.call(methods.TRUST_SET, SetTrust(folder, found.digest))
    echo_err("Trusted, until the file changes.")
    return None


def _show_hooks(hooks: Sequence[Hook]) -> None:
    for hook in hooks:
        picked = hook.when or hook.matcher
        when = f"{hook.event} for {picked}" if picked else hook.event
        where = ", OUTSIDE the sandbox" if hook.sandbox is False else ""
        _show_line("run as a hook", f"at {when}{where}: {hook.command}")


def _show_servers(servers: Sequence[ProjectServer]) -> None:
    for path, group in groupby(servers, lambda each: each.path):
        echo(f"{display_path(path)} has MCP servers, which run outside the sandbox:")
        for each in group:
            server = each.server
            facts = [
                *([f"run {shlex.join([server.command, *server.args])}"] if server.command else []),
                *([f"connect to {server.url}"] if server.url else []),
                *([f"in {server.cwd}"] if server.cwd else []),
                *(f"with {name}={value}" for name, value in server.env.items()),
                *(f"sending {name}: {value}" for name, value in server.headers.items()),
                *(f"with only the tool {tool}" for tool in server.enabled_tools or ()),
                *(f"without {tool}" for tool in server.disabled_tools),
                *([] if server.enabled else ["turned off"]),
            ]
            for number, fact in enumerate(facts):
                _show_line("" if number else each.name, fact)


def _show_line(label: str, text: str, action: str = "allow") -> None:
    echo(f"  {escape_line(label):19} {escape_line(text)}", fg=_COLOURS.get(action))
