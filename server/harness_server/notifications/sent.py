"""Records which approvals were sent to which services, so that a restart sends none twice."""

import asyncio
from collections.abc import Collection
from pathlib import Path

import msgspec
import structlog

from harness_server.common.safe_files import write_private
from harness_server.store.records import digest

log = structlog.get_logger()


class SentLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = asyncio.Lock()
        try:
            self._sent = msgspec.json.decode(path.read_bytes(), type=dict[str, set[str]])
        except (OSError, ValueError):
            self._sent = {}

    def has(self, approval_id: str, url: str) -> bool:
        return _digest(url) in self._sent.get(approval_id, ())

    async def add(self, approval_id: str, url: str) -> None:
        self._sent.setdefault(approval_id, set()).add(_digest(url))
        async with self._writing:
            try:
                await asyncio.to_thread(write_private, self._path, msgspec.json.encode(self._sent))
            except OSError as error:
                # Sending twice is better than not sending.
                log.warning("cannot record a notification", problem=error.strerror)

    def collect_garbage(self, approval_ids: Collection[str]) -> None:
        """Forgets all approvals but these. The file is updated at the next `add`."""
        self._sent = {key: urls for key, urls in self._sent.items() if key in approval_ids}


def _digest(url: str) -> str:
    return digest(url.encode())[:16]
