"""The OAuth sign-in to an MCP server, from `mcp/login` to `mcp/authorize`."""

import asyncio
import re
from typing import Any
from urllib.parse import parse_qsl

import httpx2

from harness_protocol.errors import HarnessError, InvalidParams
from harness_protocol.values import URL_PATTERN
from harness_server.common.text import clean, clip
from harness_server.mcp import connection, http, oauth
from harness_server.mcp.launch import LaunchConfig
from harness_server.mcp.token_store import TokenStore
from harness_server.redaction import Redactor

BROWSER_SECONDS = 600


class Login:
    """One OAuth sign-in in progress. Creating it starts the flow."""

    def __init__(self, launch: LaunchConfig, token_store: TokenStore, redirect_uri: str) -> None:
        loop = asyncio.get_running_loop()
        self.launch = launch
        self._page: asyncio.Future[str] = loop.create_future()
        self._query: asyncio.Future[dict[str, str]] = loop.create_future()
        self._deadline = asyncio.timeout(launch.start_timeout)
        # The task's result is an error message, or None on success.
        self.task = asyncio.create_task(self._run(token_store, redirect_uri))

    async def page(self) -> str | None:
        """Waits for the URL of the sign-in page. Returns None if the server needs no sign-in."""
        either: list[asyncio.Future[Any]] = [self._page, self.task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._page.done():
            return self._page.result()
        await self._raise_if_failed()
        return None

    async def finish(self, address: str) -> None:
        query = dict(parse_qsl(address.strip().partition("#")[0].partition("?")[2]))
        if "error" in query:
            self.task.cancel()
            why = clip(query.get("error_description") or query["error"], 300)
            raise HarnessError(f"The sign-in was refused: {why}", kind="login_failed")
        if "code" not in query:
            raise InvalidParams("That address has no `code`. Give the whole one that the browser ended on.")
        if not self._query.done():
            self._query.set_result(query)
        await self._raise_if_failed()

    async def _raise_if_failed(self) -> None:
        if problem := await asyncio.shield(self.task):
            message = f"Cannot sign in to {self.launch.name}: {clip(clean(problem), 500)}"
            raise HarnessError(message, kind="login_failed")

    async def _run(self, token_store: TokenStore, redirect_uri: str) -> str | None:
        try:
            url = self.launch.url
            auth = oauth.interactive_auth(url, token_store, redirect_uri, self._show_page, self._get_query)
            web = http.HttpClient(self.launch, auth)
            async with self._deadline, connection.initialize(web.transport, lambda: None) as client:
                # Some servers let anyone initialize, and only require a sign-in to list tools.
                await connection.Connection(self.launch.name, client, web).listing(Redactor({}))
        except TimeoutError:
            return "it took too long. Try again."
        except Exception as error:
            cause = http.root_cause(error)
            if isinstance(cause, httpx2.RequestError):
                return f"it {http.connection_error(self.launch, cause)}"
            return str(cause) or type(cause).__name__
        return None

    async def _show_page(self, url: str) -> None:
        # A client opens this URL, and other schemes can start programs.
        if self._page.done() or not re.search(URL_PATTERN, url):
            raise ValueError("it asked twice, or named a page that is not an http:// or https:// address.")
        self._page.set_result(url)

    async def _get_query(self) -> dict[str, str]:
        now = asyncio.get_running_loop().time
        self._deadline.reschedule(now() + BROWSER_SECONDS)
        query = await self._query
        self._deadline.reschedule(now() + self.launch.start_timeout)
        return query
