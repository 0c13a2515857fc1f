"""Declares the `delegate` tool, which starts a subagent. `agent/subagents/delegation.py` runs it."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct

from harness_protocol.values import Preview
from harness_server.common.text import clip
from harness_server.instructions.roles import Role
from harness_server.permissions.access import Access, Internal, Outside
from harness_server.settings.schema import AgentSettings
from harness_server.tools.tool import Aliases, Context, Pairs, Proposal, Tool, ToolError

MAX_LISTED_BYTES = 4000


class Arguments(Struct, frozen=True):
    task: Annotated[str, Meta(pattern=r"\S", max_length=200_000)]
    role: str | None = None
    agent: str | None = None
    worktree: Annotated[bool, Meta(description="Edit a copy, merged at the end")] = False


def describe(roles: Iterable[Role], agents: Mapping[str, AgentSettings]) -> str:
    """Builds the tool's description for one session, listing the user's own roles and external agents."""
    lines = [
        *(f"agent {name}: {agent.description or 'an outside agent'}" for name, agent in agents.items()),
        *(_role_line(role) for role in roles if not role.is_built_in),
    ]
    shown = [clip(line, max(60, MAX_LISTED_BYTES // len(lines))) for line in lines[: MAX_LISTED_BYTES // 60]]
    return "\n".join([TOOL.description, *shown])


def _role_line(role: Role) -> str:
    # The tool's description calls these two roles read-only, but a user's role can replace them.
    differs = role.name in ("explorer", "reviewer") and not role.read_only
    return f"role {role.name}{' (not read-only here)' if differs else ''}: {role.description}"


def _access(args: Arguments, ctx: Context) -> Access:
    if args.agent is None:
        return Internal()
    if args.agent not in ctx.agents:
        choices = f"Use one of: {', '.join(ctx.agents)}. Or leave" if ctx.agents else "Leave"
        raise ToolError(f"There is no outside agent named {clip(args.agent, 80)!r}. {choices} `agent` out.")
    if args.role:
        raise ToolError("An outside agent takes no role. Give `role` or `agent`, not both.")
    return Outside(f"the outside agent {args.agent}", alias="delegate." + re.sub(r"[^\w-]", "_", args.agent))


def _propose(args: Arguments, ctx: Context) -> Proposal:
    if args.agent is None:
        return Proposal(Preview("text", f"To {args.role or 'a subagent'}:\n{args.task}"))
    agent = ctx.agents[args.agent]
    command = shlex.join([agent.command, *agent.args])
    text = f"To {args.agent} ({command}), whose own tools do not pass Harness's rules:\n{args.task}"
    return Proposal(Preview("text", text, cwd=str(ctx.folder)), fingerprint=repr(agent))


def _subject(given: Mapping[str, Any]) -> str:
    task, who = given.get("task", ""), given.get("role") or given.get("agent")
    return f"to {who}: {task}" if who else str(task)


def _convert(given: dict[str, Any], _: str) -> Pairs:
    for name, value in given.items():
        match name, value:
            case "subagent_type" | "agent_type", "general-purpose" | "general" | "default":
                pass
            case "agent_type", "worker":
                pass
            case "subagent_type" | "agent_type", _:
                yield "role", "explorer" if value in ("Explore", "explore", "Plan") else value
            case "isolation", "worktree":
                yield "worktree", True
            case _:
                yield name, value


TOOL = Tool(
    "delegate",
    "Give a large, separate task to a subagent, and get its report. It knows only what `task` says. "
    "Calls in one reply run side by side. Optional roles, both read-only: explorer, reviewer.",
    Arguments,
    _access,
    _propose,
    None,
    verb="Delegate",
    subject=_subject,
    hook_names=("Task", "Agent"),
    hook_arguments={"task": "prompt", "role": "subagent_type"},
    in_subagents=False,
    aliases=Aliases(
        ("spawn_agent",),
        {"prompt": "task", "message": "task"},
        ignored=("run_in_background", "model", "reasoning_effort", "task_name"),
        defaults={"fork_context": (False,)},
        convert=_convert,
    ),
)
