"""Derives a subagent's settings from its parent's. A role can only narrow them."""

import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.errors import InvalidParams
from harness_protocol.params import CreateSession
from harness_protocol.values import Check, Effort, Mode
from harness_server.common.text import clip
from harness_server.instructions import roles
from harness_server.instructions.place import Place
from harness_server.instructions.roles import Role
from harness_server.mcp.tool_filter import is_mcp
from harness_server.permissions.decide import may_show
from harness_server.permissions.policy import Policy
from harness_server.providers.model_families import uses_patches
from harness_server.sessions.log import SessionLog
from harness_server.settings.schema import AgentSettings
from harness_server.settings.tool_names import PATCH, TEXT_EDITORS
from harness_server.state.session import SessionState
from harness_server.store.values import Checkout, Origin
from harness_server.tools.builtin import TOOLS, delegate

_PARENTS_ONLY = {tool.name for tool in TOOLS.values() if not tool.in_subagents}


class SubagentSpec(Struct, frozen=True):
    origin: Origin
    role: str | None
    agent: str | None
    # The parent's worktree, if it works in one.
    checkout: Checkout | None

    def origin_in(self, place: Place) -> Origin:
        """Returns the origin with the plan's globs based at the subagent's folder, perhaps in a worktree."""
        if not self.origin.plan or not place.folder:
            return self.origin
        return replace(self.origin, plan=replace(self.origin.plan, folder=str(place.folder)))


def describe_delegate_tool(place: Place, agents: Mapping[str, AgentSettings]) -> tuple[str, list[str]]:
    """Returns the `delegate` tool's description, and warnings about role files. Does blocking I/O."""
    found, warnings = roles.load_roles(place) if roles.has_custom_roles(place) else ({}, [])
    return delegate.describe(found.values(), agents), warnings


def find_role(name: str, parent: SessionState, place: Place, policy: Policy) -> Role:
    """Returns the role of that name, if the rules let its file be read. Does blocking I/O."""
    found = roles.built_in_roles() if parent.bare else roles.load_roles(place)[0]
    if not (role := found.get(name) or found.get(name.lower())):
        raise InvalidParams(
            f"There is no role named {clip(name, 80)!r}. Use one of: {', '.join(found)}. Or leave `role` out."
        )
    if role.from_project and not may_show(role.path, policy):
        raise InvalidParams(
            f"A rule keeps the file of the role {role.name} from being read. Leave `role` out."
        )
    return role


def subagent_params(
    parent_log: SessionLog,
    tools: Sequence[str],
    call_id: str,
    role: Role | None,
    wanted: delegate.Arguments,
    checks: Sequence[Check],
) -> tuple[CreateSession, SubagentSpec]:
    info, parent = parent_log.info, parent_log.state
    parent_id, agent = info.session_id, wanted.agent
    worktree = wanted.worktree or bool(role and role.worktree)
    if worktree and not info.folder:
        raise InvalidParams("This session has no project to make a worktree of. Delegate without one.")
    read_only = bool(role and role.read_only) or parent.planning
    served = {each.name: each for each in parent.client_tools}
    model = None if agent else _model(parent, role)
    tools = _with_editors_for(tools, role, model if model != parent.model else None)
    kept = [name for name in tools if name not in _PARENTS_ONLY and (not role or role.allows(name))]
    # The parent's list omits some of its MCP tools, so the subagent inherits the MCP filter instead.
    kept = [name for name in kept if not is_mcp(name)]
    kept += parent.mcp_choice.named if any(map(is_mcp, tools)) else ()
    if role and role.tools and not any(map(role.allows, tools)) and not any(map(is_mcp, role.tools)):
        raise InvalidParams(
            f"The role {role.name} names no tool of this session's: {clip(', '.join(role.tools), 200)}. "
            f"Leave `role` out, and tell the user to fix `tools` in {role.path}."
        )
    denied_calls = role.denied_calls if role else ()
    denied_calls += tuple(rule for skill in parent.skills.restricting for rule in skill.denied)
    preface = files(__package__).joinpath("child.txt").read_text("utf-8").strip()
    reviews = bool(role and role.name == "reviewer" and role.read_only)
    parts = (
        parent.instructions,
        preface,
        role.prompt if role else None,
        _list_checks(checks if reviews else ()),
    )
    instructions = "\n\n".join(filter(None, parts))
    params = CreateSession(
        info.folder,
        model,
        "read-only" if read_only else cast(Mode, parent.mode),
        cast(Effort | None, parent.effort),
        # An external agent reads its own instruction files.
        parent.bare or bool(agent),
        parent.limits,
        () if agent else tuple(name for name in kept if name not in served),
        key=f"child {parent_id} {call_id}",
        # The parent runs the checks, on all that its turn has changed.
        checks=(),
        instructions=None if agent else instructions,
        restrictions=replace(parent.restrictions, deny=parent.restrictions.deny + denied_calls),
        worktree=worktree,
        client_tools=() if agent else tuple(served[name] for name in kept if name in served),
    )
    origin = Origin(parent_id, call_id, read_only, parent.plan_state.plan if parent.plan_state.open else None)
    triggers = tuple(os.path.relpath(path, parent.root) for path in parent.skills.triggers)
    origin = replace(origin, skill_triggers=triggers)
    if role:
        origin = replace(
            origin,
            tools=role.tools,
            denied_tools=role.denied_tools,
            reviews=reviews,
            max_steps=role.max_steps,
        )
    return params, SubagentSpec(origin, role.name if role else None, agent, parent.checkout)


def _with_editors_for(tools: Sequence[str], role: Role | None, other_model: str | None) -> Sequence[str]:
    """Swaps `apply_patch` and the two tools that do the same, to suit the role and the subagent's model."""
    if PATCH not in tools and not all(name in tools for name in TEXT_EDITORS):
        return tools
    may_patch = not role or role.allows(PATCH)
    may_edit = not role or all(map(role.allows, TEXT_EDITORS))
    if may_patch and may_edit and not other_model:
        return tools
    patches = may_patch and (not may_edit or uses_patches(other_model or ""))
    others = [name for name in tools if name not in (PATCH, *TEXT_EDITORS)]
    return [*others, *((PATCH,) if patches else TEXT_EDITORS)]


def _list_checks(checks: Sequence[Check]) -> str | None:
    lines = [f"- {check.name}: {check.command.strip()}" for check in checks]
    return "\n".join(["The project's checks, which run in its root:", *lines]) if lines else None


def _model(parent: SessionState, role: Role | None) -> str:
    if parent.replies is not None and parent.model.startswith("replay/"):
        raise InvalidParams("A replay has no model for a subagent. Set a model to delegate.")
    if not role or not role.model:
        return parent.model
    # A project's file must not choose where the code is sent.
    elsewhere = role.from_project and role.model.partition("/")[0] != parent.model.partition("/")[0]
    return parent.model if elsewhere else role.model
