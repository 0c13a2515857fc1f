"""Which services have been told of which approvals, kept so that a restart tells nobody twice."""

import asyncio
import hashlib
from collections.abc import Collection
from pathlib import Path

import msgspec
import structlog

from harness_server.common.safe_files import write_private

log = structlog.get_logger()


class SentLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = asyncio.Lock()
        try:
            self._told = msgspec.json.decode(path.read_bytes(), type=dict[str, set[str]])
        except (OSError, ValueError):
            self._told = {}

    def has(self, approval_id: str, url: str) -> bool:
        return _digest(url) in self._told.get(approval_id, ())

    async def add(self, approval_id: str, url: str) -> None:
        self._told.setdefault(approval_id, set()).add(_digest(url))
        async with self._writing:
            try:
                await asyncio.to_thread(write_private, self._path, msgspec.json.encode(self._told))
            except OSError as error:
                # Better told twice than not at all.
                log.warning("cannot record a notification", problem=error.strerror)

    def collect_garbage(self, approval_ids: Collection[str]) -> None:
        """The file follows at the next `add`."""
        self._told = {key: urls for key, urls in self._told.items() if key in approval_ids}


def _digest(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]
