"""Answers the daemon's `editor/request`s, across lost connections."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import msgspec

from harness.connection import Connection, Disconnected
from harness.rpc import RpcClient
from harness_protocol import methods as m
from harness_protocol.editors import (
    MAX_DIAGNOSTICS,
    MAX_PATHS,
    AttachEditor,
    Diagnostic,
    EditorAnswer,
    EditorRequest,
)
from harness_protocol.errors import HarnessError, Overloaded

# Carries out a request, and returns the files that stay unsaved, or for `diagnose` the new errors.
Handler = Callable[[EditorRequest], Awaitable[Sequence[str | Diagnostic] | None]]


async def attach_editor(rpc: RpcClient, attachment: AttachEditor, handle: Handler) -> asyncio.Task[None]:
    """Attaches, and returns the task that answers. It ends with the client, or when the daemon stays away."""

    async def attach(connection: Connection) -> Connection:
        connection.keep_notifications()
        try:
            await connection.call(m.EDITOR_ATTACH, attachment)
        except BaseException:
            await connection.close()
            raise
        rpc.streams.add(connection)
        return connection

    async def reconnect() -> Connection:
        while True:
            connection = await rpc.dialer.redial()
            with suppress(Disconnected, Overloaded):
                return await attach(connection)
            await asyncio.sleep(0.1)

    async def listen(connection: Connection) -> None:
        while True:
            try:
                with suppress(Disconnected):
                    await _answer_requests(connection, handle)
            finally:
                rpc.streams.discard(connection)
                await connection.close()
            try:
                connection = await reconnect()
            except HarnessError:
                return

    return rpc.spawn(listen(await attach(await rpc.dialer.dial())))


async def _answer_requests(connection: Connection, handle: Handler) -> None:
    while True:
        method, params = await connection.notification()
        if method == "editor/request":
            request = msgspec.convert(params, EditorRequest)
            found = await handle(request) or ()
            unsaved = tuple(str(each) for each in found if not isinstance(each, Diagnostic))[:MAX_PATHS]
            errors = tuple(each for each in found if isinstance(each, Diagnostic))[:MAX_DIAGNOSTICS]
            await connection.call(m.EDITOR_ANSWER, EditorAnswer(request.request_id, unsaved, errors))
