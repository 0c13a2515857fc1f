"""The logic of the slash commands that the chat and the ACP bridge share. Not part of the Python API."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from harness.client import Client
from harness.formatting import escape_controls, format_cost, format_usage, plural, shorten
from harness.session import Session
from harness_protocol import VERSION, methods
from harness_protocol import events as ev
from harness_protocol.errors import HarnessError, InvalidParams
from harness_protocol.mcp import McpHealth, McpList
from harness_protocol.params import InSession, Where
from harness_protocol.values import SKILL_PREFIX

NOT_DISCARDED = "Nothing was discarded."
NO_CHANGES = "No changes by this session. /diff all shows all uncommitted work."
_MARKS = {"ready": "✓", "failed": "✗", "needs_login": "!", "untrusted": "!"}
_SOURCES = {"settings": "your settings", "project": "the project", "client": "an editor or script"}


async def change_worktree(
    session: Session, action: str, shown_version: str | None, confirm: Callable[[list[str]], Awaitable[bool]]
) -> str | None:
    """Accepts, updates, discards or restores a worktree. Returns what to show, unless an event reports it."""
    tree = session.worktree
    match action:
        case "accept":
            outcome = await tree.accept(shown_version)
        case "update":
            outcome = await tree.update()
        case "discard":
            found = await tree.diff()
            if found.paths and not await confirm(found.paths):
                return NOT_DISCARDED
            outcome = await tree.discard(found.version)
        case "restore":
            outcome = await tree.restore()
        case _:
            raise InvalidParams(
                "After /worktree, write diff, accept, update, discard, restore or branch NAME."
            )
    return outcome.message if outcome.seq is None else None


async def describe_status(client: Client, session: Session) -> str:
    info, context = await session.info(), await session.context()
    branch = (await client.call(methods.SESSION_OVERVIEW, InSession(session.id))).branch
    share = f" of {context.window:,} ({context.total / context.window:.0%})" if context.window else ""
    facts = {
        "Session": f"{info.title or 'untitled'} · harness attach {session.id[:8]}",
        "Folder": (info.folder or "none") + (f" ({branch})" if branch else ""),
        "Worktree": info.worktree,
        "Added": ", ".join(info.added_folders),
        "Model": info.model + (f", {info.effort} effort" if info.effort else ""),
        "Mode": info.mode,
    }
    # Only an owner may see these.
    with suppress(HarnessError):
        why = (await client.call(methods.PERMISSIONS_GET, Where(session_id=session.id))).no_sandbox
        facts["Sandbox"] = f"none: {why}" if why else "not used" if info.mode == "full-access" else "on"
        servers = (await session.mcp()).servers
        facts["MCP"] = ", ".join(f"{each.name} ({each.status.replace('_', ' ')})" for each in servers)
    facts |= {"Context": f"{context.total:,} tokens{share}", "Usage": format_usage(info), "Version": VERSION}
    return escape_controls("\n".join(f"{name:10}{value}" for name, value in facts.items() if value))


async def describe_usage(client: Client, session: Session) -> str:
    lines = [f"{'This session':14}{format_usage(await session.info())}"]
    for name, days in (("Today", 1), ("30 days", 30)):
        total = (await client.usage(days)).total
        tokens = f"{total.usage.input_tokens:,} tokens in, {total.usage.output_tokens:,} out"
        lines.append(f"{name:14}{format_cost(total.cost)} · {tokens}")
    return "\n".join([*lines, "`harness usage` shows each day, project and model."])


async def describe_skills(session: Session, menu: Collection[str]) -> str:
    """Lists the skills by the names that they have in the client's `menu`."""
    found = await session.skills()
    lines = []
    for each in found.skills:
        prefix = SKILL_PREFIX if SKILL_PREFIX + each.name in menu else ""
        name = f"/{prefix}{each.name} {each.hint}" if each.for_user else f"{each.name} (only for the model)"
        lines.append(f"{shorten(name)}  {shorten(each.description)}")
    lines = lines or ["There are no skills. Write one as .agents/skills/NAME/SKILL.md."]
    return escape_controls("\n".join([*lines, *(f"Left out: {x.path}: {x.reason}." for x in found.left_out)]))


async def keep_check(session: Session, command: str) -> str:
    """Adds a command, by default the one that the last turn suggested, to the project's checks."""
    if not command.strip():
        events = await session.events(limit=200)
        marks = [each for each in events if isinstance(each, ev.TurnStarted | ev.TurnEnded | ev.Rewound)]
        offers = [each for each in marks if isinstance(each, ev.TurnEnded) and each.suggested_check]
        command = offers[-1].suggested_check or "" if offers else ""
        # The model wrote the command, so it is kept only while its offer is the last thing on the screen.
        if offers and offers[-1] is not marks[-1]:
            raise InvalidParams(f"That offer was for an earlier turn. To keep it, write: /check {command}")
    added = await session.add_check(command)
    return f'`{added.command}` is now the check "{added.name}", in {added.path}.'


async def run_mcp_command(session: Session, rest: str) -> str:
    match rest.split():
        case []:
            return format_servers(await session.mcp())
        case ["enable" | "disable" as action, server, *tool] if len(tool) <= 1:
            await session.switch_mcp(server, *tool, enabled=action == "enable")
            state = "on" if action == "enable" else "off"
            return f"{' '.join([server, *tool])} is {state}, in your settings."
        case [server]:
            return format_servers(await session.mcp(server))
    raise InvalidParams("Write /mcp, /mcp NAME, /mcp enable NAME [TOOL] or /mcp disable NAME [TOOL].")


def format_servers(found: McpList) -> str:
    lines = [line for server in found.servers for line in _lines(server)]
    lines = lines or ["No MCP servers. `harness mcp add` adds one, and `harness import` brings yours."]
    return escape_controls("\n".join([*lines, *(f"warning: {warning}" for warning in found.warnings)]))


def _lines(server: McpHealth) -> list[str]:
    count, off = len(server.tools), sum(not tool.enabled for tool in server.tools)
    facts = [server.status.replace("_", " ")]
    if count or server.status == "ready":
        facts.append(plural(count, "tool") + (f" ({off} off)" if off else ""))
    facts.append(f"from {_SOURCES.get(server.source, server.source)}")
    lines = [shorten(server.target), *(server.problem or "").splitlines()]
    for tool in server.tools:
        if tool.description is not None:
            lines.append(f"{'on ' if tool.enabled else 'off'} {tool.name}  {shorten(tool.description, 60)}")
    heading = f"{_MARKS.get(server.status, '○')} {server.name}: {', '.join(facts)}"
    return [heading, *(f"  {each}" for each in lines)]
