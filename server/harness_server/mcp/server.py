"""The lifecycle of one MCP server: started on demand, restarted after a failure, and stopped."""

import asyncio
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip
from harness_server.mcp.launch import LaunchConfig, NeedsLogin
from harness_server.mcp.listing import RemoteTool, ToolListing, ToolResponse
from harness_server.mcp.token_store import TokenStore
from harness_server.processes.reaper import Reaper
from harness_server.processes.stdio import StdioProcess, Unreachable
from harness_server.redaction import Redactor
from harness_server.script_trust import references, review
from harness_server.script_trust.script import ScriptFile
from harness_server.script_trust.trust import ScriptTrust

if TYPE_CHECKING:
    from harness_server.mcp.connection import Connection

# How long to wait for a server, other than in a call to one of its tools.
BRIEF_SECONDS = 3.0
RELIST_PAUSE_SECONDS = 0.5
STOP_SECONDS = 2.0
TAIL_LINES = 10
# Matches the output lines worth showing. Node's stack frames would push the cause out of the tail.
_USEFUL_LINE = lazy_regex(r"(?!\s+at ).*?\w")

Status = Literal["stopped", "starting", "ready", "failed", "needs_login"]


def scripts_of(launch: LaunchConfig) -> tuple[ScriptFile, ...]:
    """Finds the script files that a server's command runs, as far as possible. Does blocking I/O."""
    return references.find(shlex.join(launch.argv), Path(launch.cwd), launch.full_env).scripts


class Server:
    def __init__(
        self, launch: LaunchConfig, reaper: Reaper, token_store: TokenStore, trust: ScriptTrust
    ) -> None:
        self.launch = launch
        self.status: Status = "stopped"
        self.problem: str | None = None
        # The last known tools, perhaps from an earlier connection.
        self.listing: ToolListing | None = None
        # A failure callback for each session that uses the server.
        self.subscribers: set[Callable[[Server], None]] = set()
        self.used = time.monotonic()
        self._reaper, self._token_store, self.trust = reaper, token_store, trust
        self._connection: Connection | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled, self._changed, self._lost = asyncio.Event(), asyncio.Event(), False
        self._current = self._closing = False
        # Set once a start has taken `BRIEF_SECONDS`, so that only one session waits for a slow server.
        self._overdue = asyncio.Event()

    @property
    def listing_is_current(self) -> bool:
        """Whether `listing` is up to date, so that a tool missing from it does not exist."""
        return bool(self._connection and self._connection.announces_changes and self._current)

    def start(self) -> None:
        self.used = time.monotonic()
        if self.status not in ("starting", "ready"):
            self.status, self._settled = "starting", asyncio.Event()
            self._lost = self._closing = False
            self._task = asyncio.create_task(self._run(self._task), name=f"mcp {self.launch.name}")

    async def load_cached_listing(self) -> None:
        if not self.listing:
            cached = await asyncio.to_thread(self._token_store.listing, self.launch.kind)
            self.listing = self.listing or cached

    async def wait_briefly(self) -> None:
        waits = [asyncio.create_task(event.wait()) for event in (self._settled, self._overdue)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in waits:
                each.cancel()

    async def ready(self) -> "Connection":
        """Starts the server if needed and returns its connection. Raises `Unreachable` if that fails."""
        if self._closing:
            await self._settled.wait()
        self.start()
        await self._settled.wait()
        if not self._connection:
            raise Unreachable(self.problem or f"The MCP server {self.launch.name} was stopped.")
        return self._connection

    async def refresh_listing(self) -> None:
        """Fetches the server's tools again if it is connected. A failure keeps the last listing."""
        if connection := self._connection:
            with suppress(Exception):
                async with asyncio.timeout(BRIEF_SECONDS):
                    await self._fetch_listing(connection)

    async def call(
        self, tool: RemoteTool, arguments: dict[str, Any], seconds: float, progress: Callable[[str], None]
    ) -> ToolResponse:
        """Calls a tool, starting the server if needed. Raises `Unreachable` or `TimeoutError`."""
        for is_retry in (False, True):
            connection, task = await self.ready(), self._task
            try:
                async with asyncio.timeout(seconds):
                    return await connection.call(tool, arguments, progress)
            except ConnectionError as error:
                # A reset means that the server ran nothing, so one retry is safe.
                if isinstance(error, ConnectionResetError):
                    if is_retry:
                        problem = f"The MCP server {self.launch.name} refused the call: {error.__cause__}"
                        raise Unreachable(problem) from error
                    if connection is self._connection:
                        await self.stop()
                    continue
                if connection is self._connection:
                    self._lost = True
                    self._changed.set()
                if task:
                    await asyncio.wait([task])
                break
        problem = self.problem or f"The MCP server {self.launch.name} was stopped."
        raise Unreachable(f"{problem}\nThe call may have had some effect. The next one connects again.")

    async def stop(self) -> None:
        if (task := self._task) and not task.done():
            self.status, self._connection = "stopped", None
            self._settled.set()
            task.cancel()
            # Closing an HTTP session hangs if the server does not answer, so cancel again.
            if not (await asyncio.wait([task], timeout=STOP_SECONDS))[0] and not self.launch.argv:
                task.cancel()
            await asyncio.wait([task])

    def redactor(self) -> Redactor:
        """Builds a redactor for the secrets that only this server was given. Does blocking I/O."""
        return Redactor(self.launch.named_values(), self._token_store.tokens(self.launch.url))

    def changed_scripts(self) -> list[ScriptFile]:
        """Returns the server's scripts that a model has changed without approval. Does blocking I/O."""
        return self.trust.changed(scripts_of(self.launch)) if self.launch.argv else []

    async def _run(self, previous: asyncio.Task[None] | None) -> None:
        launch, process = self.launch, None
        if launch.argv:
            # The package's own stdio transport would not die with a daemon that is killed.
            process = StdioProcess(launch.argv, launch.cwd, launch.full_env, self._reaper)
        try:
            if previous:
                await asyncio.wait([previous])
            await self._serve(process)
        except Exception as error:
            failure = error
        finally:
            if self._task is asyncio.current_task():
                self._connection = None
                if self.status == "ready":
                    self.status, self._settled, self._closing = "starting", asyncio.Event(), True
            if process:
                await asyncio.shield(process.stop())
        await self._fail(failure, process)

    async def _serve(self, process: StdioProcess | None) -> None:
        if process:
            if changed := await asyncio.to_thread(self.changed_scripts):
                raise Unreachable(
                    f"was not started: {review.describe_changes(changed, Path(self.launch.cwd))}. "
                    "A call to one of its tools asks for approval and starts it. So does `harness trust`."
                )
            await process.start()
        # Import after starting the process, so that the two delays overlap.
        await asyncio.to_thread(import_module, "harness_server.mcp.connection")
        from harness_server.mcp.connection import connect

        timer = asyncio.get_running_loop().call_later(BRIEF_SECONDS, self._overdue.set)
        try:
            async with (
                asyncio.timeout(self.launch.start_timeout) as deadline,
                connect(self.launch, process, self._token_store, self._on_change) as connection,
            ):
                await self._fetch_listing(connection)
                deadline.reschedule(None)
                timer.cancel()
                self._overdue.clear()
                self.status, self.problem, self._connection = "ready", None, connection
                self._settled.set()
                await self._watch_for_changes()
        finally:
            timer.cancel()

    async def _watch_for_changes(self) -> None:
        while await self._changed.wait() and not self._lost:
            self._changed.clear()
            await self.refresh_listing()
            await asyncio.sleep(RELIST_PAUSE_SECONDS)
        raise EOFError

    def _on_change(self) -> None:
        self._current = False
        self._changed.set()

    async def _fetch_listing(self, connection: "Connection") -> None:
        listing = await connection.listing(await asyncio.to_thread(self.redactor))
        before, self.listing, self._current = self.listing, listing, not self._changed.is_set()
        if listing != before:
            await asyncio.to_thread(self._token_store.save_listing, self.launch.kind, listing)

    async def _fail(self, error: BaseException, process: StdioProcess | None) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self.problem = await asyncio.to_thread(self._describe_failure, error, process)
        self.status = "needs_login" if isinstance(error, NeedsLogin) else "failed"
        for notify in list(self.subscribers):
            notify(self)
        self._settled.set()

    def _describe_failure(self, error: BaseException, process: StdioProcess | None) -> str:
        redact = self.redactor().redact
        if isinstance(error, Unreachable):
            cause = str(error)
        elif isinstance(error, TimeoutError):
            seconds = self.launch.start_timeout
            cause = f"did not answer in {seconds:g} s. If it is slow, raise `start_timeout`."
        elif isinstance(error, EOFError):
            cause = f"{process.exit_description if process else 'closed the connection'}."
        else:
            cause = f"failed: {str(error) or type(error).__name__}"
        lines = filter(_USEFUL_LINE.match, redact(process.recent_output).splitlines()) if process else ()
        tail = "".join(f"\n  {clip(line, 200)}" for line in list(lines)[-TAIL_LINES:])
        cause = clip(redact(clean(cause)), 600)
        return f"The MCP server {self.launch.name} {cause}{tail and ' Its last output:'}{tail}"
