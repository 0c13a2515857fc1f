"""Captures a command's output, using bounded memory and disk however much it prints."""

import codecs
import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import write_at
from harness_server.processes import noise
from harness_server.redaction import Redactor

RESULT_HEAD = 10_000
RESULT_TAIL = 18_000
SPILL_HEAD = 8_000_000
SPILL_TAIL = 256_000
RECENT_TAIL = 64_000
_LIVE_TAIL = 8_000
_SPILL_TAIL_SECONDS = 0.1
# Output is redacted in batches. The secret files are rescanned before each, as the command may change them.
_BATCH_SECONDS = 0.03
_BATCH_BYTES = 1 << 18
# A large tree that cannot be watched is slow to scan, so a flood's batches then hold more bytes. They never
# wait longer, which would let more short-lived secret files go unseen.
_SCAN_SHARE = 0.1
_MAX_BATCH_SCALE = 16

# In order: colours and cursor moves, titles and links, the short escapes, and other control characters.
_CONTROL = lazy_regex(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0e-\x1f\x7f-\x9f]"
)
_UNFINISHED_ESCAPE = lazy_regex(r"\x1b(?:\[[0-?]{0,64}|\][^\x07\x1b\n]{0,2000}\x1b?|[ -/])?\Z")
_PRINTABLE = bytes([*range(0x09, 0x0E), *range(0x20, 0x7F)])
# Matches the part of a line that a carriage return overwrites, as in a progress bar.
_OVERDRAWN = lazy_regex(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


def plain_text(text: str) -> str:
    """Returns a program's whole output as a terminal would leave it, without colours."""
    return _OVERDRAWN.sub("", _CONTROL.sub("", text)).replace("\r", "")


class Excerpt:
    """Keeps the first `head` and last `tail` bytes of a UTF-8 stream, and counts the bytes between."""

    def __init__(self, head: int, tail: int) -> None:
        self._head_limit, self._tail_limit = head, tail
        self._head, self._tail = bytearray(), bytearray()
        self.omitted = 0

    def add(self, data: bytes) -> None:
        room = self._head_limit - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(len(self._tail) - self._tail_limit, 0)
        del self._tail[:excess]
        self.omitted += excess

    def tail_after(self, offset: int) -> tuple[str, int, int]:
        """Returns the part of the tail that follows a byte offset, with the offsets of its start and end."""
        first = len(self._head) + self.omitted
        end = first + len(self._tail)
        start = min(max(offset, first), end)
        return self._tail[start - first :].decode(errors="ignore"), start, end

    def text(self) -> str:
        gap = f"\n[... {self.omitted:,} bytes left out ...]\n".encode() if self.omitted else b""
        # A character can be cut in two at either side of the gap.
        return (self._head + gap + self._tail).decode(errors="ignore")


class SpillFile:
    """Saves a running command's output to disk: the first `SPILL_HEAD` and last `SPILL_TAIL` bytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failure: str | None = None
        self._descriptor: int | None = None
        self._size = 0
        self._overflow = Excerpt(0, SPILL_TAIL)
        self._tail_is_stale = False
        self._tail_due = 0.0

    def add(self, data: bytes) -> None:
        room = SPILL_HEAD - self._size
        if head := data[:room]:
            self._write(head)
            self._size += len(head)
        if rest := data[room:]:
            self._overflow.add(rest)
            self._tail_is_stale = True
        if time.monotonic() >= self._tail_due:
            self._write_tail()

    def close(self) -> None:
        self._write_tail()
        if self._descriptor is not None:
            with suppress(OSError):
                os.close(self._descriptor)

    def _write_tail(self) -> None:
        if self._tail_is_stale:
            self._write(self._overflow.text().encode())
            self._tail_is_stale = False
            self._tail_due = time.monotonic() + _SPILL_TAIL_SECONDS

    def _write(self, data: bytes) -> None:
        if self.failure:
            return
        try:
            if self._descriptor is None:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            write_at(self._descriptor, data, self._size)
            if self._tail_is_stale:
                os.ftruncate(self._descriptor, self._size + len(data))
        except OSError as error:
            # A full disk loses the spill file, but must not fail the command.
            self.failure = error.strerror


class Capture:
    """Cleans, redacts and stores one command's output, for the model and for live display.

    One thread feeds it. Another calls the `take` methods, which never wait for the disk.
    """

    def __init__(
        self, spill: Path, redactor: Redactor, reads_history: bool = False, *, denoise: bool = False
    ) -> None:
        self._denoise = denoise
        self._redactor, self._reads_history = redactor, reads_history
        self._batch, self._batch_due = bytearray(), 0.0
        self._batch_scale = 1.0
        self._scanned = False
        self._flushed = False
        self._redaction = redactor.stream()
        self._spill = SpillFile(spill)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._partial_escape = ""
        self._lock = threading.Lock()
        self._unread = Excerpt(RESULT_HEAD, RESULT_TAIL)
        self._live = Excerpt(0, _LIVE_TAIL)
        self._recent = Excerpt(0, RECENT_TAIL)

    def feed(self, data: bytes) -> None:
        """Adds raw output. Call it periodically with no data too, so that buffered output is written."""
        self._batch += data
        if data and not self._batch_due:
            # A brief command then needs only the scan at its end.
            self._batch_due = time.monotonic() + _BATCH_SECONDS
        self._flushed &= not data
        if not self._batch:
            self._spill.add(b"")
        elif len(self._batch) >= _BATCH_BYTES * self._batch_scale or time.monotonic() >= self._batch_due:
            self._redactor.refresh(self._reads_history and not self._scanned)
            scale = self._redactor.scan_seconds / _SCAN_SHARE / _BATCH_SECONDS
            self._batch_scale = min(max(scale, 1), _MAX_BATCH_SCALE)
            self._process_batch()

    def flush(self) -> None:
        """Processes buffered output once the command has exited, after a last scan for secret files."""
        if not self._flushed:
            self._redactor.refresh(self._reads_history)
            self._process_batch()
            self._flushed = True

    def close(self) -> None:
        self.flush()
        self._process_batch(final=True)
        self._spill.close()

    def take(self) -> str:
        """Returns the output since the last call, shortened and formatted for the model."""
        with self._lock:
            unread, self._unread = self._unread, Excerpt(RESULT_HEAD, RESULT_TAIL)
        whole = unread.text()
        text = _OVERDRAWN.sub("", whole)
        if not unread.omitted:
            # A file whose lines end in CR looks like a progress bar, but has no percentages or no newline.
            overdrawn = text != whole and (whole.count("%") == text.count("%") or "\n" not in whole)
            note = f"[What carriage returns drew over is left out. It is in {self._spill.path}.]"
            return f"{text}\n{note}" if overdrawn and not self._spill.failure else text
        if self._spill.failure:
            return f"{text}\n[The rest could not be saved: {self._spill.failure}.]"
        return f"{text}\n{_spill_note(self._spill.path)}"

    def take_live(self) -> str:
        """Returns the tail of the output since the last call, for live display in clients."""
        with self._lock:
            live, self._live = self._live, Excerpt(0, _LIVE_TAIL)
        return live.text()

    def recent(self, after: int = 0) -> tuple[str, int, int]:
        """Returns the latest output past a byte offset, with its start and end. It stays unread."""
        with self._lock:
            return self._recent.tail_after(after)

    def last(self) -> str:
        """Returns the latest output for the model, redacted again with the secrets now known. Blocks."""
        self._redactor.refresh()
        return self._redactor.redact(_OVERDRAWN.sub("", self.recent()[0]))

    def _process_batch(self, final: bool = False) -> None:
        batch, self._batch = bytes(self._batch), bytearray()
        self._batch_due, self._scanned = time.monotonic() + _BATCH_SECONDS, True
        # Colour codes are stripped before redaction, since one can sit in the middle of a secret.
        text = self._strip_controls(batch, final)
        data = self._redaction.feed(noise.strip(text) if self._denoise else text, final).encode()
        self._spill.add(data)
        with self._lock:
            self._unread.add(data)
            self._live.add(data)
            self._recent.add(data)

    def _strip_controls(self, data: bytes, final: bool) -> str:
        mid_sequence = self._partial_escape or self._decoder.getstate()[0]
        # Most output is plain ASCII, and this test is many times faster than the patterns.
        if not mid_sequence and not data.translate(None, _PRINTABLE):
            return data.decode()
        text, self._partial_escape = self._partial_escape + self._decoder.decode(data, final), ""
        if not final and (unfinished := _UNFINISHED_ESCAPE.search(text)):
            text, self._partial_escape = text[: unfinished.start()], unfinished[0]
        return _CONTROL.sub("", text)


def read_spill(spill: Path) -> str:
    """Returns the start and end of a command's saved output, or "" if it printed nothing."""
    try:
        data = spill.read_bytes()
    except OSError:
        return ""
    if len(data) <= RESULT_HEAD + RESULT_TAIL:
        return data.decode(errors="ignore")
    head, tail = (part.decode(errors="ignore") for part in (data[:RESULT_HEAD], data[-RESULT_TAIL:]))
    return f"{head}\n[... left out ...]\n{tail}\n{_spill_note(spill)}"


def _spill_note(spill: Path) -> str:
    return f"[More of the output is in {spill}. Use read_file or search on it.]"
