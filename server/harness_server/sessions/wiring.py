"""Builds one session's agent and its collaborators."""

from functools import partial

from msgspec import Struct

from harness_protocol import events as ev
from harness_server.agent.checkpoints.checkpointer import Checkpointer
from harness_server.agent.checkpoints.comparison import Comparison
from harness_server.agent.checks.output_schema import OutputValidator
from harness_server.agent.checks.runner import CheckRunner
from harness_server.agent.checks.validity import CheckValidity
from harness_server.agent.compaction.compactor import Compactor
from harness_server.agent.context.environment import Environment
from harness_server.agent.context.memory_index import MemoryIndex
from harness_server.agent.context.named_files import NamedFiles
from harness_server.agent.context.skill_index import SkillIndex
from harness_server.agent.context.updates import ContextUpdater
from harness_server.agent.editors.buffers import Buffers
from harness_server.agent.editors.diagnostics import Diagnostics
from harness_server.agent.editors.writes import WriteTexts
from harness_server.agent.hooks.executor import HookExecutor
from harness_server.agent.hooks.lifecycle import LifecycleHooks
from harness_server.agent.hooks.process import HookProcess
from harness_server.agent.hooks.runner import HookRunner
from harness_server.agent.hooks.transcript_file import TranscriptFile
from harness_server.agent.host_approver import HostApprover
from harness_server.agent.location_guard import LocationGuard
from harness_server.agent.loop import Agent
from harness_server.agent.recovery.stalls import StallRecovery
from harness_server.agent.review.runner import ReviewRunner
from harness_server.agent.script_watch import ScriptWatch
from harness_server.agent.step import ModelStep
from harness_server.agent.subagents.delegation import Delegations
from harness_server.agent.tool_runner import ToolRunner
from harness_server.agent.unsandboxed import UnsandboxedRuns
from harness_server.agent.worktree_setup import WorktreeSetup
from harness_server.mcp.tools import McpTools
from harness_server.memory import TOOL_NAME, Memory
from harness_server.processes.jobs import ShellManager
from harness_server.processes.piped import PipedRunner
from harness_server.processes.sandbox import SessionSandbox
from harness_server.processes.tracing.trace import WriteTrace
from harness_server.providers.conversation import Prompt
from harness_server.redaction import Redactor
from harness_server.sessions.changes.file_writer import FileWriter
from harness_server.sessions.changes.transactions import Transactions
from harness_server.sessions.config import mcp_servers, scripts
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.file_watch import FileWatch
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services
from harness_server.sessions.subagents.coordinator import SubagentCoordinator
from harness_server.sessions.subagents.external.driver import ExternalAgent
from harness_server.skills import skill
from harness_server.tools.toolbox import Toolbox

_NO_SECRETS = Redactor({})


class SessionComponents(Struct, frozen=True):
    agent: Agent
    # Runs in place of `agent` in a session that records an external agent.
    external_agent: ExternalAgent | None
    tool_runner: ToolRunner
    shells: ShellManager
    mcp: McpTools | None
    file_watch: FileWatch
    memory_index: MemoryIndex
    skills: SkillIndex
    lifecycle_hooks: LifecycleHooks


def assemble(
    log: SessionLog, prompt: Prompt, config: SessionConfig, subagents: SubagentCoordinator, services: Services
) -> SessionComponents:
    session_id, tools = log.info.session_id, [tool.name for tool in prompt.tools]
    mcp = mcp_servers.tools_for(services, log, tools)
    served = services.client_tools.source(log.state.client_tools, session_id, config.top_session_id)
    toolbox = Toolbox(tools, [served, mcp.find] if mcp else [served])
    runner = _tool_runner(log, toolbox, config, subagents, services)
    memory_index = MemoryIndex(log, runner.memory, config.call_config)
    skills = SkillIndex(log, skill.TOOL_NAME in tools, config.folder, config.place, config.call_config)
    environment, named = Environment(log, tools, config.folder, config.checks), NamedFiles(log, runner)
    diagnostics = Diagnostics(runner.buffers, config.folder, config.call_config)
    updater = ContextUpdater(
        log, config.place, runner.shells, memory_index, skills, environment, named, diagnostics
    )
    validity = CheckValidity(log.state, config.lost_variables, config.is_redirected)
    find_scripts = partial(scripts.find, services, log, config)
    script_watch = ScriptWatch(
        services.script_trust, config.root, config.project, find_scripts, runner.unsandboxed, runner.shells
    )
    file_watch = FileWatch(services.watcher, log, config.place, updater)
    agent = Agent(
        log,
        ModelStep(log, prompt, updater, config.open_model),
        runner,
        runner.hooks,
        Compactor(log, prompt, config.open_model),
        CheckRunner(log, runner, config.checks, validity, file_watch.take_changes),
        config.limits,
        subagents.spent_by_others,
        OutputValidator(log, PipedRunner(services.reaper, services.pipes(session_id), _NO_SECRETS)),
        LocationGuard(log, config.top_session_id),
        script_watch,
        WorktreeSetup(log, runner, config.worktree, config.worktree_settings),
        StallRecovery(log, named),
        ReviewRunner(runner, config.open_model),
    )
    external = None
    if log.state.agent:
        external = ExternalAgent(log, runner, config, services.reaper, subagents.spent_by_others)
    lifecycle = LifecycleHooks(runner.hooks, partial(services.broadcaster.has_subscribers, session_id))
    return SessionComponents(
        agent, external, runner, runner.shells, mcp, file_watch, memory_index, skills, lifecycle
    )


def _tool_runner(
    log: SessionLog, tools: Toolbox, config: SessionConfig, subagents: SubagentCoordinator, services: Services
) -> ToolRunner:
    session_id, store = log.info.session_id, services.store
    sandbox = services.sandboxes.setdefault(config.top_session_id, SessionSandbox(services.reaper))
    jobs = services.jobs.table(config.top_session_id)
    # A number is not used again after a restart, since the model still knows the earlier job by it.
    jobs.last_number = max(jobs.last_number, log.state.jobs.last_number)
    shells = ShellManager(services.reaper, services.spill(session_id), sandbox, jobs, session_id)
    trace = WriteTrace(services.checkpoints, session_id, config.root, lambda: log.state.traced_through)
    comparison = Comparison(log, services.checkpoints, config.root, shells, trace, services.comparisons)
    checkpointer = Checkpointer(log, services.checkpoints, config.root, comparison, trace, config.worktree)
    unsandboxed = UnsandboxedRuns(log, services.script_trust, config.project)
    executor = HookExecutor(
        log, _hook_process(log, config, services), services.checkpoints, checkpointer, unsandboxed
    )
    hooks = HookRunner(log, config.folder, executor, config.hooks, config.call_config)
    memory = None
    if TOOL_NAME in tools.offered:
        memory = Memory(str(config.project), store.notes, store.search_index, session_id)
    delegations = Delegations(log, subagents, config.root)
    texts = WriteTexts(services.checkpoints, lambda: config.secrets.redactor(services.settings.last_good()))
    return ToolRunner(
        log,
        tools,
        config.folder,
        shells,
        checkpointer,
        config.for_calls,
        memory,
        delegations,
        hooks,
        unsandboxed,
        HostApprover(log, shells),
        FileWriter(Transactions(log, store, services.intents(session_id)), services.checkpoints).write,
        Buffers(log, services.editors, (session_id, config.top_session_id), config.root, texts),
    )


def _hook_process(log: SessionLog, config: SessionConfig, services: Services) -> HookProcess:
    session_id, parent_id, store = log.info.session_id, log.state.parent_id, services.store

    async def read(of_session: str, after: int) -> list[ev.Event]:
        last_seq = (await store.info(of_session)).last_seq
        return [record.event for record in await store.records(of_session, after, last_seq)]

    spill = services.spill(session_id)
    own = TranscriptFile(session_id, spill, config.folder, read, is_sidechain=bool(parent_id))
    parents = TranscriptFile(parent_id, spill, config.folder, read, is_sidechain=False) if parent_id else None
    return HookProcess(
        session_id, log.state, config.folder, services.pipes(session_id), services.reaper, own, parents
    )
