"""The agent's side of ACP: the methods that an editor calls, carried out by the daemon."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any, ParamSpec, TypeVar

from acp import PROTOCOL_VERSION, RequestError
from acp import Client as Editor
from acp import schema as acp
from acp.connection import StreamDirection, StreamEvent

from harness import Client, Forbidden, HarnessError, InvalidParams, NotFound, Session, SessionInfo
from harness_acp import commands, mcp, message
from harness_acp.buffers import Buffers
from harness_acp.open_files import OpenFiles
from harness_acp.options import NO_EFFORT, Options
from harness_acp.quirks import quirks_of
from harness_acp.thread import Thread
from harness_protocol import VERSION, methods
from harness_protocol.params import ListSessions

Args = ParamSpec("Args")
T = TypeVar("T")
# Opens a client, given the name that other clients will see for it.
Connect = Callable[[str], AbstractAsyncContextManager[Client]]

_AUTH_REQUIRED, _NOT_FOUND = -32000, -32002


def _acp_method(method: Callable[Args, Awaitable[T]]) -> Callable[Args, Coroutine[Any, Any, T]]:
    """Decorates an ACP method, so that a `HarnessError` reaches the editor with ACP's error code."""

    @functools.wraps(method)
    async def translated(*args: Args.args, **kwargs: Args.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except HarnessError as error:
            code = error.code if isinstance(error, InvalidParams) else HarnessError.code
            if error.kind == "no_model":
                code = _AUTH_REQUIRED
            elif isinstance(error, NotFound):
                code = _NOT_FOUND
            raise RequestError(code, error.message, {"kind": error.kind}) from error

    return translated


class Bridge:
    def __init__(self, connect: Connect, folder: str | None, *, remote: bool, worktree: bool) -> None:
        """Creates the bridge. `folder` replaces the editor's cwd, which may not exist on a remote daemon."""
        self._connect, self._folder = connect, folder
        self._remote, self._worktree = remote, worktree
        self._name = "acp"
        self._exit_stack = AsyncExitStack()
        self._connecting = asyncio.Lock()
        self._daemon: tuple[Client, Options] | None = None
        self._buffers: Buffers | None = None
        self._threads: dict[str, Thread] = {}
        self._created: set[str] = set()
        # The params of the requests that are opening a session, by id.
        self._opening: dict[str, Any] = {}
        self._menu_tasks: set[asyncio.Task[None]] = set()

    def on_connect(self, editor: Editor) -> None:
        self._editor = editor

    def observe(self, event: StreamEvent) -> None:
        """Starts a session's updates once the reply that opens it is sent, since Zed drops earlier ones."""
        frame, request_id = event.message, repr(event.message.get("id"))
        if event.direction == StreamDirection.INCOMING:
            if frame.get("method") in ("session/new", "session/load", "session/resume"):
                self._opening[request_id] = frame.get("params")
        elif "method" not in frame and request_id in self._opening:
            params = self._opening.pop(request_id)
            if "result" in frame:
                thread = self._threads[frame["result"].get("sessionId") or params["sessionId"]]
                thread.follow()
                self._menu_tasks.add(task := asyncio.create_task(commands.send_menu(thread)))
                task.add_done_callback(self._menu_tasks.discard)

    async def close(self) -> None:
        """Disconnects and deletes unused sessions, since editors create one whenever their panel opens."""
        for task in self._menu_tasks:
            task.cancel()
        for thread in self._threads.values():
            thread.close()
            if (
                thread.session.id in self._created
                and not thread.has_other_clients
                and not _has_messages(thread.info)
            ):
                with suppress(HarnessError):
                    if not _has_messages(await thread.session.info()):
                        await thread.session.delete()
        await self._exit_stack.aclose()

    async def initialize(
        self,
        client_capabilities: acp.ClientCapabilities | None = None,
        client_info: acp.Implementation | None = None,
        **_: Any,
    ) -> acp.InitializeResponse:
        self._name = (client_info and client_info.name[:80]) or self._name
        # To write a buffer that cannot be read first could erase the user's text.
        if client_capabilities and (fs := client_capabilities.fs) and fs.read_text_file:
            can_write, reloads = bool(fs.write_text_file), quirks_of(self._name).reloads_buffers
            self._buffers = Buffers(self._editor, can_write=can_write, reloads_itself=reloads)
        is_owner = await self._is_owner()
        has_terminal = client_capabilities and client_capabilities.auth and client_capabilities.auth.terminal
        login = acp.TerminalAuthMethod(id="login", name="Choose a model and enter its key", args=["--login"])
        return acp.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=acp.Implementation(name="harness", title="Harness", version=VERSION),
            auth_methods=[login] if has_terminal and is_owner else [],
            agent_capabilities=acp.AgentCapabilities(
                load_session=True,
                mcp_capabilities=acp.McpCapabilities(http=is_owner, sse=is_owner),
                prompt_capabilities=acp.PromptCapabilities(image=is_owner, embedded_context=is_owner),
                session_capabilities=acp.SessionCapabilities(
                    list=acp.SessionListCapabilities(),
                    resume=acp.SessionResumeCapabilities(),
                    delete=acp.SessionDeleteCapabilities() if is_owner else None,
                    additional_directories=acp.SessionAdditionalDirectoriesCapabilities()
                    if is_owner
                    else None,
                ),
            ),
        )

    @_acp_method
    async def new_session(
        self,
        cwd: str,
        mcp_servers: mcp.EditorServers = None,
        additional_directories: list[str] | None = None,
        **_: Any,
    ) -> acp.NewSessionResponse:
        client, _options = await self._ensure_connected()
        if not client.is_owner:
            return acp.NewSessionResponse(session_id=await self._follow_latest(cwd))
        servers = mcp.convert(mcp_servers)
        session = await client.create_session(
            self._folder or cwd, mcp_servers=servers, worktree=self._worktree
        )
        thread = await self._open(session, cwd)
        self._created.add(thread.session.id)
        await self._add_folders(thread, additional_directories)
        return acp.NewSessionResponse(session_id=session.id, **await thread.selectors())

    @_acp_method
    async def load_session(
        self,
        session_id: str,
        cwd: str,
        mcp_servers: mcp.EditorServers = None,
        additional_directories: list[str] | None = None,
        **_: Any,
    ) -> acp.LoadSessionResponse:
        client, _options = await self._ensure_connected()
        session = await _find_session(client, session_id)
        thread = self._threads.get(session_id) or await self._open(session, cwd)
        await mcp.add_to_session(thread.session, mcp_servers)
        await self._add_folders(thread, additional_directories)
        await thread.replay()
        return acp.LoadSessionResponse(**await thread.selectors())

    @_acp_method
    async def resume_session(
        self,
        session_id: str,
        cwd: str,
        mcp_servers: mcp.EditorServers = None,
        additional_directories: list[str] | None = None,
        **_: Any,
    ) -> acp.ResumeSessionResponse:
        client, _options = await self._ensure_connected()
        session = await _find_session(client, session_id)
        if not (thread := self._threads.get(session_id)):
            thread = await self._open(session, cwd)
            # The transcript needs the earlier events of calls that are still open.
            await thread.replay(shown=False)
        await mcp.add_to_session(thread.session, mcp_servers)
        await self._add_folders(thread, additional_directories)
        return acp.ResumeSessionResponse(**await thread.selectors())

    @_acp_method
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> acp.ListSessionsResponse:
        client, _options = await self._ensure_connected()
        folder = cwd and (self._folder or cwd)
        page = await client.call(methods.SESSION_LIST, ListSessions(folder, None, cursor))
        sessions = [
            acp.SessionInfo(
                session_id=info.session_id,
                cwd=cwd or info.folder,
                title=f"↳ {info.title}" if info.title and info.parent_id else info.title,
                updated_at=info.updated,
            )
            for info in page.sessions
            if info.folder and _has_messages(info)
        ]
        return acp.ListSessionsResponse(sessions=sessions, next_cursor=page.cursor)

    @_acp_method
    async def delete_session(self, session_id: str, **_: Any) -> acp.DeleteSessionResponse:
        client, _options = await self._ensure_connected()
        with suppress(NotFound):
            await (await _find_session(client, session_id)).delete()
        return acp.DeleteSessionResponse()

    @_acp_method
    async def prompt(self, session_id: str, prompt: Sequence[message.Block], **_: Any) -> acp.PromptResponse:
        return acp.PromptResponse(stop_reason=await commands.run(self._thread(session_id), prompt))

    @_acp_method
    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            await thread.cancel()

    @_acp_method
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> acp.SetSessionModeResponse:
        await self.set_config_option(session_id, "mode", mode_id)
        return acp.SetSessionModeResponse()

    @_acp_method
    async def set_config_option(
        self, session_id: str, config_id: str, value: Any, **_: Any
    ) -> acp.SetSessionConfigOptionResponse:
        if config_id not in ("mode", "model", "effort"):
            raise InvalidParams(f"There is no option {config_id!r}. There are mode, model and effort.")
        change = {} if (config_id, value) == ("effort", NO_EFFORT) else {config_id: value}
        info = await self._thread(session_id).session.configure(**change)
        _client, options = await self._ensure_connected()
        return acp.SetSessionConfigOptionResponse(config_options=await options.for_session(info))

    async def _follow_latest(self, cwd: str) -> str:
        """Opens the folder's latest session for a viewer or an approver, whose editor needs one to begin."""
        if not quirks_of(self._name).starts_before_loading:
            raise Forbidden("Only an owner can start a session. Open one from the editor's history.")
        if not (sessions := (await self.list_sessions(cwd)).sessions):
            raise Forbidden("Only an owner can start a session, and this folder has none to follow yet.")
        await self.resume_session(session_id := sessions[0].session_id, cwd)
        title = sessions[0].title or session_id
        await self._thread(session_id).transcript.note(f"This chat follows the latest session: {title}")
        return session_id

    async def _is_owner(self) -> bool:
        """Only a remote daemon gives a lesser role. If it cannot be reached, the next request says why."""
        with suppress(HarnessError):
            return not self._remote or (await self._ensure_connected())[0].is_owner
        return True

    async def _ensure_connected(self) -> tuple[Client, Options]:
        """Connects to the daemon on first use, so that a failure to start is an error the editor shows."""
        async with self._connecting:
            if not self._daemon:
                client = await self._exit_stack.enter_async_context(self._connect(self._name))
                self._daemon = client, Options(client)
            return self._daemon

    async def _open(self, session: Session, cwd: str) -> Thread:
        client, options = await self._ensure_connected()
        info = await session.info()
        # The editor knows the folder by its own path: one on another machine, or through a link.
        folder = cwd if self._folder or os.path.realpath(cwd) == info.folder else info.folder or cwd
        thread = Thread(self._editor, client, options, session, info, folder, self._name)
        self._threads[session.id] = thread
        if self._buffers and client.may(methods.EDITOR_ATTACH):
            note = thread.transcript.note
            thread.open_files = OpenFiles(self._buffers, client, info, folder, note, thread.confirm)
            await thread.open_files.attach()
        return thread

    async def _add_folders(self, thread: Thread, folders: list[str] | None) -> None:
        """Adds the workspace's other roots. With `--folder`, they are not paths on the daemon's machine."""
        for folder in () if self._folder else folders or ():
            # A root that cannot be added, such as the home folder, must not keep the session from opening.
            with suppress(InvalidParams, Forbidden):
                await thread.session.configure(add_folders=[folder])

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise NotFound(f"Session {session_id} is not open in this editor. Load it first.")
        return self._threads[session_id]


def _has_messages(info: SessionInfo) -> bool:
    """Whether a session has had a message. The title is not enough: an image alone sets none."""
    return bool(info.title or info.stop_reason or info.status != "idle")


async def _find_session(client: Client, session_id: str) -> Session:
    """Finds a session by its exact id, so that a prefix cannot match some other session."""
    if (session := await client.session(session_id)).id != session_id:
        raise NotFound(f"There is no session {session_id}. `harness sessions` lists them.")
    return session
