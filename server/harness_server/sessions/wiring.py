"""Builds the agent of one session, and what it works with."""

from functools import partial

from msgspec import Struct

from harness_server.agent.checkpointer import Checkpointer
from harness_server.agent.checks.output_schema import Shape
from harness_server.agent.checks.runner import Verifier
from harness_server.agent.checks.validity import CheckDoubts
from harness_server.agent.compaction.compactor import Compactor
from harness_server.agent.context.memory_index import Recaller
from harness_server.agent.context.skill_index import SkillLister
from harness_server.agent.context.updates import Briefer
from harness_server.agent.hooks.runner import Hooks
from harness_server.agent.location_guard import LocationGuard
from harness_server.agent.loop import Agent
from harness_server.agent.script_watch import ScriptWatch
from harness_server.agent.step import Steps
from harness_server.agent.subagents.delegation import Delegations
from harness_server.agent.tool_runner import Calls
from harness_server.agent.unsandboxed import UnsandboxedRuns
from harness_server.mcp.tools import McpTools
from harness_server.memory import TOOL_NAME, Memory
from harness_server.processes.jobs import Shells
from harness_server.processes.piped import Piped
from harness_server.providers.conversation import Prompt
from harness_server.redaction import Redactor
from harness_server.sessions.config import mcp_servers, scripts
from harness_server.sessions.config.resolver import Surroundings
from harness_server.sessions.file_watch import Lookout
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services
from harness_server.sessions.subagents.coordinator import Family
from harness_server.sessions.subagents.external.driver import Driver
from harness_server.skills import skill
from harness_server.tools.toolbox import Toolbox

_NO_SECRETS = Redactor({})


class Parts(Struct, frozen=True):
    agent: Agent
    # It does the work in the agent's place, if the session records an outside one.
    outside: Driver | None
    calls: Calls
    shells: Shells
    mcp: McpTools | None
    lookout: Lookout
    recaller: Recaller
    skills: SkillLister


def assemble(
    log: SessionLog, prompt: Prompt, around: Surroundings, family: Family, services: Services
) -> Parts:
    session_id, tools = log.info.session_id, [tool.name for tool in prompt.tools]
    mcp = mcp_servers.tools_for(services, log, tools)
    calls = _calls(log, tools, mcp, around, family, services)
    recaller = Recaller(log, calls.memory, around.terms)
    skills = SkillLister(log, skill.TOOL_NAME in tools, around.folder, around.place, around.terms)
    briefer = Briefer(log, around.place, calls.shells, recaller, skills)
    agent = Agent(
        log,
        Steps(log, prompt, briefer, around.open_model),
        calls,
        Compactor(log, prompt, around.open_model),
        Verifier(
            log, calls, around.checks, CheckDoubts(log.state, around.lost_variables, around.is_redirected)
        ),
        around.limits,
        family.spent_by_others,
        Shape(log, Piped(services.reaper, services.pipes(session_id), _NO_SECRETS)),
        LocationGuard(log, around.family_id),
        ScriptWatch(
            services.script_trust,
            around.root,
            around.project,
            partial(scripts.find, services, log, around),
            calls.unsandboxed,
            calls.shells,
        ),
    )
    outside = Driver(log, calls, around, services.reaper, family.spent_by_others) if log.state.agent else None
    lookout = Lookout(services.watcher, log, around.place, briefer)
    return Parts(agent, outside, calls, calls.shells, mcp, lookout, recaller, skills)


def _calls(
    log: SessionLog,
    tools: list[str],
    mcp: McpTools | None,
    around: Surroundings,
    family: Family,
    services: Services,
) -> Calls:
    session_id, store = log.info.session_id, services.store
    shells = Shells(services.reaper, services.spill(session_id))
    checkpointer = Checkpointer(
        log, services.checkpoints, around.root, shells, services.activity, around.worktree
    )
    unsandboxed = UnsandboxedRuns(log, services.script_trust, around.project)
    hooks = Hooks(
        session_id,
        log,
        around.folder,
        services.pipes(session_id),
        services.reaper,
        services.checkpoints,
        checkpointer,
        around.hooks,
        around.terms,
        unsandboxed,
    )
    served = services.client_tools.source(log.state.client_tools, session_id, served_for=around.family_id)
    return Calls(
        log,
        Toolbox(tools, [served, mcp.find] if mcp else [served]),
        around.folder,
        shells,
        checkpointer,
        around.for_calls,
        Memory(str(around.project), store.notes, store.passages, session_id) if TOOL_NAME in tools else None,
        Delegations(log, family, around.root),
        hooks,
        unsandboxed,
    )
