"""The interface through which the agent reads its session's state and appends to its log."""

from collections.abc import Callable, Sequence
from typing import Protocol

from harness_protocol.errors import HarnessError
from harness_protocol.events import Event
from harness_protocol.values import DeltaKind
from harness_server.state.session import SessionState
from harness_server.store.records import Record
from harness_server.tools.tool import LogReader

Decide = Callable[[SessionState], Sequence[Record]]


class Journal(LogReader, Protocol):
    @property
    def state(self) -> SessionState: ...

    async def write(self, what: Sequence[Record] | Decide) -> list[Event]:
        """Commits records, or raises `StorageError`."""

    async def record(self, what: Sequence[Record] | Decide, *, sync: bool = False) -> bool:
        """Commits records, retrying while the disk is full, and returns whether there were any.

        If `what` is a function, it builds the records from the state, with no other write in between.
        """

    async def until(self, holds: Callable[[SessionState], bool]) -> None:
        """Returns once the state meets a condition."""

    def delta(self, item_id: str, kind: DeltaKind, text: str) -> None: ...


async def keep_if_cancelled(journal: Journal, records: Sequence[Record]) -> bool:
    """Commits an unfinished reply if a user has cancelled the turn, but not if the daemon is stopping."""
    try:
        return bool(await journal.write(lambda state: records if state.turn and state.turn.cancel else []))
    except HarnessError:
        # A cancel must not wait for room on the disk.
        return False
