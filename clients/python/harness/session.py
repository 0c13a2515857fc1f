"""`Session`, the Python API's handle for sending to, following and managing one session."""

import os
import secrets
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from msgspec.structs import replace

from harness.connection import Connection
from harness.function_server import FunctionServer
from harness.functions import Functions, as_functions
from harness.git import Git
from harness.jobs import Jobs
from harness.rpc import RpcClient
from harness.stream import Update, stream
from harness.turn import Approve, OnUpdate, Result, TurnFollower
from harness.worktree import Worktree
from harness_protocol import events as ev
from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.errors import HarnessError
from harness_protocol.mcp import McpList, McpServer
from harness_protocol.results import (
    CheckAdded,
    ContextUse,
    Diff,
    Explanation,
    GitDiff,
    PlanView,
    Restoration,
    RewindPoint,
    Sent,
    SkillList,
)
from harness_protocol.traces import Trace
from harness_protocol.values import (
    SKILL_PREFIX,
    Delivery,
    Effort,
    Mode,
    RewindScope,
    SessionInfo,
    SlashCommand,
    Uncertain,
)

E = TypeVar("E", bound=ev.FilesRestored)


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
        self.git = Git(rpc, session_id)
        self.jobs = Jobs(rpc, session_id)
        self._rpc = rpc
        self._env = env
        self._new = new
        self._function_server = FunctionServer(rpc, session_id)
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
        context: Sequence[p.Selection] = (),
    ) -> Result:
        """Sends a message, and follows the turn that handles it until that ends or pauses.

        Approvals go to `approve`. Without it the result is a pause, unless `wait` is set: then this waits for
        another client to answer. With a JSON `schema`, the result's `data` conforms to it.
        """
        new = self._new
        sent = await self.send(
            text, images=images, delivery=delivery, expand=expand, schema=schema, context=context
        )
        # The message may be queued behind a turn that is waiting for an approval.
        overview = None if new else await self._rpc.call(m.SESSION_OVERVIEW, p.InSession(self.id))
        first = min(sent.seq, overview.asking or sent.seq) if overview else 1
        follower = TurnFollower(self._rpc, self._resend_config, Result(self.id), approve, on_update, wait)
        updates = self._updates_with_approvals(first - 1, overview.host_approvals if overview else ())
        return await follower.follow(updates, sent.seq, sent.message_id)

    async def follow(
        self, *, approve: Approve | None = None, on_update: OnUpdate | None = None, wait: bool = False
    ) -> Result:
        """Follows the latest turn from its start, as `run` does. If there is none yet, waits for one."""
        await self._resend_config()
        last_seq = (await self.info()).last_seq
        follower = TurnFollower(self._rpc, self._resend_config, Result(self.id), approve, on_update, wait)
        after = await self._seq_before_turn(last_seq)
        overview = await self._rpc.call(m.SESSION_OVERVIEW, p.InSession(self.id))
        return await follower.follow(self._updates_with_approvals(after, overview.host_approvals), last_seq)

    async def _updates_with_approvals(self, after: int, open_seqs: Sequence[int]) -> AsyncGenerator[Update]:
        """Streams the updates after a seq, led by the earlier requests for a host that are still open."""
        for seq in open_seqs:
            if seq <= after:
                yield (await self.events(after=seq - 1, limit=1))[0]
        async with aclosing(self.updates(after)) as updates:
            async for update in updates:
                yield update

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
        context: Sequence[p.Selection] = (),
    ) -> Sent:
        """Sends a message without waiting for the turn. Sending again with the same `key` does nothing."""
        if not self._new:
            await self._resend_config()
        self._new = False
        uploads = tuple(p.ImageUpload(data) for data in images)
        key, schema = key or idempotency_key(), None if schema is None else dict(schema)
        message = p.Send(
            self.id, text, uploads, delivery, key, tuple(files), careful, expand, schema, tuple(context)
        )
        return await self._rpc.call(m.SESSION_SEND, message)

    async def serve(self, functions: Functions) -> None:
        """Runs the session's calls to the functions it was created with. An empty list stops that."""
        if functions:
            await self._function_server.serve(as_functions(functions))
        else:
            await self._function_server.stop()

    async def skills(self) -> SkillList:
        """Lists the skills and command files that the session has by now, and why others are left out."""
        return await self._rpc.call(m.SESSION_SKILLS, p.InSession(self.id))

    async def commands(self, reserved: Iterable[str] = ()) -> list[SlashCommand]:
        """Lists the slash commands that `send` runs when `expand` is set.

        A skill whose name is built in, or among the `reserved` ones, is listed as `skill:NAME`.
        """
        found = await self._rpc.call(m.SESSION_COMMANDS, p.InSession(self.id))
        hidden = set(reserved).difference(found.built_in)
        return [
            replace(each, name=SKILL_PREFIX + each.name) if each.name in hidden else each
            for each in found.commands
        ]

    def updates(
        self, after: int = 0, *, presence: bool = False, jobs: bool = False
    ) -> AsyncGenerator[Update]:
        """Streams the stored events after a seq, then live events and deltas without end.

        With `jobs`, a `JobsChanged` lists the jobs at the start and after each change.
        """
        return stream(self._rpc, self.id, after, self._config_to_resend, presence, jobs)

    async def events(
        self, *, after: int | None = None, before: int | None = None, limit: int = 1000
    ) -> list[ev.Event]:
        """Reads one page of the session's events, oldest first. Without `after`, it is the latest page."""

        async def read(connection: Connection) -> list[ev.Event]:
            params = p.PageEvents(self.id, after, before, limit)
            page = await connection.call_untyped(m.SESSION_EVENTS.name, params)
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
        add_folders: Sequence[str | os.PathLike[str]] = (),
        remove_folders: Sequence[str | os.PathLike[str]] = (),
    ) -> SessionInfo:
        """Changes the session's settings. `folder` is the absolute path that its folder has moved to.

        A relative path in `add_folders` or `remove_folders` starts at the session's folder.
        """
        servers = None if mcp_servers is None else dict(mcp_servers)
        values = None if env is None else dict(env)
        params = p.Configure(
            self.id,
            model,
            mode,
            effort,
            title,
            values,
            mcp_servers=servers,
            folder=folder,
            add_folders=as_paths(add_folders),
            remove_folders=as_paths(remove_folders),
        )
        info = await self._rpc.call(m.SESSION_CONFIGURE, params)
        if env:
            self._env = {**(self._env or {}), **env}
        if servers is not None:
            self._mcp_servers = servers
        return info

    async def mcp(self, server: str | None = None) -> McpList:
        """Lists the session's MCP servers with their health and tools, starting any that are not running."""
        return await self._rpc.call(m.MCP_LIST, p.ListMcp(server, session_id=self.id))

    async def switch_mcp(self, server: str, tool: str | None = None, *, enabled: bool) -> None:
        """Enables or disables an MCP server or one of its tools, in the user's settings, for all sessions."""
        await self._rpc.call(m.MCP_SWITCH, p.SwitchMcp(server, enabled, tool, session_id=self.id))

    async def cancel(self, *, jobs: bool = False) -> None:
        """Cancels the current turn. With `jobs`, also ends the background jobs of earlier turns."""
        await self._rpc.call(m.SESSION_CANCEL, p.Cancel(self.id, jobs))

    async def withdraw(self, message_id: str) -> None:
        """Withdraws a queued message. Raises `Conflict` if the model has already received it."""
        await self._rpc.call(m.SESSION_WITHDRAW, p.Withdraw(self.id, message_id))

    async def shell(self, command: str) -> None:
        """Runs your own command, with no sandbox, and sends its output to the model. Cancelling ends it."""
        await self._resend_config()
        await self._rpc.call(m.SESSION_SHELL, p.RunCommand(self.id, command))

    async def resume(self) -> None:
        await self._resend_config()
        await self._rpc.call(m.SESSION_RESUME, p.InSession(self.id))

    async def compact(self) -> ev.Compacted:
        """Summarises the conversation to free up context. A failure raises, and changes nothing."""
        await self._resend_config()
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
        """Fetches the session's whole trace: its turns and steps, with their time and cost."""
        whole = page = await self._rpc.call(m.SESSION_TRACE, p.PageTrace(self.id))
        while page.cursor:
            page = await self._rpc.call(m.SESSION_TRACE, p.PageTrace(self.id, page.cursor))
            whole.turns.extend(page.turns)
            whole.entries.extend(page.entries)
        return replace(whole, cursor=None)

    async def reload_instructions(self) -> Explanation:
        return await self._rpc.call(m.INSTRUCTIONS_RELOAD, p.InSession(self.id))

    async def diff(self, turn_id: str | None = None) -> Diff:
        """Returns the diff of the files that one turn changed, or that the whole session did."""
        return await self._rpc.call(m.SESSION_DIFF, p.DiffOf(self.id, turn_id))

    async def uncommitted(self) -> GitDiff:
        """Returns the diff of the whole working tree: staged, unstaged and untracked, whoever changed it."""
        return await self._rpc.call(m.SESSION_UNCOMMITTED, p.InSession(self.id))

    async def add_check(self, command: str) -> CheckAdded:
        """Adds a check to the project's settings. Raises `Conflict` if it has some that are not trusted."""
        return await self._rpc.call(m.CHECK_ADD, p.AddCheck(self.id, command))

    async def undo(
        self,
        path: str | None = None,
        *,
        turn_id: str | None = None,
        hunk: str | None = None,
        uncertain: Uncertain = "ask",
        version: str | None = None,
    ) -> ev.Undone | None:
        """Reverts the last turn that changed files, or one `path` or `hunk`. None means nothing to undo.

        If someone else may have made some of the changes, this raises a `Conflict` of kind `uncertain`.
        Call it again with `uncertain="restore"` to revert those too, or `"leave"` to revert only the rest.
        Pass the conflict's `data["version"]` too, so that the answer covers only what it showed.
        """
        params = p.Undo(self.id, turn_id, path, hunk, uncertain, version)
        return await self._restore(m.SESSION_UNDO, params, ev.Undone)

    async def turns(self) -> list[RewindPoint]:
        """Lists the turns of the conversation as it now stands, with the files that each changed."""
        return (await self._rpc.call(m.SESSION_TURNS, p.InSession(self.id))).turns

    async def rewind(
        self,
        turn: int,
        restore: RewindScope = "both",
        *,
        uncertain: Uncertain = "ask",
        version: str | None = None,
    ) -> ev.Rewound | None:
        """Returns the files, the conversation or both to just before a turn. The rest is as in `undo`.

        The result is None if only the files were asked for, and there was nothing to restore.
        """
        params = p.Rewind(self.id, turn, restore, uncertain, version)
        return await self._restore(m.SESSION_REWIND, params, ev.Rewound)

    async def redo(self) -> ev.Redone | None:
        """Takes back the last undo or rewind. Returns None if there is none."""
        return await self._restore(m.SESSION_REDO, p.InSession(self.id), ev.Redone)

    async def children(self) -> list[SessionInfo]:
        """Lists the session's subagents, most recently active first, up to a thousand."""
        return (await self._rpc.call(m.SESSION_LIST, p.ListSessions(limit=1000, parent_id=self.id))).sessions

    async def fork(self, seq: int | None = None) -> "Session":
        copy = await self._rpc.call(m.SESSION_FORK, p.Fork(self.id, seq, idempotency_key()))
        session = Session(self._rpc, copy.session_id, self._env, mcp_servers=self._mcp_servers)
        await session.serve(self._function_server.functions)
        return session

    async def delete(self) -> None:
        await self._rpc.call(m.SESSION_DELETE, p.InSession(self.id))
        await self._function_server.stop()

    async def blob(self, blob_id: str) -> bytes:
        return await self._rpc.with_connection(lambda connection: connection.blob(self.id, blob_id))

    async def _restore(self, method: m.Method[m.P, Restoration], params: m.P, kind: type[E]) -> E | None:
        # These methods are not retried after a lost connection, so first make sure of a live one.
        await self.info()
        seq = (await self._rpc.call(method, params)).seq
        events = await self.events(after=seq - 1, limit=1) if seq else []
        return events[0] if events and isinstance(events[0], kind) else None

    async def _resend_config(self) -> None:
        """Sends the functions, variables and MCP servers again, since a restarted daemon has lost them."""
        await self._function_server.restart_if_lost()
        if config := self._config_to_resend():
            await self._rpc.call(m.SESSION_CONFIGURE, config)

    def _config_to_resend(self) -> p.Configure | None:
        if not self._env and not self._mcp_servers:
            return None
        return p.Configure(self.id, offer_env=dict(self._env or {}), mcp_servers=self._mcp_servers)

    async def _seq_before_turn(self, last_seq: int) -> int:
        """Finds the seq just before the latest turn, or before the message that started it."""

        async def search(connection: Connection) -> int:
            start, first = None, last_seq + 1
            while first > 1:
                params = p.PageEvents(self.id, None, first, 200)
                page = await connection.call_untyped(m.SESSION_EVENTS.name, params)
                events, first = page["events"], page["events"][0]["seq"]
                for event in reversed(events):
                    if start:
                        return start - (2 if event["type"] == "user_message" else 1)
                    start = int(event["seq"]) if event["type"] == "turn_started" else None
            return 0

        return await self._rpc.with_connection(search)


def as_paths(paths: Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    """Takes one path for a list of it, since a string would otherwise be read as its letters."""
    return (os.fspath(paths),) if isinstance(paths, str | os.PathLike) else tuple(map(str, paths))


def idempotency_key() -> str:
    """Generates a key that makes a request safe to retry after a lost connection."""
    return secrets.token_hex(12)
