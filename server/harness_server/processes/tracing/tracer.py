"""The loop of one session's tracer, which serves the daemon's messages and its commands' system calls."""

import fcntl
import os
import select
import socket
import time
from contextlib import suppress

from harness_server.processes.tracing import messages, segments
from harness_server.processes.tracing.listener import Listener
from harness_server.processes.tracing.recorder import Recorder
from harness_server.processes.tracing.segments import SegmentWriter
from harness_server.processes.tracing.writes import WriteHandler


class Tracer:
    def __init__(self, channel: socket.socket) -> None:
        start = messages.DECODER.decode(channel.recv(messages.MAX_BYTES))
        assert isinstance(start, messages.Start)
        self._channel, self._start = channel, start
        # The lock lasts until exit. A killed daemon's tracer may still be at work when the next one starts.
        fcntl.flock(os.open(start.folder, os.O_RDONLY), fcntl.LOCK_EX)
        last = max([start.logged_through, *segments.numbers(start.folder)])
        self._recorder = Recorder(self._segment(last + 1, max_bytes=0), start.own_git_folder)
        self._handler = WriteHandler(tuple(filter(None, (start.root, start.own_git_folder))), self._recorder)
        self._listeners: dict[int, Listener] = {}
        self._released = False
        self._poller = select.poll()
        self._poller.register(channel, select.POLLIN)
        self._answer()

    def run(self) -> None:
        """Serves until no command is left, and the daemon has released the tracer or died."""
        recorder, watched = self._recorder, None
        while self._listeners or not self._released:
            if watched is None and (watched := recorder.close_watch.descriptor) is not None:
                self._poller.register(watched, select.POLLIN)
            wait = recorder.next_check - time.monotonic()
            ready = self._poller.poll(max(wait, 0) * 1000 if wait < 60 else None)
            for descriptor, events in ready:
                if listener := self._listeners.get(descriptor):
                    self._serve(listener, events)
                elif descriptor == watched:
                    recorder.check_due()
                else:
                    self._obey()
            if time.monotonic() >= recorder.next_check:
                recorder.check_due()
        recorder.live.clear()
        recorder.check_all()

    def _serve(self, listener: Listener, events: int) -> None:
        if events & select.POLLIN:
            if call := listener.receive():
                listener.answer(call, self._handler.handle(listener, call))
        elif events & select.POLLHUP:
            self._poller.unregister(listener.descriptor)
            os.close(self._listeners.pop(listener.descriptor).descriptor)
            # A command that was started early and given up shares its name with the real one.
            self._recorder.live &= {each.command for each in self._listeners.values()}
            self._recorder.check_all()

    def _obey(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._channel, messages.MAX_BYTES, 1)
        except OSError:
            data = b""
        if not data:
            self._poller.unregister(self._channel)
            self._released = True
            return
        recorder = self._recorder
        match messages.DECODER.decode(data):
            case messages.Attach(command, max_bytes):
                recorder.segment.max_bytes = max_bytes
                self._listeners[descriptors[0]] = Listener(descriptors[0], command)
                self._poller.register(descriptors[0], select.POLLIN)
                recorder.live.add(command)
                self._released = False
            case messages.Rotate(live, whole):
                recorder.live &= live
                recorder.check_all()
                if (segment := recorder.segment).is_used:
                    recorder.switch_to(self._segment(segment.number + 1, segment.max_bytes), whole)
            case messages.Release():
                self._released = True
        self._answer()

    def _answer(self) -> None:
        with suppress(OSError):
            self._channel.send(str(self._recorder.segment.number).encode())

    def _segment(self, number: int, max_bytes: int) -> SegmentWriter:
        return SegmentWriter(self._start.folder, number, self._start.objects, max_bytes)
