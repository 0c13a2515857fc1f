"""WebSocket controls that ASGI lacks: raising the frame limit, and closing without waiting."""

import asyncio
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request

from harness_protocol.limits import MAX_FRAME_IN

EXTENSION = "harness.transport"
# How long a peer has to read the reason for a hang-up.
LINGER_SECONDS = 30
QUIET_SECONDS = 0.25


class Transport(WebSocketsSansIOProtocol):
    _quiet: asyncio.TimerHandle | None = None

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            extensions: Any = self.scope["extensions"]
            extensions[EXTENSION] = self

    def accept_large_frames(self) -> None:
        self.conn.max_message_size = MAX_FRAME_IN

    def hang_up(self, code: int, reason: str) -> None:
        """Closes the connection without waiting, even if the peer has stopped reading."""
        if not self.close_sent and not self.transport.is_closing():
            self.conn.fail(code, reason)
            self.handle_parser_exception()

    def data_received(self, data: bytes) -> None:
        if self._quiet:
            self._end_when_quiet()
        else:
            super().data_received(data)

    def handle_parser_exception(self) -> None:
        if self.close_sent or not self.handshake_complete:
            self.transport.abort()
            return
        self.stop_keepalive()
        self.close_sent = True
        self.queue.put_nowait({"type": "websocket.disconnect", "code": 1006})
        self.transport.write(b"".join(self.conn.data_to_send()))
        self._end_when_quiet()
        self.read_paused = False
        self.transport.resume_reading()
        self.close_timer = self.loop.call_later(LINGER_SECONDS, self.transport.abort)

    def _end_when_quiet(self) -> None:
        # Closing while the peer still sends would reset the connection, and it would never see the reason.
        if self._quiet:
            self._quiet.cancel()
        self._quiet = self.loop.call_later(QUIET_SECONDS, self.transport.close)

    def shutdown(self) -> None:
        super().shutdown()
        # A peer that is not reading would keep a plain close waiting.
        self.loop.call_later(0.05, self.transport.abort)
