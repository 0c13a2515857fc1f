"""A JSON-RPC connection to the daemon over one WebSocket, used by one task at a time."""

import itertools
from collections import deque
from typing import Any

import msgspec
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from harness_protocol import methods
from harness_protocol.errors import HarnessError, InvalidParams, MethodNotFound, error_from_wire
from harness_protocol.events import EVENT_TYPES, Event
from harness_protocol.limits import MAX_FRAME_IN, MIB
from harness_protocol.methods import Method, P, R
from harness_protocol.params import ReadBlob


class Disconnected(HarnessError):
    """The daemon cannot be reached. Its sessions are not affected."""

    kind = "disconnected"


class Connection:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._ids = itertools.count(1)
        # Notifications that arrived during a call. None on a connection that ignores them.
        self._notifications: deque[dict[str, Any]] | None = None
        # Set if the daemon is older than this client: the error for a method or param that it lacks.
        self.too_old = ""

    async def call(self, method: Method[P, R], params: P) -> R:
        try:
            return msgspec.convert(await self.call_untyped(method.name, params), method.result)
        except msgspec.ValidationError as error:
            raise HarnessError(
                f"The daemon's answer to {method.name} is not one that this client knows ({error}). "
                "Bring both to the same version.",
                kind="version_mismatch",
            ) from error

    async def call_untyped(self, method: str, params: object) -> Any:
        request_id = next(self._ids)
        request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        try:
            frame = msgspec.json.encode(request)
        except UnicodeEncodeError as error:
            raise InvalidParams("Some of the text or a path is not valid UTF-8. Convert it first.") from error
        if len(frame) > MAX_FRAME_IN:
            raise InvalidParams(
                f"The request is over the limit of {MAX_FRAME_IN // MIB} MiB. Put the content in a file, and "
                "name the file.",
                kind="too_large",
            )
        try:
            await self._socket.send(frame, text=True)
        except ConnectionClosed as error:
            raise _disconnected(error) from error
        while True:
            message = await self._receive()
            if "method" in message:
                if self._notifications is not None:
                    self._notifications.append(message)
            # A response with any other id belongs to a call that was cancelled.
            elif message["id"] in (request_id, None):
                if "error" in message:
                    raise self._error(method, message["error"])
                return message["result"]

    def keep_notifications(self) -> None:
        self._notifications = deque()

    async def notification(self) -> tuple[str, dict[str, Any]]:
        message = self._notifications.popleft() if self._notifications else await self._receive()
        return message["method"], message["params"]

    async def blob(self, session_id: str, blob_id: str) -> bytes:
        data = bytearray()
        while True:
            part = await self.call(methods.BLOB_READ, ReadBlob(session_id, blob_id, len(data)))
            data += part.data
            if len(data) >= part.size:
                return bytes(data)

    async def event(self, fields: dict[str, Any]) -> Event | None:
        """Decodes an event, fetching it in full if it was truncated. Returns None for an unknown type."""
        if fields["type"] not in EVENT_TYPES:
            return None
        if blob_id := fields.get("whole_blob_id"):
            fields = msgspec.json.decode(await self.blob(fields["session_id"], blob_id))
        return msgspec.convert(fields, EVENT_TYPES[fields["type"]])

    async def close(self) -> None:
        await self._socket.close()

    def _error(self, method: str, fields: dict[str, Any]) -> HarnessError:
        error = error_from_wire(fields)
        unknown_param = isinstance(error, InvalidParams) and "is not a param" in error.message
        if (
            self.too_old
            and method in methods.METHODS
            and (unknown_param or isinstance(error, MethodNotFound))
        ):
            return type(error)(self.too_old)
        return error

    async def _receive(self) -> dict[str, Any]:
        try:
            message: dict[str, Any] = msgspec.json.decode(await self._socket.recv(decode=False))
        except ConnectionClosed as error:
            raise _disconnected(error) from error
        return message


def _disconnected(error: ConnectionClosed) -> Disconnected:
    reason = f" ({error.rcvd.reason})" if error.rcvd and error.rcvd.reason else ""
    return Disconnected(f"The connection to the daemon closed{reason}. Try again.")
