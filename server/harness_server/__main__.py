"""`python -P -m harness_server [--detach]`"""

import fcntl
import gc
import os
import sys
import time
from importlib import import_module
from types import SimpleNamespace

from harness_protocol.errors import HarnessError
from harness_protocol.home import ALREADY_RUNNING, Home


def main() -> int:
    home = Home(Home.locate().path.resolve())
    try:
        if not _lock(home):
            print(f"A daemon already runs for {home.path}. `harness daemon stop` stops it.", file=sys.stderr)
            return ALREADY_RUNNING
        detach = "--detach" in sys.argv[1:]
        if detach and os.fork():
            return 0
        os.chdir("/")
        _skip_unused_imports()
        # Imports make next to no garbage, and what they make stays, so no collection need ever look at it.
        gc.disable()
        from harness_server.daemon.serve import run

        gc.freeze()
        gc.enable()
        run(home, detach)
    except HarnessError as error:
        print(error.message, file=sys.stderr)
        return 1
    except OSError as error:
        where = error.filename or home.state
        print(
            f"The daemon cannot use {where}: {error.strerror}. Fix that, or set HARNESS_HOME.",
            file=sys.stderr,
        )
        return 1
    return 0


def _skip_unused_imports() -> None:
    # structlog would import these if installed. A log file has no use for them, and they are large.
    sys.modules["rich"] = sys.modules["greenlet"] = None  # type: ignore[assignment]
    # So would Starlette, for forms, which the daemon does not take.
    sys.modules["python_multipart"] = sys.modules["multipart"] = None  # type: ignore[assignment]
    # uvicorn would import its command line, with click, a reloader and a process manager.
    sys.modules["uvicorn.main"] = SimpleNamespace(Server=None, main=None, run=None)  # type: ignore[assignment]
    import_module("uvicorn")
    del sys.modules["uvicorn.main"]


def _lock(home: Home) -> bool:
    """Takes the home's lock for the life of the process."""
    home.make_state()
    descriptor = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    # A client that waits for the last daemon to end holds the lock for an instant.
    for _ in range(5):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
        else:
            return True
    return False


if __name__ == "__main__":
    sys.exit(main())
