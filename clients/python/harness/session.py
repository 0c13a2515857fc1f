"""A handle on one session."""

import secrets
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from harness.connection import Connection
from harness.function_server import FunctionServer
from harness.functions import Functions, as_functions
from harness.rpc import RpcClient
from harness.stream import Update, stream
from harness.turn import Approve, OnUpdate, Result, TurnFollower
from harness.worktree import Worktree
from harness_protocol import events as ev
from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.errors import HarnessError
from harness_protocol.mcp import McpList, McpServer
from harness_protocol.results import ContextUse, Diff, Explanation, Overview, PlanView, Restoration, Sent
from harness_protocol.traces import Trace
from harness_protocol.values import Delivery, Effort, Mode, SessionInfo, SlashCommand


class Session:
    def __init__(
        self,
        rpc: RpcClient,
        session_id: str,
        env: Mapping[str, str] | None,
        *,
        new: bool = False,
        mcp_servers: dict[str, McpServer] | None = None,
    ) -> None:
        self.id = session_id
        self.worktree = Worktree(rpc, session_id)
        self._rpc = rpc
        self._env = env
        self._new = new
        self._server = FunctionServer(rpc, session_id)
        self._mcp_servers = mcp_servers

    async def run(
        self,
        text: str,
        *,
        images: Sequence[bytes] = (),
        delivery: Delivery = "queue",
        expand: bool = False,
        approve: Approve | None = None,
        on_update: OnUpdate | None = None,
        wait: bool = False,
        schema: Mapping[str, Any] | None = None,
    ) -> Result:
        """Sends a message, and follows the turn that takes it until that ends or pauses.

        An approval goes to `approve`. Without one it is a pause, unless `wait` is set: then the turn is
        followed on when someone else has answered. With a JSON `schema`, the result's `data` fits it.
        """
        new = self._new
        sent = await self.send(text, images=images, delivery=delivery, expand=expand, schema=schema)
        # The message may be queued behind a turn that waits for an answer.
        first = 1 if new else min(sent.seq, (await self._overview()).asking or sent.seq)
        follower = TurnFollower(
            self._rpc, self._resupply, Result(self.id), approve, on_update, wait, sent.seq, sent.message_id
        )
        return await follower.follow(self.updates(first - 1))

    async def follow(
        self, *, approve: Approve | None = None, on_update: OnUpdate | None = None, wait: bool = False
    ) -> Result:
        """Like `run`, for the latest turn, which is played from its start. With none yet, waits for one."""
        await self._resupply()
        present = (await self.info()).last_seq
        follower = TurnFollower(self._rpc, self._resupply, Result(self.id), approve, on_update, wait, present)
        return await follower.follow(self.updates(await self._before_turn(present)))

    async def send(
        self,
        text: str,
        *,
        images: Sequence[bytes] = (),
        delivery: Delivery = "queue",
        key: str | None = None,
        files: Sequence[str] = (),
        careful: bool = False,
        expand: bool = False,
        schema: Mapping[str, Any] | None = None,
    ) -> Sent:
        """Returns once the message is stored. Sending again with the same `key` stores nothing."""
        if not self._new:
            await self._resupply()
        self._new = False
        uploads = tuple(p.ImageUpload(data) for data in images)
        shape = None if schema is None else dict(schema)
        message = p.Send(
            self.id,
            text,
            uploads,
            delivery,
            key or idempotency_key(),
            tuple(files),
            careful,
            expand,
            schema=shape,
        )
        return await self._rpc.call(m.SESSION_SEND, message)

    async def serve(self, functions: Functions) -> None:
        """Answers the calls to functions that the session was created with. With none, it stops."""
        await (self._server.serve(as_functions(functions)) if functions else self._server.stop())

    async def commands(self) -> list[SlashCommand]:
        """Those that `send` can `expand`."""
        return (await self._rpc.call(m.SESSION_COMMANDS, p.InSession(self.id))).commands

    def updates(self, after: int = 0, *, presence: bool = False) -> AsyncGenerator[Update]:
        """The events after a seq, then live events and deltas without end."""
        return stream(self._rpc, self.id, after, self._offer, presence)

    async def events(
        self, *, after: int | None = None, before: int | None = None, limit: int = 1000
    ) -> list[ev.Event]:
        """One page, ascending. Without `after` it is the latest."""

        async def read(connection: Connection) -> list[ev.Event]:
            page = await connection.call_untyped(
                m.SESSION_EVENTS.name, p.PageEvents(self.id, after, before, limit)
            )
            return [event for fields in page["events"] if (event := await connection.event(fields))]

        return await self._rpc.with_connection(read)

    async def info(self) -> SessionInfo:
        return await self._rpc.call(m.SESSION_GET, p.InSession(self.id))

    async def configure(
        self,
        *,
        model: str | None = None,
        mode: Mode | None = None,
        effort: Effort | None = None,
        title: str | None = None,
        env: Mapping[str, str] | None = None,
        mcp_servers: Mapping[str, McpServer] | None = None,
        folder: str | None = None,
    ) -> SessionInfo:
        """`folder` is the absolute path that the session's folder has moved to."""
        servers = None if mcp_servers is None else dict(mcp_servers)
        values = None if env is None else dict(env)
        params = p.Configure(self.id, model, mode, effort, title, values, mcp_servers=servers, folder=folder)
        info = await self._rpc.call(m.SESSION_CONFIGURE, params)
        if env:
            self._env = {**(self._env or {}), **env}
        if servers is not None:
            self._mcp_servers = servers
        return info

    async def mcp(self, server: str | None = None) -> McpList:
        """Its MCP servers' health and tools. Those that are not running are started."""
        return await self._rpc.call(m.MCP_LIST, p.ListMcp(server, session_id=self.id))

    async def switch_mcp(self, server: str, tool: str | None = None, *, enabled: bool) -> None:
        """Turns a server or one of its tools on or off, in the user's settings and so for all sessions."""
        await self._rpc.call(m.MCP_SWITCH, p.SwitchMcp(server, enabled, tool, session_id=self.id))

    async def cancel(self, *, jobs: bool = False) -> None:
        """With `jobs`, those that earlier turns left running end too."""
        await self._rpc.call(m.SESSION_CANCEL, p.Cancel(self.id, jobs))

    async def withdraw(self, message_id: str) -> None:
        """Takes back a waiting message. Raises `Conflict` if the model has it already."""
        await self._rpc.call(m.SESSION_WITHDRAW, p.Withdraw(self.id, message_id))

    async def shell(self, command: str) -> None:
        """Runs a command of your own, with no sandbox, and tells the model. Cancelling this ends it."""
        await self._resupply()
        await self._rpc.call(m.SESSION_SHELL, p.RunCommand(self.id, command))

    async def resume(self) -> None:
        await self._resupply()
        await self._rpc.call(m.SESSION_RESUME, p.InSession(self.id))

    async def compact(self) -> ev.Compacted:
        """Returns when it is done. Raises `HarnessError` if it failed, which changes nothing."""
        await self._resupply()
        before = (await self.info()).last_seq
        await self._rpc.call(m.SESSION_COMPACT, p.InSession(self.id))
        async with aclosing(self.updates(before)) as updates:
            while not isinstance(update := await anext(updates), ev.Compacted):
                if isinstance(update, ev.Warned) and update.kind == "compaction_failed":
                    raise HarnessError(update.message, kind=update.kind)
        return update

    async def context(self) -> ContextUse:
        return await self._rpc.call(m.SESSION_CONTEXT, p.InSession(self.id))

    async def plan(self) -> PlanView:
        return await self._rpc.call(m.SESSION_PLAN, p.InSession(self.id))

    async def trace(self) -> Trace:
        """The whole session's story, as it stands now."""
        whole = page = await self._rpc.call(m.SESSION_TRACE, p.PageTrace(self.id))
        while page.cursor:
            page = await self._rpc.call(m.SESSION_TRACE, p.PageTrace(self.id, page.cursor))
            whole.turns.extend(page.turns)
            whole.entries.extend(page.entries)
        return replace(whole, cursor=None)

    async def reload_instructions(self) -> Explanation:
        return await self._rpc.call(m.INSTRUCTIONS_RELOAD, p.InSession(self.id))

    async def diff(self, turn_id: str | None = None) -> Diff:
        """What one turn changed, or the whole session."""
        return await self._rpc.call(m.SESSION_DIFF, p.DiffOf(self.id, turn_id))

    async def undo(self) -> ev.Undone | ev.Redone | None:
        """Restores the files of the last changing turn. None if there is nothing to undo."""
        return await self._restore(m.SESSION_UNDO)

    async def redo(self) -> ev.Undone | ev.Redone | None:
        return await self._restore(m.SESSION_REDO)

    async def children(self) -> list[SessionInfo]:
        """The latest thousand sessions that this one delegated to, most recently active first."""
        return (await self._rpc.call(m.SESSION_LIST, p.ListSessions(limit=1000, parent_id=self.id))).sessions

    async def fork(self, seq: int | None = None) -> "Session":
        copy = await self._rpc.call(m.SESSION_FORK, p.Fork(self.id, seq, idempotency_key()))
        session = Session(self._rpc, copy.session_id, self._env, mcp_servers=self._mcp_servers)
        await session.serve(self._server.functions)
        return session

    async def delete(self) -> None:
        await self._rpc.call(m.SESSION_DELETE, p.InSession(self.id))
        await self._server.stop()

    async def blob(self, blob_id: str) -> bytes:
        return await self._rpc.with_connection(lambda connection: connection.blob(self.id, blob_id))

    async def _overview(self) -> Overview:
        return await self._rpc.call(m.SESSION_OVERVIEW, p.InSession(self.id))

    async def _restore(self, method: m.Method[p.InSession, Restoration]) -> ev.Undone | ev.Redone | None:
        # This is not repeated after a lost connection, so first make sure of a live one.
        await self.info()
        seq = (await self._rpc.call(method, p.InSession(self.id))).seq
        events = await self.events(after=seq - 1, limit=1) if seq else []
        return events[0] if events and isinstance(events[0], ev.Undone | ev.Redone) else None

    async def _resupply(self) -> None:
        """The daemon may have restarted, and lost the session's functions, variables and MCP servers."""
        await self._server.restart_if_lost()
        if offer := self._offer():
            await self._rpc.call(m.SESSION_CONFIGURE, offer)

    def _offer(self) -> p.Configure | None:
        if not self._env and not self._mcp_servers:
            return None
        return p.Configure(self.id, offer_env=dict(self._env or {}), mcp_servers=self._mcp_servers)

    async def _before_turn(self, last_seq: int) -> int:
        """The seq after which the latest turn begins, with its message if that came just before."""

        async def search(connection: Connection) -> int:
            start, first = None, last_seq + 1
            while first > 1:
                page = await connection.call_untyped(
                    m.SESSION_EVENTS.name, p.PageEvents(self.id, None, first, 200)
                )
                events, first = page["events"], page["events"][0]["seq"]
                for event in reversed(events):
                    if start:
                        return start - (2 if event["type"] == "user_message" else 1)
                    start = int(event["seq"]) if event["type"] == "turn_started" else None
            return 0

        return await self._rpc.with_connection(search)


def idempotency_key() -> str:
    """Makes a request safe to repeat after a lost connection."""
    return secrets.token_hex(12)
