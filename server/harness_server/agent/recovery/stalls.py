"""Decides when a small model has stopped short, and sends it back with a nudge or a rewrite."""

import asyncio
import os

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.values import Attachment
from harness_server.agent.context.named_files import NamedFiles
from harness_server.agent.recovery import rewrite, wording
from harness_server.common.file_list import readable_list
from harness_server.common.named_paths import named_paths
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip, escape_tags
from harness_server.settings.tool_names import PATCH, TEXT_EDITORS
from harness_server.state.journal import Journal
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.tools.files import content

_MAX_RESTATED = 1000
_TEST_FILE = lazy_regex(r"(^|/)(tests?/|test_)|[._](test|spec)\.\w+$")


class StallRecovery(Struct, frozen=True):
    """Each method commits a nudge if one is due, and returns whether it did."""

    journal: Journal
    files: NamedFiles

    async def after_call(self, turn: Turn) -> bool:
        """Follows a tiny model's refused write with a rewrite, since left alone it repeats the call."""
        failed = turn.stalls.failed
        if not (failed and failed[0] == "write_file" and self._applies(turn)):
            return False
        return await self._rewrite(turn, failed[1])

    async def after_answer(self, turn: Turn) -> bool:
        """Sends the model back, once for each cause, if its answer cannot be the end of the task."""
        if not self._applies(turn):
            return False
        reply, failed = turn.last_reply, turn.stalls.failed
        task = f" The task: {escape_tags(turn.task)}" if len(turn.task) <= _MAX_RESTATED else ""
        if self._editors and (missing := await asyncio.to_thread(self._missing_file, turn)):
            creator = "write_file" if "write_file" in self._editors else self._editors[0]
            order = f"{missing} does not exist yet. Call {creator} with the path {missing}.{task}"
            if await self._nudge(turn, "missing", f"The model stopped without writing {missing}.", order):
                return True
        unchanged = bool(self._editors) and not (turn.check_state.wrote or turn.edited_ignored)
        claims = wording.claims_change(reply)
        if unchanged and (claims or failed or "```" in reply) and await self._rewrite(turn, None):
            return True
        order = f"Your last call failed. If the task is not done, make a different call now.{task}"
        if failed and await self._nudge(turn, "failed", "The model stopped after a failed call.", order):
            return True
        # Of an earlier turn's changes, the claim may be true.
        may_be_true = self.journal.state.last_edit and not wording.asks_for_edit(turn.task)
        is_false = unchanged and claims and not (may_be_true or wording.wants_no_change(turn.task))
        order = f"No file has changed yet. Call {' or '.join(self._editors)} now.{task}"
        return is_false and await self._nudge(
            turn, "claim", "The model claimed a change, but made none.", order
        )

    def _applies(self, turn: Turn) -> bool:
        return (
            self.journal.state.profile != "capable"
            and not turn.stalls.denied
            and not self.journal.state.planning
        )

    @property
    def _editors(self) -> list[str]:
        """The tools with which the model may change a file now."""
        offered = () if self.journal.state.mode == "read-only" else self.files.runner.tools.offered
        return [name for name in (*TEXT_EDITORS, PATCH) if name in offered]

    async def _nudge(self, turn: Turn, kind: str, cause: str, order: str) -> bool:
        if kind in turn.stalls.nudges:
            return False
        nudge = ev.Nudge("stalled", f"{cause} It was asked to go on.")
        return await self.journal.record([Record(nudge, md.Nudge(notice=order, stall=kind))])

    async def _rewrite(self, turn: Turn, tried: str | None) -> bool:
        attempt = turn.stalls.nudges.count("rewrite")
        may_write = self.journal.state.profile == "tiny" and "write_file" in self._editors
        if not (may_write and attempt < len(rewrite.REQUESTS) and wording.asks_for_edit(turn.task)):
            return False
        name = await asyncio.to_thread(self._file_to_change, turn, tried)
        found = await self.files.read(name, await self.files.runner.call_config()) if name else None
        if not found or not rewrite.fits(file := found[0], turn.task):
            return False
        if not await asyncio.to_thread(self._is_safe_to_rewrite, file, turn):
            return False
        request = rewrite.request(attempt, file, turn.task, turn.stalls.remark)
        shown = readable_list([clip(file.path, 200)], None)
        nudge = ev.Nudge("stalled", f"The model was asked for the whole of {shown}, as plain text.")
        meta = md.Nudge(
            notice=f"Write {shown}.", stall="rewrite", rewrite=(file.path, request), seen=found[1].seen
        )
        return await self.journal.record([Record(nudge, meta)])

    def _is_safe_to_rewrite(self, file: Attachment, turn: Turn) -> bool:
        """Whether a rewrite would spare what the user wants kept. Does blocking I/O."""
        state, path = self.journal.state, os.path.realpath(self.files.runner.folder / file.path)
        if os.path.basename(file.path) in map(os.path.basename, wording.files_to_spare(turn.task)):
            return False
        # A rewrite counts as a read, so it would let the model's own stale text replace the user's edit.
        is_stale = path in state.seen and content.differs(path, state.seen[path])
        if is_stale and not content.has_id(path, state.own_versions.get(path)):
            return False
        return rewrite.shows_exactly(file, path)

    def _missing_file(self, turn: Turn) -> str | None:
        """Returns a file that the task says to write, and that is not there. Does blocking I/O."""
        folder, written = self.files.runner.folder, set(map(os.path.basename, turn.check_state.changed))
        names = (name for name in wording.files_to_create(turn.task) if not name.startswith(("/", "~", "..")))
        return next((n for n in names if not os.path.lexists(folder / n) and n not in written), None)

    def _file_to_change(self, turn: Turn, tried: str | None) -> str | None:
        """Returns the file that the model tried to write, or else the only one that the task names."""
        folder = self.files.runner.folder
        named = [name for name in named_paths(turn.task) if os.path.isfile(folder / name)]
        if tried and "\0" not in tried and os.path.isfile(folder / tried) and (tried in named or not named):
            return tried
        # A task that names a test nearly always wants the code changed, so that the test passes.
        named = [name for name in named if not _TEST_FILE.search(name)]
        return named[0] if len(named) == 1 and not self._missing_file(turn) else None
