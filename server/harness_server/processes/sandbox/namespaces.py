"""The Linux namespaces behind a session's sandbox. bubblewrap creates them, and commands join them.

All of a session's commands share one network, PID and IPC namespace. Each set of mounts has a mount namespace
inside those, with a user namespace of its own, or `/proc/PID/root` would lead into another set's mounts.
Everything here blocks, and raises `OSError`.
"""

import ctypes
import os
import re
import select
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path

from harness_server.processes import process_tree
from harness_server.processes.process import Program
from harness_server.processes.reaper import Reaper
from harness_server.processes.sandbox.config import SandboxError
from harness_server.processes.sandbox.launcher import Launched, launcher
from harness_server.processes.sandbox.overlays import Overlays

# /proc is the session's own already. Root needs no capability to write the kernel's settings in it.
KERNEL_MOUNTS = ("--dev", "/dev", "--bind", "/proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys")
_SETUP_SECONDS = 20
_MAX_SOCKET_BATCH = 32
# Root keeps its capabilities unless they are dropped.
_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL")
_ENV = {"PATH": os.pathsep.join((os.defpath, "/run/current-system/sw/bin"))}
# The same number on every architecture. Some builds of Python lack `signal.pidfd_send_signal`.
_PIDFD_SEND_SIGNAL = 424
# PID 1, which no command can kill. Waiting for `cat` reaps orphans. Its input ends if the daemon dies, and
# commands then get a second to clean up, since the kernel kills them all when PID 1 exits.
_INIT = """
trap '' INT
echo ready
exec >/dev/null 2>&1
until cat; do :; done
kill -s TERM -- -1
for tenth in 1 2 3 4 5 6 7 8 9 10; do kill -s CONT -- -1 || exit 0; sleep 0.1; done
"""


class SharedNamespaces:
    """The namespaces that a session's commands share, and the init process that keeps them alive."""

    def __init__(self, bwrap: str, reaper: Reaper) -> None:
        self.bwrap = bwrap
        self._spare_sockets: dict[socket.AddressFamily, list[socket.socket]] = {}
        self._sockets_opened = 0
        with ExitStack() as stack, ExitStack() as setup:
            stdin, _ = _pipe(setup, stack)
            output, writing = _pipe(setup, setup)
            options = [*_ISOLATION, "--as-pid-1", "--dev-bind", "/", "/", "--proc", "/proc"]
            argv = [bwrap, *options, "--", "/bin/sh", "-c", _INIT]
            self._process = reaper.spawn(argv, Path("/"), _ENV, writing.fileno(), stdin.fileno())
            writing.close()
            stack.callback(reaper.release, self._process.pid)
            stack.callback(self._process.wait)
            stack.callback(process_tree.send, self._process.pid, signal.SIGKILL)
            if (line := _read_line(output.fileno())) != "ready":
                raise _setup_error(line)
            init = next(pid for pid in process_tree.members(self._process.pid) if _is_init(pid))
            self._fds = {
                name: _open(stack, f"/proc/{init}/ns/{name}") for name in ("user", "pid", "ipc", "net", "mnt")
            }
            # The namespace's own /proc, which lists only the session's processes.
            self.proc = Path(f"/proc/self/fd/{_open(stack, f'/proc/{init}/root/proc')}")
            self.overlays = Overlays(self.descriptors("user", "mnt"))
            stack.callback(self.overlays.close)
            self._stack = stack.pop_all()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def descriptors(self, *names: str) -> list[int]:
        return [self._fds[name] for name in names]

    def open_socket(self, family: socket.AddressFamily) -> socket.socket:
        # Each batch costs a fork, and a preview's page may need hundreds of sockets.
        if not (spare := self._spare_sockets.setdefault(family, [])):
            count = min(self._sockets_opened // 2 + 1, _MAX_SOCKET_BATCH)
            spare += launcher.open_sockets(self.descriptors("user", "net"), family, count)
        self._sockets_opened += 1
        return spare.pop()

    def close(self) -> None:
        for spare in self._spare_sockets.values():
            while spare:
                spare.pop().close()
        self._stack.close()


class MountNamespace:
    """A set of mounts that commands can enter. It needs no process: its descriptors keep it alive."""

    def __init__(self, shared: SharedNamespaces, mounts: Sequence[str], stack: ExitStack) -> None:
        """Runs bubblewrap with the options `mounts`. Closing `stack` releases the namespace."""
        self._shared = shared
        with ExitStack() as setup:
            stdin, go_on = _pipe(setup, setup)
            output, writing = _pipe(setup, setup)
            argv = [shared.bwrap, "--unshare-user", "--cap-drop", "ALL", *mounts, "--chdir", "/", "--"]
            program = Program([*argv, "/bin/sh", "-c", "echo $$; read line"], Path("/"), _ENV, stdin.fileno())
            join, enter = shared.descriptors("user", "pid"), shared.descriptors("mnt")
            bwrap = launcher.launch(program, writing.fileno(), join, enter, confined=False)()
            setup.callback(bwrap.close)
            writing.close()
            if not (pid := _read_line(output.fileno())).isdigit():
                raise _setup_error(pid)
            self._fds = [_open(stack, shared.proc / pid / "ns" / name) for name in ("mnt", "user")]
            self._changes = select.poll()
            self._changes.register(_open(stack, shared.proc / pid / "mountinfo"), select.POLLPRI)
            self._changed = False
            # A clean exit shows that the pid was still that shell's, and not reused by a command.
            go_on.write(b"\n")
            if bwrap.poll(_SETUP_SECONDS) != 0:
                raise _setup_error("it was killed")

    def is_intact(self) -> bool:
        """Whether the mounts are unchanged. The kernel drops one whose target is replaced from outside."""
        self._changed |= bool(self._changes.poll(0))
        return not self._changed

    def launch(self, program: Program, output: int, *, own_network: bool) -> Callable[[], "SandboxedChild"]:
        """Starts a program. The caller must call the result, which waits until it has started."""
        join = self._shared.descriptors("user", "pid", "ipc", *(["net"] if own_network else []))
        started = launcher.launch(program, output, join, self._fds, confined=True)
        return lambda: SandboxedChild(started(), self._shared.proc)


class SandboxedChild:
    """A command's processes in the sandbox: those in its UTS namespace, and their descendants."""

    def __init__(self, launched: Launched, proc: Path) -> None:
        self._launched, self.proc = launched, proc
        self._mark = f"uts:[{os.fstat(launched.mark).st_ino}]"

    def poll(self, seconds: float = 0) -> int | None:
        return self._launched.poll(seconds)

    def is_alive(self) -> bool:
        return any(self._marked(self.proc))

    def pids(self) -> set[int]:
        return process_tree.with_descendants(list(self._marked(self.proc)), self.proc)

    def send(self, number: signal.Signals) -> None:
        if number == signal.SIGKILL:
            self._kill_groups()
        syscall = ctypes.CDLL(None).syscall
        for pid in self.pids():
            with suppress(OSError), ExitStack() as stack:
                syscall(_PIDFD_SEND_SIGNAL, _open(stack, self.proc / str(pid)), int(number), None, 0)

    def close(self) -> None:
        self._launched.close()

    def _kill_groups(self) -> None:
        """Kills whole process groups, which a program that keeps forking cannot outrun."""
        outside = os.readlink("/proc/self/ns/pid")
        for pid in self._marked(process_tree.PROC):
            with suppress(OSError):
                # The launcher's fork has the mark too, but is outside the sandbox.
                if os.readlink(f"/proc/{pid}/ns/pid") != outside:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)

    def _marked(self, proc: Path) -> Iterator[int]:
        for pid in filter(str.isdigit, os.listdir(proc)):
            # A process that has exited is in no namespace.
            with suppress(OSError):
                if os.readlink(f"{proc}/{pid}/ns/uts") == self._mark:
                    yield int(pid)


def _is_init(pid: int) -> bool:
    return bool(re.search(r"^NSpid:.*\t1$", Path(f"/proc/{pid}/status").read_text("utf-8"), re.MULTILINE))


def _open(stack: ExitStack, path: Path | str) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    return descriptor


def _pipe(for_reading: ExitStack, for_writing: ExitStack) -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return for_reading.enter_context(FileIO(reading)), for_writing.enter_context(FileIO(writing, "w"))


def _read_line(pipe: int) -> str:
    poller, line = select.poll(), b""
    poller.register(pipe, select.POLLIN)
    while not line.endswith(b"\n") and poller.poll(_SETUP_SECONDS * 1000) and (more := os.read(pipe, 4096)):
        line += more
    return line.decode(errors="replace").strip()


def _setup_error(output: str) -> SandboxError:
    return SandboxError(f"the sandbox was not set up ({output or 'it gave no answer'})")
