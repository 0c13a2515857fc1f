"""Starts Python programs by forking a process that has already done their imports.

Imports are four fifths of a short command, and of a test's daemon. Each program is still a process of its
own, with its own arguments, variables, folder and pipes. It runs the real entry point and its exit handlers,
and skips only the freeing of its modules.
"""

import atexit
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

# Python reads these as it starts, which is too early for a fork.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
_VARIABLES = {"LANG": "C.UTF-8"}


def can_fork(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)} == _VARIABLES


class Template:
    """A process to fork programs from. It runs `imports` when first needed, and ends with this one."""

    def __init__(self, imports):
        self._imports = imports
        self._lock = threading.Lock()
        self._orders = None

    def spawn(self, code, argv, *, cwd, env):
        """Forks a program that runs `code`. Use the result in a `with` block."""
        (their_input, feed), (output, their_output), (errors, their_errors) = os.pipe(), os.pipe(), os.pipe()
        line, their_line = socket.socketpair()
        theirs = [their_input, their_output, their_errors, their_line.detach()]
        with self._lock:
            self._orders = self._orders or self._start()
            socket.send_fds(self._orders, [b"+"], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        with line:
            line.sendall(json.dumps([code, argv, cwd, env], default=os.fspath).encode() + b"\n")
            return Program(line.makefile(), open(feed, "wb"), open(output, "rb"), open(errors, "rb"))

    def run(self, code, argv, *, cwd, env, stdin=b""):
        """Like `subprocess.run` with `capture_output`."""
        with self.spawn(code, argv, cwd=cwd, env=env) as program, ThreadPoolExecutor() as threads:
            threads.submit(_write, program.stdin, stdin)
            output, errors = threads.submit(program.stdout.read), threads.submit(program.stderr.read)
            try:
                return subprocess.CompletedProcess(argv, program.wait(), output.result(), errors.result())
            finally:
                program.kill()

    def _start(self):
        orders, theirs = socket.socketpair()
        # Python's streams remember what kind of file they began with, so these are pipes too.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno()), self._imports]
            env = _VARIABLES | {"HOME": os.devnull}
            process = subprocess.Popen(command, cwd="/", env=env, pass_fds=[theirs.fileno()], **pipes)
        atexit.register(process.communicate)
        atexit.register(orders.close)
        assert orders.recv(1), process.stderr.read().decode()
        return orders


class Program:
    def __init__(self, reports, stdin, stdout, stderr):
        self._reports, self.stdin, self.stdout, self.stderr = reports, stdin, stdout, stderr
        self.pid, self.returncode = int(reports.readline()), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        for file in (self.stdin, self.stdout, self.stderr, self._reports):
            file.close()

    def wait(self):
        if self.returncode is None:
            self.returncode = int(self._reports.readline())
        return self.returncode

    def kill(self):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def _write(pipe, data):
    with suppress(BrokenPipeError), pipe:
        pipe.write(data)


def _serve(orders):
    """Forks a program for each request. Returns only in that program's process, with the code to run."""
    orders.sendall(b"+")
    while descriptors := socket.recv_fds(orders, 1, 4)[1]:
        if not os.fork():
            orders.close()
            return _launch(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    sys.exit()


def _launch(stdin, stdout, stderr, line):
    """Forks once more, to leave a parent that reports the program's id and then its status."""
    with socket.socket(fileno=line) as caller, caller.makefile() as order:
        code, argv, cwd, env = json.loads(order.readline())
        if pid := os.fork():
            caller.sendall(b"%d\n" % pid)
            caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    for number, descriptor in enumerate((stdin, stdout, stderr)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = argv
    return code


def _exit_early(statuses):
    """Exits before Python frees its modules, which in a fork copies every page and is a third of the cost."""
    # With no status or a failed flush, Python's own exit has something to report.
    with suppress(IndexError, OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


def _run(code, statuses):
    try:
        exec(code, {"__name__": "__main__"})
    except SystemExit as end:
        if not isinstance(end.code, int | None):
            raise
        statuses.append(end.code or 0)
    else:
        statuses.append(0)


if __name__ == "__main__":
    # Registered first, so that it runs after every other exit handler.
    atexit.register(_exit_early, statuses := [])
    exec(sys.argv[2], {})
    # Without this, a program's first garbage collection would copy every page.
    gc.freeze()
    _run(_serve(socket.socket(fileno=int(sys.argv[1]))), statuses)
