"""Finds reasons why a check that passed may have run on other code, or in another environment."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec import Struct

from harness_protocol.values import Check
from harness_server.common.file_list import readable_list
from harness_server.state.session import SessionState
from harness_server.workspace.worktrees.read_watch import ReadWatch

MAX_VARIABLES_NAMED = 5


class CheckValidity(Struct, frozen=True):
    state: SessionState
    # Lists the environment variables that a daemon restart lost and that no client has supplied since.
    lost_variables: Callable[[], Sequence[str]]
    # Checks whether the session's environment referred to the original checkout and not to its worktree.
    leads_to_checkout: Callable[[], bool]

    @asynccontextmanager
    async def monitor(self, check: Check) -> AsyncIterator[list[str]]:
        """Watches a check run in the block. Yields reasons to doubt a pass, complete once it exits."""
        doubts, watch = [], None
        if lost := self.lost_variables():
            more = " and more" if len(lost) > MAX_VARIABLES_NAMED else ""
            names = ", ".join(lost[:MAX_VARIABLES_NAMED]) + more
            doubts.append(f"without {names}, which the daemon's restart lost. `harness attach` supplies them")
        if checkout := self.state.checkout:
            changed = [path for path, _, _ in self.state.file_changes.net(None)]
            origin, worktree = Path(checkout.origin), Path(checkout.path)
            try:
                watch = await asyncio.to_thread(ReadWatch, changed, origin, worktree)
            except OSError:
                if checkout.origin in check.command or self.leads_to_checkout():
                    doubts.append(f"it may have run the code in {checkout.origin}, and not the worktree's")
        try:
            yield doubts
        finally:
            if watch and (opened := await asyncio.to_thread(watch.finish)):
                doubts.append(
                    f"the checkout's {readable_list(list(map(str, opened)), None)} was read meanwhile, so "
                    "it may have tested that and not the worktree's. Unless another program read it, point "
                    "the check at the worktree, or accept the changes and check them there"
                )
