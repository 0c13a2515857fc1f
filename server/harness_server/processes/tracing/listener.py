"""Receives and answers one command's seccomp notifications, and reads the memory of the thread that waits."""

import ctypes
import fcntl
import os
import struct
from contextlib import suppress

from msgspec import Struct

from harness_server.processes.tracing.syscalls import SYSCALLS, Syscall

# See seccomp_unotify(2).
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _SYNC_WAKE_UP = 1
_REQUEST, _RESPONSE = struct.Struct("QI4xiI8x6Q"), struct.Struct("QqiI")
_USUAL_PATH, _PATH_MAX = 256, 4096


class Call(Struct):
    """A system call that a thread is waiting to make."""

    id: int
    thread: int
    number: int
    syscall: Syscall
    arguments: tuple[int, ...]
    # Set once the call is known to have returned.
    returned: bool = False
    _user_ticks: int | None = None

    def has_returned(self) -> bool:
        """Whether a call that was let go on is over. The kernel does not say, so this looks at the thread."""
        if not self.returned:
            try:
                state = _read(f"/proc/{self.thread}/syscall").split()
                if state == [b"running"]:
                    self.returned = self._has_run_its_own_code()
                else:
                    waits_in = [int(field, 0) for field in state[:3]]
                    self.returned = waits_in != [self.number, *self.arguments[:2]]
            except (FileNotFoundError, ProcessLookupError):
                self.returned = True
            except PermissionError:
                # An undumpable process hides its system call.
                self.returned = self._has_run_its_own_code()
        return self.returned

    def _has_run_its_own_code(self) -> bool:
        try:
            fields = _read(f"/proc/{self.thread}/task/{self.thread}/stat").rpartition(b")")[2].split()
        except OSError:
            return True
        ticks = int(fields[11])
        if self._user_ticks is None:
            self._user_ticks = ticks
        # The count is an estimate, so one tick proves nothing.
        return ticks > self._user_ticks + 1 or fields[0] == b"Z"


class Listener:
    def __init__(self, descriptor: int, command: str) -> None:
        self.descriptor, self.command = descriptor, command
        # Whether the command has made mounts of its own, so that its paths may differ from ours.
        self.has_mounted = False
        # Since Linux 6.6 this hands the CPU straight over, which halves the cost of a call.
        with suppress(OSError):
            fcntl.ioctl(descriptor, _SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> Call | None:
        """Returns the next call, or None if its thread was interrupted. Blocks unless one is ready."""
        request = bytearray(_REQUEST.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, request)
        except FileNotFoundError:
            return None
        fields = _REQUEST.unpack(request)
        return Call(fields[0], fields[1], fields[2], SYSCALLS[fields[3], fields[2]], fields[4:])

    def answer(self, call: Call, errno: int = 0) -> None:
        """Lets a call go on, or fails it with `errno`."""
        try:
            fcntl.ioctl(self.descriptor, _SEND, _RESPONSE.pack(call.id, 0, -errno, 0 if errno else _CONTINUE))
        except FileNotFoundError:
            call.returned = True


class Memory:
    """Reads other processes' memory. Not thread-safe."""

    def __init__(self) -> None:
        self._read = ctypes.CDLL(None, use_errno=True).process_vm_readv
        self._read.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 5)
        self._buffer = ctypes.create_string_buffer(_PATH_MAX + 1)
        self._vectors = (ctypes.c_ulong * 4)(ctypes.addressof(self._buffer), _PATH_MAX)
        self._local = ctypes.addressof(self._vectors)
        self._remote = self._local + 2 * ctypes.sizeof(ctypes.c_ulong)

    def text(self, thread: int, address: int) -> str:
        size = self._fetch(thread, address, _USUAL_PATH)
        if len(text := self._buffer.value) >= size:
            self._fetch(thread, address, _PATH_MAX)
            text = self._buffer.value
        return os.fsdecode(text)

    def number(self, thread: int, address: int) -> int:
        self._fetch(thread, address, 8)
        return int.from_bytes(self._buffer.raw[:8], "little")

    def _fetch(self, thread: int, address: int, size: int) -> int:
        """Reads up to `size` bytes, or fewer if the next page is not mapped, and returns how many."""
        self._vectors[2], self._vectors[3] = address, size
        if (count := self._read(thread, self._local, 1, self._remote, 1, 0)) < 0:
            raise OSError(ctypes.get_errno(), "the command's memory cannot be read")
        return int(count)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(4096)
