"""A connection to an MCP server, built on the `mcp` package. Import it in a thread: that takes a second."""

import asyncio
import base64
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Literal

import anyio
import mcp_types as types
import msgspec
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from harness_protocol import VERSION
from harness_server.common.text import decode
from harness_server.mcp import http, lenient
from harness_server.mcp.launch import LaunchConfig
from harness_server.mcp.listing import (
    MAX_TOOLS,
    RESOURCE_TOOLS,
    RemoteTool,
    ToolListing,
    ToolResponse,
    build_listing,
    redacted,
)
from harness_server.mcp.token_store import TokenStore
from harness_server.processes.stdio import StdioProcess, Unreachable
from harness_server.redaction import Redactor

# The package logs whole messages and tokens, and raises every error that matters anyway.
logging.getLogger("mcp").setLevel(logging.CRITICAL)

MAX_PAGES = 100
PROBE_SECONDS = 1.5
FINAL_OUTPUT_SECONDS = 1.0
_CHANGES = (types.ToolListChangedNotification, types.ResourceListChangedNotification)

Transport = Callable[[], AbstractAsyncContextManager[Any]]


class Connection:
    def __init__(self, name: str, client: Client, web: http.HttpClient | None) -> None:
        self._name, self._client, self._web = name, client, web

    @property
    def announces_changes(self) -> bool:
        """Whether the server reports changes to its tools. The newest protocol needs a subscription."""
        return self._client.protocol_version not in MODERN_PROTOCOL_VERSIONS

    async def listing(self, redactor: Redactor) -> ToolListing:
        client, tools = self._client, []
        if client.server_capabilities.tools is not None:
            found = await _paginate(client.list_tools, "tools")
            tools = [RemoteTool(tool.name, tool.description or "", tool.input_schema) for tool in found]
        if client.server_capabilities.resources is not None and await self._has_resources():
            tools += RESOURCE_TOOLS

        def build() -> ToolListing:
            instructions = redactor.redact(client.instructions or "")
            return build_listing(self._name, [redacted(tool, redactor) for tool in tools], instructions)

        return await asyncio.to_thread(build)

    async def call(
        self, tool: RemoteTool, arguments: dict[str, Any], emit: Callable[[str], None]
    ) -> ToolResponse:
        """Calls a tool on the server. Cancelling the task sends the server a cancellation.

        Raises `ConnectionError` if the connection is lost, and `ConnectionResetError` if the server has
        dropped our session and so ran nothing.
        """

        async def report(progress: float, total: float | None, message: str | None) -> None:
            emit(message or f"{progress:g}" + (f" of {total:g}" if total else ""))

        statuses: list[int] = []
        token = http.statuses.set(statuses)
        try:
            if tool.action == "list_resources":
                return ToolResponse(["\n".join(await self._resources(MAX_PAGES)) or "There are none now."])
            if tool.action == "read_resource":
                if not isinstance(uri := arguments.get("uri"), str):
                    return ToolResponse(["Give `uri`, as text."], failed=True)
                contents = (await self._client.read_resource(uri)).contents
                return ToolResponse([part for each in contents for part in _resource_parts(each, uri)])
            result = await self._client.call_tool(tool.original, arguments, progress_callback=report)
        except SessionNotFoundError as error:
            raise ConnectionResetError from error
        except ConnectionClosedError as error:
            raise ConnectionError from error
        except MCPError as error:
            # The protocol asks for 404, but servers that follow the TypeScript examples say 400.
            if statuses == [400] and self.announces_changes:
                raise ConnectionResetError from error
            refusal = self._web and self._web.status_error()
            details = [] if refusal or error.data is None else [msgspec.json.encode(error.data).decode()]
            problem = refusal or f"answered with an error: {error}"
            return ToolResponse([f"The server {problem}", *details], failed=True)
        except (ValueError, RuntimeError) as error:
            problem = lenient.describe_error(error)
            return ToolResponse([f"The server's answer could not be read: {problem}"], failed=True)
        finally:
            http.statuses.reset(token)
        # `lenient.repair_result` has already turned any structured content into a block.
        return ToolResponse([part for block in result.content for part in _parts(block)], result.is_error)

    async def _has_resources(self) -> bool:
        """Probes whether the server has resources, which many only claim. A slow one is assumed to."""
        with anyio.move_on_after(PROBE_SECONDS):
            return bool(await self._resources(pages=1))
        return True

    async def _resources(self, pages: int) -> list[str]:
        lines: list[str] = []
        for fetch, field, address in (
            (self._client.list_resources, "resources", "uri"),
            (self._client.list_resource_templates, "resource_templates", "uri_template"),
        ):
            # Many servers have only one of the two methods.
            try:
                found = await _paginate(fetch, field, pages)
            except (ConnectionClosedError, SessionNotFoundError):
                raise
            except (MCPError, ValueError) as error:
                if pages > 1 and not (isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND):
                    lines.append(f"[The server could not list its {field}: {lenient.describe_error(error)}]")
                continue
            lines += (f"{getattr(each, address)}: {each.description or each.name}" for each in found)
            if len(found) == MAX_TOOLS:
                lines.append(f"[Only the first {MAX_TOOLS:,} are listed.]")
        return lines


@asynccontextmanager
async def connect(
    launch: LaunchConfig, process: StdioProcess | None, token_store: TokenStore, on_change: Callable[[], None]
) -> AsyncIterator[Connection]:
    """Connects to a server. Raises `Unreachable`, `EOFError` if it exits, or the package's errors."""
    async with AsyncExitStack() as stack:
        transport: Transport
        if process:
            web, transport = None, partial(_stdio, process)
        else:
            web = await stack.enter_async_context(http.open_client(launch, token_store))
            transport = web.transport
        try:
            async with initialize(transport, on_change) as client:
                yield Connection(launch.name, client, web)
        except Exception as error:
            if isinstance(cause := http.root_cause(error), ValidationError):
                place = lenient.describe_error(cause)
                raise Unreachable(f"breaks the protocol at {place}. Update it.") from error
            raise


@asynccontextmanager
async def initialize(transport: Transport, on_change: Callable[[], None]) -> AsyncIterator[Client]:
    async def on_message(message: object) -> None:
        if isinstance(message, _CHANGES):
            on_change()

    def client(mode: Literal["legacy", "auto"]) -> Client:
        return Client(
            transport(),
            mode=mode,
            client_info=types.Implementation(name="harness", version=VERSION),
            message_handler=on_message,
            validate_tool_results=False,
            cache=None,
            middleware=[lenient.repair_result],
        )

    async with AsyncExitStack() as stack:
        # By default the package tries the newest protocol first, which makes older servers exit or hang.
        try:
            opened = await stack.enter_async_context(client("legacy"))
        except Exception as error:
            cause = http.root_cause(error)
            if not isinstance(cause, MCPError) or isinstance(cause, ConnectionClosedError):
                raise
            opened = await stack.enter_async_context(client("auto"))
        yield opened


@asynccontextmanager
async def _stdio(process: StdioProcess) -> AsyncIterator[tuple[Any, Any]]:
    read_sender, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, write_receiver = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        while True:
            line = await process.read()
            if message := await asyncio.to_thread(lenient.parse_message, line):
                with suppress(anyio.BrokenResourceError):
                    await read_sender.send(SessionMessage(message))
            else:
                process.log_output(line)

    async def write() -> None:
        async for each in write_receiver:
            try:
                process.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode())
            except EOFError:
                # The server's last output says why it exited. Wait for `read`, which cancels this at EOF.
                await asyncio.sleep(FINAL_OUTPUT_SECONDS)
                raise

    async with read_sender, incoming, outgoing, write_receiver, anyio.create_task_group() as pumps:
        pumps.start_soon(read)
        pumps.start_soon(write)
        yield incoming, outgoing
        pumps.cancel_scope.cancel()


async def _paginate(
    fetch: Callable[..., Awaitable[Any]], field: str, pages: int = MAX_PAGES
) -> Sequence[Any]:
    found: list[Any] = []
    cursor = None
    for _ in range(pages):
        page = await fetch(cursor=cursor)
        found += getattr(page, field)
        if not (cursor := page.next_cursor) or len(found) >= MAX_TOOLS:
            break
    return found[:MAX_TOOLS]


def _parts(block: types.ContentBlock) -> list[str | bytes]:
    match block:
        case types.TextContent():
            return [block.text]
        case types.ImageContent():
            return [_decode_blob(block.data, block.mime_type)]
        case types.EmbeddedResource():
            return _resource_parts(block.resource)
        case types.ResourceLink():
            about = ", ".join(filter(None, [block.name, block.description]))
            return [f"[The resource {block.uri}: {about}]"]
    return [f"[Content of the type {block.mime_type} was left out.]"]


def _resource_parts(
    contents: types.TextResourceContents | types.BlobResourceContents, requested: str = ""
) -> list[str | bytes]:
    """Converts a resource to output parts, headed by its URI unless that is the one requested."""
    heading = [] if str(contents.uri) == requested else [f"[The resource {contents.uri}:]"]
    if isinstance(contents, types.TextResourceContents):
        return [*heading, contents.text]
    return [*heading, _decode_blob(contents.blob, contents.mime_type or "unknown")]


def _decode_blob(encoded: str, media_type: str) -> str | bytes:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[Content of the type {media_type} was left out: it is not base64.]"
    if media_type.startswith("text/") or media_type.partition(";")[0].endswith(("json", "xml", "yaml")):
        return decode(data)
    if media_type.startswith("image/"):
        return data
    return f"[{len(data):,} bytes of the type {media_type} were left out.]"
