"""Sends requests for a preview's host to the preview, so that they never reach the daemon's own routes."""

import asyncio
from importlib import import_module
from types import ModuleType

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from harness_server.api.caller import Daemon
from harness_server.api.previews import origins


class PreviewRouter:
    def __init__(self, app: ASGIApp, daemon: Daemon) -> None:
        self._app, self._daemon = app, daemon
        self._guard: ModuleType | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = origins.authority(Headers(scope=scope).get("host", ""))
        if not self._is_for_previews(host):
            await self._app(scope, receive, send)
            return
        # Imported on first use, to keep it off the daemon's start.
        self._guard = self._guard or await asyncio.to_thread(
            import_module, "harness_server.api.previews.guard"
        )
        await self._guard.serve(self._daemon.previews.at(host), scope, receive, send)

    def _is_for_previews(self, host: str) -> bool:
        """Closed previews count too, since their pages may still be open."""
        daemon = self._daemon
        if origins.is_generated(host) or daemon.previews.at(host):
            return True
        settings = daemon.services.settings.last_good().server
        return host in map(origins.authority, settings.preview_urls) and host not in daemon.own_authorities()
