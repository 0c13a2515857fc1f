"""The read-only queries that clients make in order to show a session."""

import asyncio
import os
from contextlib import suppress
from copy import copy
from pathlib import Path

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol import results as r
from harness_protocol.errors import HarnessError
from harness_server import plans
from harness_server.agent.context import window
from harness_server.agent.gate import visibility_filter
from harness_server.agent.step import ModelStep
from harness_server.common import ripgrep
from harness_server.permissions.policy import Policy
from harness_server.providers.conversation import Prompt
from harness_server.sessions import slash_commands
from harness_server.sessions.changes.diffs import MAX_PATHS
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.services import Services
from harness_server.state.session import SessionState
from harness_server.workspace import file_search, location

MAX_FOUND = 30


class SessionViews(Struct, frozen=True):
    state: SessionState
    config: SessionConfig
    services: Services
    prompt: Prompt
    steps: ModelStep

    async def overview(self) -> r.Overview:
        branch, turn = await asyncio.to_thread(location.branch, self.config.root), self.state.turn
        asking = turn and (turn.waiting.approval if turn.waiting else turn.relayed)
        waiting = [message.seq for message in self.state.inbox.values()][:MAX_PATHS]
        hosts = self.state.host_approvals
        requests: list[ev.Event] = [*hosts.requests, *hosts.relayed.values()]
        seqs = sorted(request.seq for request in requests)[:MAX_PATHS]
        return r.Overview(branch, waiting, asking.seq if asking else None, tuple(seqs), self.state.planning)

    async def context(self) -> r.ContextUse:
        model = None
        with suppress(HarnessError):
            model = await self.config.open_model(self.services.settings.last_good())
        history, usage = copy(self.state.history), self.steps.context_usage(model)
        # Before the first message, the instruction block is in no history entry yet.
        total = usage.size if history.entries else usage.fixed
        parts = await asyncio.to_thread(window.parts, history, self.prompt, total)
        return r.ContextUse(parts, total, usage.window, usage.limit, model.window_note if model else None)

    def plan(self) -> r.PlanView:
        plan = self.state.plan_state.plan
        return r.PlanView(plan.steps, plan.accepted, plans.as_markdown(plan))

    async def commands(self) -> r.CommandList:
        built_in = tuple(each.name for each in slash_commands.BUILT_IN)
        return r.CommandList(await slash_commands.available(self.config), built_in)

    async def policy(self) -> tuple[Path, Policy]:
        """The session's folder, and the permission policy that applies there now."""
        return self.config.folder, await self.config.policy()

    async def find_files(self, query: str) -> r.FoundFiles:
        folder, policy = await self.policy()
        may_show = visibility_filter(policy)

        def find_ripgrep() -> str | None:
            return ripgrep.find(os.defpath, [policy.root, *policy.writable], policy.state)

        def find() -> r.FoundFiles:
            found = file_search.matching_files(folder, query, may_show, MAX_FOUND, find_ripgrep)
            names = [f"{name}/" if os.path.isdir(folder / name) else name for name in found.names]
            return r.FoundFiles(names, found.partial)

        return await asyncio.to_thread(find)

    async def redact(self, text: str) -> r.Redacted:
        return r.Redacted(await asyncio.to_thread((await self.config.call_config()).redactor.redact, text))
