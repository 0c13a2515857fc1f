"""The HTTP transports for MCP servers, with readable messages for their failures."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

import httpx2
from mcp.client.auth import OAuthFlowError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from harness_protocol.limits import MIB
from harness_server.mcp import oauth
from harness_server.mcp.launch import LaunchConfig, NeedsLogin
from harness_server.mcp.token_store import TokenStore
from harness_server.processes.stdio import MAX_MESSAGE_BYTES, Unreachable

CONNECT_SECONDS = 20

# The HTTP statuses of the current call's requests. The package sends each in its caller's context.
statuses: ContextVar[list[int] | None] = ContextVar("statuses", default=None)


class HttpClient:
    def __init__(self, launch: LaunchConfig, auth: httpx2.Auth | None) -> None:
        self._launch, self._auth = launch, auth
        # The latest HTTP status, kept because the package's errors leave it out.
        self._status = 0

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        # Making a client loads the system's certificates.
        client, url = await asyncio.to_thread(self._client), self._launch.url
        if self._launch.sse:
            async with sse_client(
                url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
                sse_read_timeout=86_400,
                max_sse_event_size=MAX_MESSAGE_BYTES,
            ) as sse_streams:
                yield sse_streams
        else:
            opening = streamable_http_client(url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES)
            async with client, opening as streams:
                yield streams

    def status_error(self) -> Unreachable | None:
        """Returns the error for the latest response's HTTP status, or None if it succeeded."""
        status = self._status
        if status == 401 and "authorization" not in map(str.lower, self._launch.headers):
            return self.needs_login()
        if status < 400:
            return None
        advice = " Check its `headers`." if status in (401, 403) else " Check its `url`."
        answer = f"{status} {httpx2.codes.get_reason_phrase(status)}"
        return Unreachable(f"answered HTTP {answer}.{advice if status < 500 else ''}")

    def needs_login(self) -> NeedsLogin:
        return NeedsLogin(f"needs a sign-in. Run `harness mcp login {self._launch.name}`.")

    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(self._launch.headers),
            auth=self._auth,
            # Each call has a deadline of its own.
            timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
            event_hooks={"response": [self._on_response]},
        )

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._launch.sse:
            self._status = response.status_code
        if (seen := statuses.get()) is not None and response.request.method == "POST":
            seen.append(response.status_code)
        is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
        if not is_stream and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _SizeLimitedStream(response.stream)


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise Unreachable(f"sent a message of over {MAX_MESSAGE_BYTES // MIB} MiB.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def open_client(launch: LaunchConfig, token_store: TokenStore) -> AsyncIterator[HttpClient]:
    """Opens an HTTP client with the server's saved sign-in, and turns its failures into `Unreachable`."""
    web = HttpClient(launch, await oauth.saved_auth(launch.url, token_store))
    try:
        yield web
    except Exception as error:
        cause = root_cause(error)
        if isinstance(cause, OAuthFlowError):
            raise web.needs_login() from error
        if isinstance(cause, httpx2.RequestError):
            raise connection_error(launch, cause) from error
        raise web.status_error() or cause from None


def connection_error(launch: LaunchConfig, error: Exception) -> Unreachable:
    # Name only the host, since the rest of a URL may be a secret.
    host = httpx2.URL(launch.url).netloc.decode()
    return Unreachable(f"cannot be reached at {host}: {str(error) or type(error).__name__}. Is it running?")


def root_cause(error: BaseException) -> BaseException:
    """Unwraps an exception from the groups that the package's task groups put around it."""
    return root_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
