"""A minimal ACP client for one prompt. The ACP package would add pydantic and a second of imports."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol import VERSION
from harness_server.common.text import clip, decode, parse_json
from harness_server.processes.stdio import StdioProcess, Unreachable
from harness_server.providers.lenient_json import Json

START_SECONDS = 60
_NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}
_NEEDS_LOGIN = -32000

# Handles the agent's request or notification. Returns a request's result, or None for an unknown method.
MessageHandler = Callable[[str, Json], Awaitable[Json | None]]


class Message(Struct, frozen=True):
    id: int | str | None = None
    method: str | None = None
    params: Json | None = None
    result: Any = None
    error: Json | None = None


class AcpClient:
    def __init__(self, peer: StdioProcess) -> None:
        self._peer = peer
        self._session_id: str | None = None
        self._requests = 0
        self._inbox: asyncio.Queue[Message] = asyncio.Queue(256)
        # This task ends when the agent's output does, and returns the reason.
        self.reading = asyncio.create_task(self._read())

    async def open(self, cwd: str) -> None:
        """Starts an ACP session. It offers no files, terminal or MCP servers, so the agent uses its own."""
        client = {"name": "harness", "version": VERSION}
        hello = {"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client}
        try:
            async with asyncio.timeout(START_SECONDS):
                if (await self._call("initialize", hello)).get("protocolVersion") != 1:
                    raise Unreachable("does not speak version 1 of ACP.")
                session = await self._call("session/new", {"cwd": cwd, "mcpServers": []})
                self._session_id = session.get("sessionId")
        except TimeoutError as error:
            problem = f"did not answer in {START_SECONDS} s. Does its command start it for ACP?"
            raise Unreachable(problem) from error

    async def prompt(self, text: str, handle: MessageHandler) -> Json:
        params = {"sessionId": self._session_id, "prompt": [{"type": "text", "text": text}]}
        return await self._call("session/prompt", params, handle)

    def close(self) -> None:
        self.reading.cancel()
        if self._session_id:
            self._send(method="session/cancel", params={"sessionId": self._session_id})

    async def _call(self, method: str, params: Json, handle: MessageHandler | None = None) -> Json:
        self._requests += 1
        self._send(id=self._requests, method=method, params=params)
        while (message := await self._next()).method or message.id != self._requests:
            reply = await handle(message.method, message.params or {}) if handle and message.method else None
            if message.method and message.id is not None:
                body = {"error": _NO_SUCH_METHOD} if reply is None else {"result": reply}
                self._send(id=message.id, **body)
        if message.error is not None:
            advice = " Sign in with its own command." if message.error.get("code") == _NEEDS_LOGIN else ""
            raise Unreachable(f"gave an error: {clip(str(message.error.get('message')), 2000)}.{advice}")
        return message.result if isinstance(message.result, dict) else {}

    async def _next(self) -> Message:
        if self._inbox.empty():
            getter = asyncio.ensure_future(self._inbox.get())
            try:
                await asyncio.wait([getter, self.reading], return_when=asyncio.FIRST_COMPLETED)
                if getter.done():
                    return getter.result()
            finally:
                getter.cancel()
        if self._inbox.empty():
            raise self.reading.result()
        return self._inbox.get_nowait()

    async def _read(self) -> Exception:
        while True:
            try:
                line = await self._peer.read()
            except (EOFError, Unreachable) as error:
                return error
            try:
                message = msgspec.convert(parse_json(decode(line)), Message)
            except (msgspec.DecodeError, RecursionError):
                self._peer.log_output(line)
            else:
                await self._inbox.put(message)

    def _send(self, **message: Any) -> None:
        # If the agent has exited, `_read` reports it.
        with suppress(EOFError):
            self._peer.write(msgspec.json.encode({"jsonrpc": "2.0", **message}))
