"""The launcher: a small process that starts programs inside existing Linux namespaces, for the daemon.

Joining a user namespace needs a process with one thread, so the daemon cannot do it itself. This file runs as
a script and imports nothing of Harness's, which keeps each fork cheap. `launcher.py` is its client.

For each socket that arrives on stdin, it forks. The fork reads descriptors and a request from that socket,
and answers with an errno, and for a program later with its exit status. It stays outside the PID namespace,
so no command can see or signal it.
"""

import array
import ctypes
import marshal
import os
import signal
import socket
from collections.abc import Sequence
from typing import Any

_CLONE_NEWUTS = 0x04000000
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 24, 38
_CAPABILITY_VERSION = 0x20080522
# These two system calls have the same numbers on every architecture.
_OPEN_TREE, _MOVE_MOUNT = 428, 429
_AT_FDCWD, _OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = -100, 1, 4
_MS_REMOUNT = 32
_MAX_DESCRIPTORS = 16
# The flags are NEW_LISTENER, and SPEC_ALLOW, without which some kernels slow a filtered program down.
_SET_MODE_FILTER, _FILTER_FLAGS, _WAIT_KILLABLE_RECV = 1, 8 | 4, 32

_libc = ctypes.CDLL(None, use_errno=True)
_setns, _unshare, _prctl, _capset = _libc.setns, _libc.unshare, _libc.prctl, _libc.capset
_prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
_CAPSET_ARGUMENTS = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()


def main() -> None:
    control = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while received := socket.recv_fds(control, 1, 1)[1]:
        try:
            if os.fork() == 0:
                try:
                    _serve(socket.socket(fileno=received[0]))
                finally:
                    os._exit(0)
        except OSError:
            # With no fork, the client sees its socket close, and reports that.
            pass
        os.close(received[0])


def _serve(channel: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    channel.set_inheritable(False)
    descriptors = socket.recv_fds(channel, 1, _MAX_DESCRIPTORS)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    request = marshal.loads(b"".join(iter(lambda: channel.recv(1 << 16), b"")))
    try:
        for index in request["join"]:
            _check(_setns(descriptors[index], 0))
        if "argv" in request:
            _run(request, descriptors, channel)
        elif "clone" in request:
            tree = _libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(request["clone"]), _OPEN_TREE_CLONE)
            _check(tree < 0)
            _answer(channel, 0, tree)
        elif "target" in request:
            _answer(channel, 0, _mount(request, descriptors[-1]))
        else:
            made = [socket.socket(request["family"]) for _ in range(request["count"])]
            _answer(channel, 0, *(each.fileno() for each in made))
    except OSError as error:
        _answer(channel, error.errno or -1)


def _run(request: dict[str, Any], descriptors: Sequence[int], channel: socket.socket) -> None:
    # A UTS namespace of its own marks all of the program's descendants, even those that call `setsid`.
    _check(_unshare(_CLONE_NEWUTS))
    mark = os.open("/proc/self/ns/uts", os.O_RDONLY)
    for index in request["enter"]:
        _check(_setns(descriptors[index], 0))
    # Until its `exec`, the program shares this process's memory, which other commands must not read.
    _check(_prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0))
    if request["confined"]:
        _drop_privileges()
    os.chdir(request["cwd"])
    listeners = [_install_filter(*request["filter"])] if request["filter"] else []
    pid = os.posix_spawn(
        request["argv"][0],
        request["argv"],
        request["env"],
        file_actions=[(os.POSIX_SPAWN_DUP2, descriptors[number], number) for number in range(3)],
        setsid=True,
        # Python ignores these two.
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )
    for descriptor in descriptors:
        os.close(descriptor)
    _answer(channel, 0, mark, *listeners)
    for listener in listeners:
        os.close(listener)
    _answer(channel, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _mount(request: dict[str, Any], tree: int) -> int:
    target = os.fsencode(request["target"])
    if "remount" in request:
        _check(_libc.mount(None, target, None, ctypes.c_ulong(_MS_REMOUNT), None))
    elif "options" in request:
        os.chdir(os.path.dirname(target))
        _check(_libc.mount(b"overlay", target, b"overlay", ctypes.c_ulong(0), request["options"].encode()))
    else:
        _check(_libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH))
    return os.open(target, os.O_PATH)


def _install_filter(seccomp: int, code: bytes) -> int:
    """Puts a seccomp filter on this process and its descendants, and returns the filter's listener."""
    instructions = ctypes.create_string_buffer(code)
    program = (ctypes.c_ulong * 2)(len(code) // 8, ctypes.addressof(instructions))
    # Before Linux 5.19, any signal interrupts a call that the tracer is working on.
    for flags in (_FILTER_FLAGS | _WAIT_KILLABLE_RECV, _FILTER_FLAGS):
        if (listener := _libc.syscall(seccomp, _SET_MODE_FILTER, flags, program)) >= 0:
            break
    _check(listener < 0)
    return int(listener)


def _drop_privileges() -> None:
    _check(_prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    # Root would regain the bounding set at `exec`. The first failure marks the kernel's last capability.
    capability = 0
    while _prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:
        capability += 1
    _check(0 if capability else -1)
    _check(_capset(*_CAPSET_ARGUMENTS))


def _answer(channel: socket.socket, number: int, *descriptors: int) -> None:
    socket.send_fds(channel, [array.array("i", [number]).tobytes()], descriptors)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "")


if __name__ == "__main__":
    main()
