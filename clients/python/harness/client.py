"""`connect` and `Client`, the entry points of the async Python API."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path

from harness import editor_requests
from harness.connection import Connection
from harness.dialer import Dialer
from harness.functions import Functions, as_functions, tool_definition
from harness.memory import Memory
from harness.rpc import RpcClient
from harness.session import Session, as_paths, idempotency_key
from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.editors import AttachEditor, EditorAction
from harness_protocol.errors import InvalidParams, NotFound
from harness_protocol.events import ApprovalRequested
from harness_protocol.home import Home
from harness_protocol.jobs import Job, ListJobs
from harness_protocol.limits import MAX_USAGE_DAYS
from harness_protocol.mcp import McpServer
from harness_protocol.methods import Method, P, R
from harness_protocol.results import Explanation, SkillList
from harness_protocol.search import FoundSession, SearchSessions, SessionGroup
from harness_protocol.traces import UsageReport
from harness_protocol.values import (
    Check,
    Effort,
    Limits,
    Mode,
    RecordedReply,
    Restrictions,
    Scope,
    SessionInfo,
)

StrPath = str | os.PathLike[str]


@asynccontextmanager
async def connect(
    url: str | None = None,
    token: str | None = None,
    *,
    home: StrPath | None = None,
    folder: str | None = None,
    name: str = "python",
    start: bool = True,
    patience: float = 30,
    on_notice: Callable[[str], None] = lambda message: print(message, file=sys.stderr),
) -> AsyncIterator["Client"]:
    """Connects to the daemon at `url`, or else to the local one of `home`, starting it if `start` is set.

    A lost connection is retried for `patience` seconds. Relative folders start at `folder`, a path on the
    daemon's machine, or else at the current one.
    """
    if not url and not home:
        url = os.environ.get("HARNESS_URL")
    if url and not token:
        token = os.environ.get("HARNESS_TOKEN")
    located = Home.locate(Path(home) if home else None)
    rpc = RpcClient(Dialer(located, url, token, name, start, patience, on_notice))
    await rpc.open()
    try:
        yield Client(rpc, folder)
    finally:
        await rpc.close()


async def claim(url: str, code: str) -> str:
    """Exchanges a pairing code for an access token."""
    return await Dialer(Home.locate(), url, None, "python", False, 0, print).claim(code)


class Client:
    def __init__(self, rpc: RpcClient, folder: str | None) -> None:
        self._rpc = rpc
        self._folder = folder

    @property
    def is_remote(self) -> bool:
        return bool(self._rpc.dialer.url)

    @property
    def is_owner(self) -> bool:
        """Whether this device may change a session's mode, or allow more than one call."""
        return self._rpc.may(m.SESSION_CONFIGURE.name)

    def may(self, method: Method[P, R]) -> bool:
        """Whether this device's role allows a method of `harness_protocol.methods`."""
        return self._rpc.may(method.name)

    def absolute(self, folder: StrPath = ".") -> str:
        try:
            return os.path.abspath(os.path.join(self._folder or "", os.path.expanduser(folder)))
        except FileNotFoundError as error:
            raise InvalidParams(
                "The current folder no longer exists. Change to another.", kind="bad_folder"
            ) from error

    @property
    def env(self) -> dict[str, str]:
        """The environment variables for new sessions: this process's, or none for a remote daemon."""
        if self.is_remote:
            return {}
        # JSON cannot carry a variable that is not valid text.
        return {name: value for name, value in os.environ.items() if name and _is_text(name + value)}

    async def call(self, method: Method[P, R], params: P) -> R:
        """Calls any method of `harness_protocol.methods`, and returns its typed result."""
        return await self._rpc.call(method, params)

    async def create_session(
        self,
        folder: StrPath | None = ".",
        *,
        model: str | None = None,
        mode: Mode | None = None,
        effort: Effort | None = None,
        bare: bool = False,
        limits: Limits | None = None,
        tools: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        key: str | None = None,
        checks: Sequence[Check] | None = None,
        instructions: str | None = None,
        restrictions: Restrictions | None = None,
        replies: Sequence[RecordedReply] | None = None,
        functions: Functions = (),
        worktree: bool = False,
        mcp_servers: Mapping[str, McpServer] | None = None,
        add_folders: Sequence[StrPath] = (),
    ) -> Session:
        """Creates a session in `folder`, or in a private scratch folder if that is None."""
        if worktree and folder is None:
            raise InvalidParams("A worktree needs a folder to be made from.")
        served = as_functions(functions)
        session_env = self.env if env is None else dict(env)
        path = None if folder is None else self.absolute(folder)
        names = None if tools is None else tuple(tools)
        params = p.CreateSession(
            path,
            model,
            mode,
            effort,
            bare,
            limits,
            names,
            session_env,
            key or idempotency_key(),
            checks=None if checks is None else tuple(checks),
            instructions=instructions,
            restrictions=restrictions,
            replies=None if replies is None else tuple(replies),
            worktree=worktree,
            client_tools=tuple(map(tool_definition, served)),
            mcp_servers=dict(mcp_servers) if mcp_servers else None,
            add_folders=tuple(map(self.absolute, as_paths(add_folders))),
        )
        session_id = (await self.call(m.SESSION_CREATE, params)).session_id
        session = Session(self._rpc, session_id, session_env, new=not key, mcp_servers=params.mcp_servers)
        await session.serve(served)
        return session

    async def session(self, session_id: str) -> Session:
        """Finds an existing session by its id or a unique prefix."""
        page = await self.call(m.SESSION_LIST, p.ListSessions(id_prefix=session_id, limit=2))
        if not page.sessions:
            raise NotFound(f"No session's id starts with {session_id}. `harness sessions` lists them.")
        if len(page.sessions) > 1:
            raise InvalidParams(
                f"Several sessions start with {session_id}. Give more of the id.", kind="ambiguous"
            )
        return Session(self._rpc, page.sessions[0].session_id, self.env)

    async def sessions(
        self, folder: StrPath | None = None, *, limit: int | None = None, top_level: bool = False
    ) -> list[SessionInfo]:
        """Lists sessions, most recently active first. `top_level` leaves out subagents."""
        found: list[SessionInfo] = []
        path, cursor = None if folder is None else self.absolute(folder), None
        while limit is None or len(found) < limit:
            size = 1000 if limit is None else limit - len(found)
            params = p.ListSessions(path, None, cursor, size, top_level=top_level)
            page = await self.call(m.SESSION_LIST, params)
            found += page.sessions
            if not (cursor := page.cursor):
                break
        return found

    async def search(
        self,
        query: str = "",
        folder: StrPath | None = None,
        *,
        status: SessionGroup | None = None,
        limit: int | None = None,
    ) -> list[FoundSession]:
        """Finds sessions by their text, folder and status. Those that need a person come first."""
        found: list[FoundSession] = []
        path, cursor = None if folder is None else self.absolute(folder), None
        while limit is None or len(found) < limit:
            page = await self.call(
                m.SESSION_SEARCH, SearchSessions(query, path, status, cursor, limit or 100)
            )
            if page.indexing and not cursor:
                continue
            found += page.results
            if not (cursor := page.cursor):
                break
        return found[:limit]

    async def usage(self, days: int = 30) -> UsageReport:
        """Reports tokens and cost for the last `days`, today included, in this machine's time zone."""
        if not 1 <= days <= MAX_USAGE_DAYS:
            raise InvalidParams(f"`days` is {days}. Give a number from 1 to {MAX_USAGE_DAYS}.")
        midnight = datetime.combine(date.today(), time())
        starts = [(midnight - timedelta(days=ago)).astimezone() for ago in range(days)]
        return await self.call(m.USAGE_GET, p.UsageDays(starts))

    async def instructions(self, folder: StrPath | None = ".") -> Explanation:
        """Lists the instruction files that a session there would read, and why others are left out."""
        path = None if folder is None else self.absolute(folder)
        return await self.call(m.INSTRUCTIONS_EXPLAIN, p.Explain(path))

    async def skills(self, folder: StrPath = ".") -> SkillList:
        """Lists the folder's skills and command files, and why others are left out."""
        return await self.call(m.SKILL_LIST, p.ListSkills(self.absolute(folder), self.env))

    def memory(self, folder: StrPath = ".") -> Memory:
        """Returns a handle on the memory notes of the folder's project."""
        return Memory(self._rpc, self.absolute(folder), self.env)

    async def jobs(self) -> list[Job]:
        """Lists the running and recently ended background jobs of all sessions, oldest first."""
        return (await self._rpc.call(m.JOB_LIST, ListJobs())).jobs

    async def approvals(self, session_id: str | None = None) -> list[ApprovalRequested]:
        """Lists the pending approval requests, oldest first."""

        async def read(connection: Connection) -> list[ApprovalRequested]:
            found, cursor = [], None
            while True:
                params = p.ListApprovals(session_id, cursor)
                page = await connection.call_untyped(m.APPROVAL_LIST.name, params)
                found += [await connection.event(fields) for fields in page["approvals"]]
                if not (cursor := page["cursor"]):
                    return [event for event in found if isinstance(event, ApprovalRequested)]

        return await self._rpc.with_connection(read)

    async def approve(
        self,
        approval_id: str,
        *,
        scope: Scope = "once",
        answer: str | None = None,
        mode: Mode | None = None,
        edited: dict[str, str] | None = None,
    ) -> str:
        """Approves a pending call. Returns "allow", or "stale" if its target changed after the preview.

        For a plan, `mode` is one of the request's `modes`. For an edit, `edited` has the whole text to write
        in place of the proposed one, by path. Raises `Conflict` if it was already answered.
        """
        return await self._resolve(
            p.Resolve(approval_id, "allow", scope, answer=answer, mode=mode, edited=edited)
        )

    async def deny(self, approval_id: str, reason: str | None = None) -> None:
        await self._resolve(p.Resolve(approval_id, "deny", reason=reason))

    async def attach_editor(
        self,
        paths: Sequence[StrPath],
        handle: editor_requests.Handler,
        *,
        actions: Sequence[EditorAction] = ("save", "reload"),
        session_id: str | None = None,
    ) -> asyncio.Task[None]:
        """Has `handle` take part in reads and writes at or below `paths`, until the returned task ends."""
        attachment = AttachEditor(tuple(map(self.absolute, as_paths(paths))), tuple(actions), session_id)
        return await editor_requests.attach_editor(self._rpc, attachment, handle)

    async def _resolve(self, answer: p.Resolve) -> str:
        # The turn is about to resume, and a restart of the daemon may have lost its environment variables.
        for request in (await self.call(m.APPROVAL_LIST, p.ListApprovals())).approvals if self.env else ():
            if request.approval_id.startswith(answer.approval_id):
                await self.call(m.SESSION_CONFIGURE, p.Configure(request.session_id, offer_env=self.env))
        return (await self.call(m.APPROVAL_RESOLVE, answer)).decision


def _is_text(text: str) -> bool:
    return text.encode(errors="ignore").decode() == text
