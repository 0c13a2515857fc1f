"""Creates, forks and deletes sessions, loads them on demand, and unloads idle ones."""

import asyncio
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, HarnessError, InvalidParams, Overloaded
from harness_protocol.params import CreateSession, Fork, Resolve
from harness_protocol.values import Actor, SessionInfo
from harness_server.common.removal import remove_folder
from harness_server.providers.conversation import Prompt
from harness_server.sessions import relocation, snapshots
from harness_server.sessions.creation import Draft, draft_session
from harness_server.sessions.fork import forked
from harness_server.sessions.recovery import recover
from harness_server.sessions.services import Services
from harness_server.sessions.session import Session
from harness_server.sessions.subagents.spawn import SubagentSpec
from harness_server.state.summary import BLANK, summarise
from harness_server.store.records import new_id

log = structlog.get_logger()

IDLE_SECONDS = 60


class SessionManager:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._live: dict[str, Session] = {}
        self._loading: dict[str, asyncio.Task[Session]] = {}
        self._closed = False
        # How many sessions have been unloaded or deleted since the daemon started.
        self.unloaded = 0
        services.broadcaster.on_last_left = self._on_last_client_left

    @property
    def busy(self) -> int:
        return sum(session.busy for session in self._live.values())

    @property
    def any_halted(self) -> bool:
        """Whether a session's worker is held, as it is for the length of an undo."""
        return any(session.worker.is_halted for session in self._live.values())

    @property
    def roots(self) -> set[Path]:
        """The project roots of the loaded sessions, where a command may be running."""
        return {session.config.root for session in self._live.values()}

    async def get(self, session_id: str) -> Session:
        if self._closed:
            raise Overloaded("The daemon is stopping. Try again in a moment.", kind="stopping")
        if session := self._live.get(session_id):
            session.touch()
            return session
        if session_id not in self._loading:
            self._loading[session_id] = asyncio.create_task(self._load(session_id))
        await asyncio.shield(self._loading[session_id])
        return await self.get(session_id)

    def loaded(self, session_id: str | None) -> Session | None:
        return self._live.get(session_id or "")

    async def create(self, params: CreateSession, spec: SubagentSpec | None = None) -> str:
        if params.key and (earlier := await self._store.session_with_key(params.key)):
            return earlier
        async with draft_session(self._services, params, spec) as draft:
            session_id = await self._add(draft, params.key)
        if params.mcp_servers:
            self._services.mcp.supplied[session_id] = params.mcp_servers
        # Loaded at once, so that the watcher is under way before the first command.
        session = await self.get(session_id)
        session.config.secrets.search_ahead()
        await session.load_indexes()
        await session.refresh_mcp_servers()
        return session_id

    async def fork(self, params: Fork, by: Actor) -> str:
        source = await self._store.info(params.session_id)
        through = params.seq or source.last_seq
        if through > source.last_seq:
            raise InvalidParams(f"`seq` is {through}, but the session's last event is {source.last_seq}.")
        records = await self._store.records(source.session_id, 0, through + 1)
        copy = await asyncio.to_thread(forked, records, through, new_id(), by)
        env = self._services.environments.get(source.parent_id or source.session_id)
        key = params.key and f"fork {source.session_id} {params.key}"
        session_id = await self._add(
            Draft(copy, None, env and env.updated({})), key, blobs_of=source.session_id
        )
        if supplied := self._services.mcp.supplied.get(source.parent_id or source.session_id):
            self._services.mcp.supplied[session_id] = supplied
        return session_id

    async def move(self, session: Session, folder: str, by: Actor) -> None:
        """Points a session and its subagents at their folder's new place."""
        children = [await self.get(info.session_id) for info in await self._store.children(session.id)]
        await relocation.move(session, children, self._services, folder, by)

    async def resolve(self, answer: Resolve, by: Actor) -> ev.ApprovalResolved:
        approval = await self._store.approvals.latest(answer.approval_id)
        if isinstance(approval, ev.ApprovalRequested):
            answer = replace(answer, approval_id=approval.approval_id)
            if resolved := await (await self.get(approval.session_id)).resolve(answer, by):
                return resolved
            approval = await self._store.approvals.latest(answer.approval_id)
        assert isinstance(approval, ev.ApprovalResolved)
        who = f", by {approval.by.name} in {approval.by.client}" if approval.by else ""
        why = f", as {approval.reason}" if approval.decision == "cancelled" and approval.reason else ""
        raise Conflict(
            f"That approval is already settled: {approval.decision}{who}{why}.",
            decision=approval.decision,
            by=approval.by,
        )

    async def cancel_approvals_in_worktree(self, session: Session, by: Actor, why: str) -> None:
        """Ends the turns that wait for an approval in a session's worktree, which forks may share."""
        for info in await self._store.in_worktree(session.log.info.worktree or ""):
            if info.stop_reason == "awaiting_human":
                await (await self.get(info.session_id)).cancel_if_waiting(by, why)

    async def delete(self, session_id: str, by: Actor | None) -> None:
        session = await self.get(session_id)
        await self._require_no_pending_changes([session.log.info, *await self._store.children(session_id)])
        # Cancel first, so that no more subagents start. On a full disk this fails, and deleting must not.
        with suppress(HarnessError):
            await session.cancel(by)
        await session.subagents.wait_for_cleanup()
        for child in await self._store.children(session_id):
            await self.delete(child.session_id, by)
        await session.delete(by)
        self._unload(session_id)
        services, mcp = self._services, session.components.mcp
        services.mcp.stop_unused(mcp.release_servers() if mcp else ())
        services.mcp.supplied.pop(session_id, None)
        services.environments.pop(session_id, None)
        services.client_tools.forget(session_id)
        services.jobs.forget(session_id)
        folders = services.spill, services.temp, services.pipes, services.scratch, services.intents
        for folder_of in (*folders, services.checkpoints.traces.joinpath):
            with suppress(OSError):
                await asyncio.to_thread(remove_folder, folder_of(session_id))

    async def _require_no_pending_changes(self, infos: list[SessionInfo]) -> None:
        """Refuses a deletion early if a worktree has unaccepted changes. `Session.delete` checks again."""
        ids = [info.session_id for info in infos]
        for info in infos:
            tree = (await self.get(info.session_id)).tree if info.worktree else None
            if tree and not await tree.is_shared(apart_from=ids):
                await tree.require_no_pending_changes()

    async def recover(self) -> list[asyncio.Task[bool]]:
        """Resumes the turns that the last daemon left running. A full disk delays the returned writes."""
        for session_id in {file.parent.name for file in self._services.intents("").glob("*/*")}:
            try:
                await (await self.get(session_id)).changes.transactions.recover()
            except (HarnessError, OSError, ValueError):
                log.exception("cannot finish writing files", session_id=session_id)
        tasks = []
        unfinished = [*await self._store.busy_sessions(), *await self._store.with_host_approvals()]
        for info in {info.session_id: info for info in unfinished}.values():
            try:
                session = await self.get(info.session_id)
            except (HarnessError, msgspec.DecodeError):
                log.exception("cannot recover", session_id=info.session_id)
            else:
                tasks.append(asyncio.create_task(session.log.record(recover, sync=True)))
                if info.stop_reason == "awaiting_child":
                    session.subagents.schedule_review()
        return tasks

    def in_use(self, session_id: str) -> bool:
        session = self._live.get(session_id)
        working = session and (session.busy or session.components.lifecycle_hooks.running)
        return bool(working) or self._services.broadcaster.has_subscribers(session_id)

    async def unload_idle(self) -> None:
        for session in list(self._live.values()):
            if not self.in_use(session.id) and time.monotonic() - session.used > IDLE_SECONDS:
                with suppress(HarnessError):
                    await session.record_ended_jobs()
            if self.in_use(session.id):
                session.touch()
            elif time.monotonic() - session.used > IDLE_SECONDS:
                self._unload(session.id)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(session.close() for session in self._live.values()))

    async def _add(self, draft: Draft, key: str | None, blobs_of: str | None = None) -> str:
        records, prompt = draft.records, draft.prompt
        info = await asyncio.to_thread(summarise, BLANK, records)
        session_id = await self._store.create(info, records, key=key, prompt=prompt, blobs_of=blobs_of)
        if session_id == info.session_id:
            if draft.env:
                self._services.environments[session_id] = draft.env
            self._services.broadcaster.changed(info)
        return session_id

    async def _load(self, session_id: str) -> Session:
        try:
            info = await self._store.info(session_id)
            state = await snapshots.load(self._store, info)
            prompt = _decode_prompt(await self._store.prompt(state.prompt_id))
            if not state.folder:
                _make_scratch_folder(self._services.scratch(state.parent_id or session_id))
            session = Session(info, state, prompt, self._services, self)
            if session.components.external_agent:
                await session.components.external_agent.give_up()
            self._live[session_id] = session
            return session
        finally:
            del self._loading[session_id]

    def _on_last_client_left(self, session_id: str) -> None:
        if session := self._live.get(session_id):
            session.components.lifecycle_hooks.on_last_client_left()

    def _unload(self, session_id: str) -> None:
        if session := self._live.pop(session_id, None):
            self.unloaded += 1
            session.release()
        self._services.broadcaster.forget(session_id)


@lru_cache(maxsize=16)
def _decode_prompt(stored: bytes) -> Prompt:
    """Decodes a prompt once for all the sessions that have it, as it is a third of a small one's memory."""
    return msgspec.json.decode(stored, type=Prompt)


def _make_scratch_folder(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise HarnessError(f"Cannot create {folder}: {error.strerror}.", kind="storage") from error
