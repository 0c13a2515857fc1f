"""Forks a tracer for each socket that arrives on stdin, so that the imports are paid for only once."""

import os
import resource
import signal
import socket
import traceback
from contextlib import suppress

from harness_server.processes.tracing.tracer import Tracer


def main() -> None:
    control = socket.socket(fileno=0)
    for number in (signal.SIGCHLD, signal.SIGIO):
        signal.signal(number, signal.SIG_IGN)
    # A tracer holds each file that its commands keep open.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    while received := socket.recv_fds(control, 1, 1)[1]:
        # With no fork, the daemon sees its socket close, and reports that.
        with suppress(OSError):
            if os.fork() == 0:
                _trace(control, received[0])
        os.close(received[0])


def _trace(control: socket.socket, descriptor: int) -> None:
    channel = socket.socket(fileno=descriptor)
    try:
        control.close()
        Tracer(channel).run()
    except Exception:
        # The daemon reads this in place of its next answer, and logs it.
        channel.send(traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
