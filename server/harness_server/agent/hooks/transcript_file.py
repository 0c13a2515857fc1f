"""Keeps the file that a hook's `transcript_path` names. It is written only when a hook is about to run."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.rewinds import Rewinds
from harness_server.hooks.transcript import TranscriptLines
from harness_server.redaction import Redactor

# Returns a session's events after a seq.
ReadEvents = Callable[[str, int], Awaitable[Sequence[ev.Event]]]


class TranscriptFile:
    """One session's transcript, in a folder that its sandbox can read and that is removed with a session."""

    def __init__(
        self, session_id: str, spill: Path, folder: Path, read: ReadEvents, is_sidechain: bool
    ) -> None:
        self.path = spill / f"transcript-{session_id}.jsonl"
        self._session_id, self._folder, self._read, self._is_sidechain = (
            session_id,
            folder,
            read,
            is_sidechain,
        )
        self._lines = TranscriptLines(folder, is_sidechain)
        # The last seq in the file, or 0 if the file must be written afresh.
        self._through = 0
        self._lock = asyncio.Lock()

    async def update(self, redactor: Redactor) -> Path:
        """Appends what is new, or starts again if something was taken back. Raises `OSError`."""
        async with self._lock:
            after, self._through = self._through, 0
            events = await self._read(self._session_id, after)
            taken_back = any(
                isinstance(each, ev.MessageWithdrawn | ev.Rewound | ev.Redone) for each in events
            )
            if after and (taken_back or not self.path.exists()):
                after, events = 0, await self._read(self._session_id, 0)
            if not after:
                self._lines = TranscriptLines(self._folder, self._is_sidechain)
            await asyncio.to_thread(self._write, self._lines, events, redactor, afresh=not after)
            self._through = events[-1].seq if events else after
        return self.path

    def _write(
        self, lines: TranscriptLines, events: Sequence[ev.Event], redactor: Redactor, afresh: bool
    ) -> None:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # A background hook may be reading the old file.
        target = self.path.with_suffix(".new") if afresh else self.path
        with open(
            target, "wb" if afresh else "ab", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            file.writelines(lines.encode(_standing(events), redactor.redact))
        target.replace(self.path)


def _standing(events: Sequence[ev.Event]) -> list[ev.Event]:
    rewinds = Rewinds()
    for event in events:
        rewinds.apply(event)
    withdrawn = {each.message_id for each in events if isinstance(each, ev.MessageWithdrawn)}
    kept = (each for each in events if isinstance(each, ev.UserMessage) or not rewinds.dropped(each.seq))
    return [each for each in kept if getattr(each, "message_id", None) not in withdrawn]
