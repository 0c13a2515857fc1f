"""Writes files and commits the event that reports it, so that both happen or neither does."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.common.file_list import readable_list
from harness_server.common.text import clean
from harness_server.sessions.changes import outcomes
from harness_server.sessions.log import SessionLog
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.store import Store
from harness_server.workspace.checkpoints.restoring import Write
from harness_server.workspace.checkpoints.transaction import Transaction
from harness_server.workspace.checkpoints.values import Open, is_folder


class _Note(Struct):
    """The record that the next daemon commits if it finishes the transaction."""

    event: ev.Event
    meta: msgspec.Raw
    top: str
    # How many turns the session had begun.
    turns: int


class Transactions(Struct, frozen=True):
    """Runs one session's transactions. Their intents are files in `folder`."""

    log: SessionLog
    store: Store
    folder: Path

    async def run(
        self,
        record: Record,
        writes: Sequence[Write],
        open_version: Open,
        groups: Sequence[str],
        top: Path,
        after_restart: Record | None = None,
    ) -> tuple[ev.Event, dict[str, str]]:
        """Makes the writes in the project at `top`, and commits `record`. On error nothing is changed.

        Returns the event, and the reason for each write that failed, which the event reports too.
        """
        if not writes:
            return (await self.log.write([outcomes.settle(record, {}, (), groups, str(top))]))[0], {}

        def plan() -> Transaction:
            kept = after_restart or record
            note = _Note(kept.event, msgspec.Raw(msgspec.json.encode(kept.meta)), str(top), self._turns)
            return Transaction.new(self.folder, writes, groups, msgspec.json.encode(note).decode())

        transaction = await asyncio.to_thread(plan)
        try:
            await asyncio.to_thread(transaction.stage, open_version)
        except OSError as error:
            raise await self._abort(transaction, error) from error
        return await self._finish(transaction, record)

    async def recover(self) -> None:
        """Finishes what a killed daemon began, or rolls it back."""
        for transaction in await asyncio.to_thread(Transaction.unfinished, self.folder):
            if not await self.store.event_with_key(self.log.info.session_id, _key(transaction)):
                if transaction.is_writing and self._is_current(transaction):
                    with suppress(HarnessError):
                        await self._finish(transaction)
                    continue
                await asyncio.to_thread(transaction.roll_back)
            await asyncio.to_thread(transaction.close)

    @property
    def _turns(self) -> int:
        turns = self.log.state.file_changes.turns
        return turns[-1].number if turns else 0

    def _is_current(self, transaction: Transaction) -> bool:
        """Whether a transaction's record still fits the log. It may not, if rolling it back once failed."""
        note, turn = msgspec.json.decode(transaction.note, type=_Note), self.log.state.turn
        if isinstance(note.event, ev.ToolResult):
            return bool(turn and note.event.call_id in turn.calls)
        return note.turns == self._turns

    async def _finish(
        self, transaction: Transaction, record: Record | None = None
    ) -> tuple[ev.Event, dict[str, str]]:
        def apply() -> tuple[Record, dict[str, str]]:
            note = msgspec.json.decode(transaction.note, type=_Note)
            meta = msgspec.json.decode(note.meta, type=md.TYPE_FOR[type(note.event)])
            planned, failed = record or Record(note.event, meta), transaction.apply()
            files = (write for write in transaction.writes if not is_folder(write.old or write.new))
            written = [write.path for write in files if write.path not in failed]
            return outcomes.settle(planned, failed, written, transaction.groups, note.top), failed

        try:
            settled, failed = await asyncio.to_thread(apply)
            (event,) = await self.log.write([replace(settled, key=_key(transaction))])
        except (OSError, HarnessError) as error:
            raise await self._abort(transaction, error) from error
        await asyncio.to_thread(transaction.close)
        return event, failed

    async def _abort(self, transaction: Transaction, error: OSError | HarnessError) -> HarnessError:
        reason = (
            f"The files cannot be written: {error.strerror}." if isinstance(error, OSError) else error.message
        )
        try:
            stuck = await asyncio.to_thread(transaction.roll_back)
        except OSError:
            message = f"{reason} Some files could not be put back yet. Fix that and try again."
            return HarnessError(message, kind="storage")
        await asyncio.to_thread(transaction.close)
        but = f", apart from {readable_list([clean(path) for path in stuck], None)}" if stuck else ""
        return HarnessError(
            f"{reason} Nothing was changed{but}. Try again when that is fixed.", kind="storage"
        )


def _key(transaction: Transaction) -> str:
    return f"transaction {transaction.id}"
