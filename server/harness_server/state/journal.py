"""What the agent needs from the session that it works for."""

from collections.abc import Callable, Sequence
from typing import Protocol

from harness_protocol.values import DeltaKind
from harness_server.state.session import State
from harness_server.store.records import Record
from harness_server.tools.tool import Past

Decide = Callable[[State], Sequence[Record]]


class Journal(Past, Protocol):
    @property
    def state(self) -> State: ...

    async def record(self, what: Sequence[Record] | Decide, *, sync: bool = False) -> bool:
        """Commits records, waiting out a full disk, and says whether there were any.

        A function is given the state with no other write in between.
        """

    def delta(self, item_id: str, kind: DeltaKind, text: str) -> None: ...
