"""Coordinates a parent session and its subagents: their budget, mode, approvals and cancellation."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Protocol, cast, get_args

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError, InvalidParams, NotFound
from harness_protocol.params import Configure, CreateSession
from harness_protocol.values import Actor, Mode
from harness_server.agent.subagents.delegation import Subagent
from harness_server.common.text import clip
from harness_server.sessions import host_approvals, requests
from harness_server.sessions.changes.actions import SessionChanges
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services
from harness_server.sessions.subagents import spawn
from harness_server.sessions.subagents.merging import merge_worktree
from harness_server.state.session import SessionState
from harness_server.state.turn import Spent
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.store.values import Checkout
from harness_server.tools.builtin.delegate import Arguments
from harness_server.workspace.worktrees import Merge, Worktree

_mode_rank = get_args(Mode).index
_STATUS_EVENTS = ev.TurnPaused | ev.TurnResumed | ev.TurnEnded | ev.ChildApproval
_APPROVAL_EVENTS = ev.ApprovalRequested | ev.ApprovalResolved


class LiveSession(Protocol):
    """The part of `Session` that a parent and its subagents use on each other."""

    id: str
    log: SessionLog
    config: SessionConfig
    changes: SessionChanges
    subagents: "SubagentCoordinator"

    @property
    def tool_names(self) -> list[str]: ...

    async def resume(self) -> None: ...

    async def settle_allowed(self, by: Actor, why: str) -> None: ...

    async def cancel(self, by: Actor | None, *, jobs: bool = False) -> None: ...


class SessionSource(Protocol):
    """The part of `SessionManager` that the coordinator uses."""

    async def get(self, session_id: str) -> LiveSession: ...

    def loaded(self, session_id: str | None) -> LiveSession | None: ...

    async def create(self, params: CreateSession, spec: spawn.SubagentSpec) -> str: ...

    async def delete(self, session_id: str, by: Actor | None) -> None: ...


class SubagentCoordinator:
    """Creates, stops and watches a session's subagents, and links a subagent to its parent."""

    def __init__(self, session: LiveSession, sessions: SessionSource, services: Services) -> None:
        self._session, self._sessions, self._services = session, sessions, services
        self._state = session.log.state
        self.tasks: set[asyncio.Task[None]] = set()
        # The tasks that create subagents, by call id, until that call starts.
        self._unstarted: dict[str, asyncio.Task[str]] = {}
        self._cleanup: asyncio.Task[None] | None = None

    async def create(self, call_id: str, wanted: Arguments) -> str:
        config, role = self._session.config, None
        if wanted.role:
            policy = (await config.call_config()).policy
            role = await asyncio.to_thread(spawn.find_role, wanted.role, self._state, config.place, policy)
        if role and self._state.turn and self._state.turn.review:
            # `/review` changes nothing, and sees the files as they are, even with the user's own reviewer.
            role = replace(role, read_only=True, worktree=False)
        checks = (await config.checks())[0] if role else ()
        plan = spawn.subagent_params(
            self._session.log, self._session.tool_names, call_id, role, wanted, checks
        )
        if call_id not in self._unstarted:
            self._unstarted[call_id] = asyncio.create_task(self._sessions.create(*plan))
        # A cancel can neither stop the copying of a project, nor wait for it.
        return await asyncio.shield(self._unstarted[call_id])

    async def get(self, child_id: str) -> Subagent | None:
        child = await self._find(child_id)
        return Subagent(child.log.info, child.log.state) if child else None

    async def assign(self, child_id: str, task: str, schema: dict[str, Any] | None) -> None:
        event = ev.UserMessage(new_id(), task, None, "queue", careful=self._state.careful, schema=schema)
        message = Record(event, md.UserMessage(location=self._state.location), key="task")
        if child := await self._find(child_id):
            # The parent's mode may have changed since the subagent was created.
            await self._pass_mode(child, self._state.mode, None)
            await child.log.record(
                lambda state: [] if state.report.task else requests.send(state, message), sync=True
            )

    async def resume(self, child_id: str) -> None:
        if child := await self._find(child_id):
            await child.log.write(requests.resume)

    async def renew_budget(self) -> None:
        """Resumes the parent too when a user resumes a paused subagent, since they share one budget."""
        parent = await self._waiting_parent()
        if parent and parent.log.state.needs_resume and self._state.needs_resume:
            await parent.resume()

    async def unfinished_cancel(self) -> ev.CancelRequested | None:
        """Returns a cancel that was requested of this turn, or of the parent's turn that waits for it."""
        for session in (self._session, await self._waiting_parent()):
            if session and (turn := session.log.state.turn) and turn.cancel:
                return turn.cancel
        return None

    async def settle_allowed(self, by: Actor, why: str) -> None:
        for child_id in list(self._state.turn.delegated) if self._state.turn else ():
            if child := await self._find(child_id):
                await child.settle_allowed(by, why)

    async def stop(self, child_ids: Sequence[str], by: Actor | None) -> None:
        async def stop(child_id: str) -> None:
            if child := await self._find(child_id):
                await child.cancel(by, jobs=True)

        await asyncio.gather(*map(stop, child_ids))

    async def waiting_changes(self, child_id: str) -> list[str]:
        child = await self._find(child_id)
        return await child.changes.tree.changed() if child and child.changes.tree else []

    async def remove_worktree_if_unchanged(self, child_id: str) -> None:
        child = await self._find(child_id)
        if child and child.changes.tree and not await child.changes.tree.is_shared():
            with suppress(HarnessError):
                await child.changes.discard_worktree(None, if_unchanged=True)

    def worktree(self, checkout: Checkout) -> Worktree:
        return self._services.worktree(checkout)

    async def merge(self, tree: Worktree, merge: Merge, result: ev.ToolResult) -> dict[str, str]:
        return await merge_worktree(self._session.changes, tree, merge, result)

    async def spent_by_others(self) -> Spent:
        """Returns what counts against a subagent's budget besides its own turn's `spent`."""
        parent = await self._waiting_parent()
        if not parent or not (turn := parent.log.state.turn) or not (own := self._state.turn):
            return Spent()
        total = turn.spent + self._state.report.spent + own.spent_before
        for child_id in turn.delegated:
            if child_id != self._session.id and (sibling := await self.get(child_id)):
                # Siblings run at the same time, so their seconds do not add up.
                total += replace(sibling.spent, seconds=0)
        return total

    @asynccontextmanager
    async def changing_mode(self, mode: Mode | None, by: Actor | None) -> AsyncIterator[None]:
        """Passes a new mode to subagents: before the block if narrower, after it if wider.

        That way no failure leaves a subagent with a wider mode than its parent.
        """
        if mode == "plan" and self._state.origin:
            raise InvalidParams("A subagent makes no plans. Use read-only, or put its parent in plan mode.")
        widens = bool(mode and _mode_rank(mode) > _mode_rank(self._state.mode))
        if mode and widens:
            await self._check_may_widen(mode)
        elif mode:
            await self._pass_to_children(mode, by)
        yield
        if mode and widens:
            await self._pass_to_children(mode, by)

    def on_commit(self, events: Sequence[ev.Event]) -> None:
        """Reacts to new events: deletes unused subagents, streams progress, and wakes the parent."""
        for event in events:
            if isinstance(event, ev.ToolStarted):
                self._unstarted.pop(event.call_id, None)
            elif isinstance(event, ev.ToolResult) and (creating := self._unstarted.pop(event.call_id, None)):
                self._cleanup = self._spawn(self._delete_unused(creating, self._cleanup))
        origin = self._state.origin
        if origin and (lines := self._progress(events)):
            self._services.broadcaster.delta(origin.parent_id, origin.call_id, "tool_output", lines)
        waiting = self._state.turn and self._state.turn.paused == "awaiting_child"
        if (origin or waiting) and any(
            isinstance(event, _STATUS_EVENTS | _APPROVAL_EVENTS) for event in events
        ):
            self.schedule_review()

    async def wait_for_cleanup(self) -> None:
        """Waits until the subagents of calls that never started are deleted."""
        if self._cleanup:
            await asyncio.wait([self._cleanup])

    def schedule_review(self) -> None:
        """Schedules the parent's `review` of its subagents."""

        async def review() -> None:
            await (await self._sessions.get(self._state.parent_id or self._session.id)).subagents.review()

        self._spawn(review())

    async def review(self) -> None:
        """Relays a subagent's approval to the parent's log, or resumes the parent when none is running."""
        await self._settle_relayed()
        turn = self._state.turn
        child_ids = list(turn.delegated) if turn else []
        children = [await self._find(child_id) for child_id in child_ids]

        def decide(state: SessionState) -> list[Record]:
            if not turn or state.turn is not turn or turn.paused != "awaiting_child" or turn.relayed:
                return []
            if list(turn.delegated) != child_ids:
                return []
            live = [
                Subagent(each.log.info, each.log.state) for each in children if each and not each.log.deleted
            ]
            for child in live:
                if child.state.turn and (call := child.state.turn.waiting) and call.approval:
                    return [Record(ev.ChildApproval(turn.delegated[child.info.session_id].id, call.approval))]
            return [] if any(child.is_running for child in live) else [Record(ev.TurnResumed())]

        states = {child.id: child.log.state for child in children if child and not child.log.deleted}
        await self._session.log.record(lambda state: host_approvals.relay(state, states) or decide(state))

    async def _delete_unused(self, creating: Awaitable[str], earlier: Awaitable[None] | None) -> None:
        if earlier:
            await earlier
        await self._sessions.delete(await creating, None)

    def _spawn(self, work: Awaitable[None]) -> asyncio.Task[None]:
        async def run() -> None:
            # This fails if the session is gone, or if the daemon is stopping. The next daemon reviews again.
            with suppress(HarnessError):
                await work

        self.tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self.tasks.discard)
        return task

    async def _settle_relayed(self) -> None:
        for shown in _relayed(self._state):
            await self._settle(shown)

    async def _settle(self, shown: ev.ChildApproval) -> None:
        asked = shown.event
        try:
            latest = await self._services.store.approvals.latest(asked.approval_id)
        except NotFound:
            latest = ev.ApprovalResolved(asked.approval_id, asked.call_id, "cancelled", None)
        if isinstance(latest, ev.ApprovalResolved):
            settled = [Record(ev.ChildApproval(shown.call_id, latest))]
            await self._session.log.record(lambda state: settled if shown in _relayed(state) else [])

    async def _check_may_widen(self, mode: Mode) -> None:
        if self._state.origin and self._state.origin.read_only:
            raise InvalidParams(
                "This subagent was started read-only, and stays so. Fork it to go on in another mode."
            )
        parent = await self._find(self._state.parent_id)
        if parent and _mode_rank(mode) > _mode_rank(parent.log.state.mode):
            raise InvalidParams(
                f"A subagent can have no wider mode than its parent's, which is {parent.log.state.mode}. "
                f"Change that of session {parent.id[:8]}."
            )

    async def _pass_to_children(self, mode: Mode, by: Actor | None) -> None:
        for info in await self._services.store.children(self._session.id):
            wanted = info.status != "idle" or _mode_rank(info.mode) > _mode_rank(mode)
            if wanted and (child := await self._find(info.session_id)):
                await self._pass_mode(child, mode, by)

    async def _pass_mode(self, child: LiveSession, mode: str, by: Actor | None) -> None:
        # A subagent has no plan tool, so under a parent that plans it only reads.
        state, mode = child.log.state, "read-only" if mode == "plan" else mode
        if state.origin and not state.origin.read_only and mode != state.mode:
            change = Configure(child.id, mode=cast(Mode, mode))
            await child.log.write(partial(requests.configure, change=change, by=by, env=state.env))
            if state.agent and mode == "read-only":
                await child.cancel(by)

    def _progress(self, events: Sequence[ev.Event]) -> str:
        """Formats a subagent's events as live output of the parent's `delegate` call."""
        parent = self._sessions.loaded(self._state.parent_id)
        turn = parent.log.state.turn if parent else None
        return "".join(map(_progress_line, events)) if turn and self._session.id in turn.delegated else ""

    async def _waiting_parent(self) -> LiveSession | None:
        """Returns the parent session, while it has a call open for this subagent."""
        parent = await self._find(self._state.parent_id)
        turn = parent.log.state.turn if parent else None
        return parent if turn and self._session.id in turn.delegated else None

    async def _find(self, session_id: str | None) -> LiveSession | None:
        with suppress(NotFound):
            return await self._sessions.get(session_id) if session_id else None
        return None


def _relayed(state: SessionState) -> list[ev.ChildApproval]:
    """Lists the subagents' requests that are open in a parent's log."""
    for_call = [state.turn.relayed] if state.turn and state.turn.relayed else []
    return [*for_call, *state.host_approvals.relayed.values()]


def _progress_line(event: ev.Event) -> str:
    match event:
        case ev.ToolCall():
            subject = next((value for value in event.arguments.values() if isinstance(value, str)), "")
            return clip(" ".join(f"{event.tool} {subject[:400]}".split()), 160) + "\n"
        case ev.HookResult() if event.decision != "pass":
            return clip(" ".join(f"hook: {event.decision} {event.reason[:400]}".split()), 160) + "\n"
        case ev.Warned(retry_ms=int()) if event.kind != "repeated":
            return " ".join(event.message.split()) + "\n"
        case ev.TurnEnded():
            return f"({event.stop_reason})\n"
    return ""
