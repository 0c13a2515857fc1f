"""Records each path's version just before a traced command changes it, and again as soon as it has.

The second is taken at once, and not when the command ends, so that what the user saves a moment later is
not taken for the command's.
"""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache

from msgspec import Struct, field

from harness_server.processes.tracing import versions
from harness_server.processes.tracing.listener import Call
from harness_server.processes.tracing.open_files import CloseWatch, has_writer, is_same_file, written_outside
from harness_server.processes.tracing.ref_moves import RefMoves
from harness_server.processes.tracing.segments import Began, Ended, NotSaved, SegmentWriter
from harness_server.processes.tracing.syscalls import Effect
from harness_server.processes.tracing.versions import LARGE_BYTES, Stamp, stamp_of, status_of
from harness_server.workspace.checkpoints.values import is_git_object

_FIRST_CHECK_SECONDS, _LAST_CHECK_SECONDS = 0.002, 0.25
# A file that is rewritten again and again is copied for at most this share of the time.
_COPY_SHARE = 0.05
# Where open files cannot be seen, a write this long after the command's last call may be anyone's.
_LATE_SECONDS = 1.0


class _Change(Struct):
    """A path's change that has begun and is not yet over."""

    before: str | None
    # Whether undo has the content that it needs. A `chmod` needs none.
    kept: bool
    # The inode that `before` is a hard link to, in the belief that the file is about to be removed.
    linked: int | None = None
    uncertain: bool = False
    commands: set[str] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    last_call: float = 0
    # How often the commands opened the file for writing, and how often anyone was seen to close it.
    opens: int = 0
    closes: int = 0
    # While it is open: our own descriptor, which stays with the file if an editor replaces it, and its watch.
    held: int | None = None
    watch: int | None = None
    # The file as the commands left it, if its copy has been put off.
    left_as: Stamp | None = None
    check_at: float = 0
    interval: float = _FIRST_CHECK_SECONDS


class _Finished(Struct, frozen=True):
    """A path's last change in this segment."""

    after: str | None
    stamp: Stamp
    kept: bool
    next_copy: float


class Recorder:
    def __init__(self, segment: SegmentWriter, own_git_folder: str | None) -> None:
        self.segment = segment
        self._refs = RefMoves(own_git_folder)
        self._last_ref_call: Call | None = None
        self.close_watch = CloseWatch()
        # The commands that still have a process.
        self.live: set[str] = set()
        self.next_check = float("inf")
        self._changes: dict[str, _Change] = {}
        self._finished: dict[str, _Finished] = {}

    def begin(self, path: str, effect: Effect, call: Call, command: str, source: str | None = None) -> None:
        """Saves a path that a call is about to change, by a move from `source` if given. Raises `OSError`."""
        if call is not self._last_ref_call and self._refs.covers(path):
            # One ref file's change is read in the light of the others, so the earlier ones end first.
            self._last_ref_call = call
            for other in list(self._refs.unfinished):
                self._check(other, self._changes[other], hurry=True)
        if change := self._changes.get(path):
            must_end = change.linked is not None or (not change.kept and effect is not Effect.CHMOD)
            self._check(path, change, hurry=must_end, force=must_end)
        if not (change := self._changes.get(path)):
            change = self._changes[path] = self._start(path, effect)
            self._refs.begin(path)
        if effect in (Effect.REMOVE, Effect.RENAME):
            self._let_go(path, change)
        if moved := self._changes.get(source or ""):
            change.opens += moved.opens
        change.opens += effect is Effect.WRITE
        change.commands.add(command)
        change.calls = [*(each for each in change.calls if not each.returned), call]
        change.left_as, change.last_call = None, time.time()
        self._check_in(change, _FIRST_CHECK_SECONDS)

    def check_due(self) -> None:
        """Ends the changes that are over. Call it at `next_check`, and when `close_watch` is readable."""
        self._count_closes()
        now = time.monotonic()
        for path, change in [each for each in self._changes.items() if each[1].check_at <= now]:
            # The watch reports when an open file is closed, so looking at that can wait.
            longest = _LAST_CHECK_SECONDS if change.watch is not None else 2 * _FIRST_CHECK_SECONDS
            self._check_in(change, min(change.interval * 2, longest))
            self._check(path, change)
        self.next_check = min((each.check_at for each in self._changes.values()), default=float("inf"))

    def check_all(self) -> None:
        """Ends the changes that are over now, putting off no copy."""
        self._count_closes()
        for path, change in list(self._changes.items()):
            self._check(path, change, hurry=True)

    def switch_to(self, segment: SegmentWriter, whole: bool) -> None:
        """Goes on in a new segment. With `whole`, the old one also gets the files still open, as they are."""
        earlier, outside = self.segment, cache(written_outside)
        for path, change in self._changes.items():
            if whole or path in self._finished:
                with suppress(OSError):
                    self._record_so_far(path, change, outside)
            # Without room to go on, the daemon finds a change that never ended, and takes it as uncertain.
            with suppress(OSError):
                segment.carry_over(earlier, path, change.before)
        earlier.close()
        self.segment, self._finished = segment, {}

    def _start(self, path: str, effect: Effect) -> _Change:
        info, last = status_of(path), self._finished.get(path)
        with ExitStack() as stack:
            descriptor = versions.open_if_regular(path, info, stack)
            open_elsewhere = descriptor is not None and has_writer(descriptor)
            if last and last.kept and info and info.st_size > LARGE_BYTES and last.stamp == stamp_of(info):
                # The commands' own last version, which undo will go back past.
                change = _Change(last.after, kept=True)
            else:
                link = effect is Effect.REMOVE and open_elsewhere is False
                keep = None if effect is Effect.CHMOD else self.segment
                before, linked = versions.read(path, info, descriptor, keep, link)
                change = _Change(before, bool(keep), info.st_ino if info and linked else None)
        change.uncertain = effect is Effect.WRITE and bool(open_elsewhere)
        self.segment.append(Began(path, change.before))
        return change

    def _check(self, path: str, change: _Change, hurry: bool = False, force: bool = False) -> None:
        """Ends a change if it is over. With `hurry` no copy is put off, and with `force` it ends anyway."""
        running = not self.live.isdisjoint(change.commands)
        if running and not force and not all(call.has_returned() for call in change.calls):
            return
        try:
            with ExitStack() as stack:
                info = status_of(path)
                if change.held is not None and not is_same_file(change.held, info):
                    # Someone else has replaced or removed it. The commands' version is the one that we hold.
                    self._end(path, change, os.fstat(change.held), change.held)
                    return
                change.uncertain |= change.left_as not in (None, stamp_of(info))
                descriptor = versions.open_if_regular(path, info, stack)
                is_open = descriptor is not None and change.opens > 0 and has_writer(descriptor)
                last = self._finished.get(path)
                if descriptor is not None and is_open is not False and running and not force:
                    self._hold(path, change, descriptor)
                elif (
                    last
                    and not hurry
                    and time.monotonic() < last.next_copy
                    and path not in self._refs.unfinished
                ):
                    change.left_as = stamp_of(info)
                else:
                    late = is_open is None and info and info.st_mtime > change.last_call + _LATE_SECONDS
                    self._count_closes()
                    change.uncertain |= (
                        bool(late or (is_open and not running)) or change.closes > change.opens
                    )
                    self._end(path, change, info, descriptor)
        except OSError as error:
            with suppress(OSError):
                self._forget(path, change)
            with suppress(OSError):
                self.segment.append(NotSaved(path, f"its change could not be recorded: {error.strerror}"))

    def _end(self, path: str, change: _Change, info: os.stat_result | None, descriptor: int | None) -> None:
        began = time.process_time()
        if info and change.before and change.linked == info.st_ino:
            self.segment.unlink_from_project(change.before)
        after = versions.read_result(path, info, descriptor, self.segment if change.kept else None)
        self.segment.append(Ended(path, after, change.uncertain, tuple(change.commands)))
        self._forget(path, change)
        last, kept = self._finished.get(path), change.kept
        if last and last.after == change.before and (after or not is_git_object(path)):
            self.segment.release(last.after)
            self.segment.release(change.before)
            kept |= last.kept
        elif after == change.before:
            # A database is opened for writing even to be read.
            if after and info and info.st_size > LARGE_BYTES:
                self.segment.publish(after)
            self.segment.release(after)
            self.segment.release(after)
            return
        next_copy = time.monotonic() + (time.process_time() - began) / _COPY_SHARE
        self._finished[path] = _Finished(after, stamp_of(info), kept, next_copy)

    def _record_so_far(self, path: str, change: _Change, outside: Callable[[], set[str]]) -> None:
        """Records a file that is still being written, and goes on from the version that it has now."""
        if change.linked is not None:
            return
        with ExitStack() as stack:
            descriptor = versions.open_if_regular(path, info := status_of(path), stack)
            try:
                now = versions.read(path, info, descriptor, self.segment, link=False)[0]
            except OSError:
                now = versions.read_result(path, info, descriptor, None)
        # Someone else who has opened the file meanwhile is not counted until they close it.
        change.uncertain |= now != change.before and path in outside()
        self._count_closes()
        uncertain = change.uncertain or change.closes >= change.opens > 0
        self.segment.append(Ended(path, now, uncertain, tuple(change.commands)))
        change.before, change.kept = now, True

    def _hold(self, path: str, change: _Change, descriptor: int) -> None:
        if change.held is None:
            try:
                change.held = os.dup(descriptor)
                change.watch = self.close_watch.add(descriptor, path)
            except OSError:
                change.uncertain = True

    def _let_go(self, path: str, change: _Change) -> None:
        if change.watch is not None:
            self.close_watch.remove(change.watch, path)
        if change.held is not None:
            os.close(change.held)
        change.held = change.watch = None

    def _forget(self, path: str, change: _Change) -> None:
        self._let_go(path, change)
        self._changes.pop(path, None)
        for move in self._refs.end(path):
            self.segment.append(Began(move.path, move.before))
            self.segment.append(Ended(move.path, move.after, change.uncertain, ()))

    def _count_closes(self) -> None:
        for path in self.close_watch.closed():
            self._changes[path].closes += 1
            self._check_in(self._changes[path], _FIRST_CHECK_SECONDS / 4)

    def _check_in(self, change: _Change, seconds: float) -> None:
        change.interval, change.check_at = seconds, time.monotonic() + seconds
        self.next_check = min(self.next_check, change.check_at)
