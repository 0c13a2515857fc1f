"""The interface through which the agent reads its session's state and appends to its log."""

from collections.abc import Callable, Sequence
from typing import Protocol

from harness_protocol.values import DeltaKind
from harness_server.state.session import SessionState
from harness_server.store.records import Record
from harness_server.tools.tool import LogReader

Decide = Callable[[SessionState], Sequence[Record]]


class Journal(LogReader, Protocol):
    @property
    def state(self) -> SessionState: ...

    async def record(self, what: Sequence[Record] | Decide, *, sync: bool = False) -> bool:
        """Commits records, retrying while the disk is full, and returns whether there were any.

        If `what` is a function, it builds the records from the state, with no other write in between.
        """

    async def until(self, holds: Callable[[SessionState], bool]) -> None:
        """Returns once the state meets a condition."""

    def delta(self, item_id: str, kind: DeltaKind, text: str) -> None: ...
