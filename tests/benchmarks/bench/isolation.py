"""Namespaces in which only loopback exists, and no process can outlive the run."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_SET_FLAGS, _UP = 0x8914, 0x1
_MARK = "BENCH_IS_ISOLATED"
# While it waits it collects orphans, as a machine's init does. Sandboxes leave them by the thousand.
_INIT = ["sh", "-c", '"$@"; exit', "init"]


def is_isolated():
    return _MARK in os.environ and os.getppid() == 1


def isolate():
    """Starts the benchmark again inside new namespaces, unless it is there already."""
    if not is_isolated():
        _enter()
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _enter():
    if not shutil.which("unshare"):
        sys.exit("The benchmark needs Linux, with `unshare` from util-linux.")
    as_root = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"]).returncode:
        sys.exit("The benchmark needs namespaces of its own. Allow user namespaces, or run it as root.")
    # TMPDIR chooses the disk that the agents write to.
    env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "TMPDIR") if name in os.environ}
    os.execvpe(
        "unshare",
        [*unshare, *_INIT, sys.executable, "-m", "benchmarks.bench", *sys.argv[1:]],
        env | {_MARK: "1"},
    )
