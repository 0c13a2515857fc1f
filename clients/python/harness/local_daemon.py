"""Finds, starts and waits for the daemon on this machine. Every function here does blocking I/O."""

import fcntl
import os
import subprocess
import time

import msgspec

from harness_protocol.address import Address
from harness_protocol.errors import HarnessError
from harness_protocol.home import ALREADY_RUNNING, DAEMON_COMMAND, Home


def find(home: Home) -> tuple[Address, str] | None:
    """Reads the daemon's address and the owner's token. Both are stale if the daemon was killed."""
    try:
        return msgspec.json.decode(home.address.read_bytes(), type=Address), home.token.read_text().strip()
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None
    except OSError as error:
        raise _home_error(home, error) from error


def start(home: Home) -> None:
    """Starts the daemon and waits until it is ready. Returns at once if one is starting or stopping."""
    try:
        home.make_state()
        with open(home.state / "start.lock", "w") as lock:
            # The lock makes sure that only the first of many clients starts a daemon.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if home.is_locked():
                return
            started = subprocess.run(
                [*DAEMON_COMMAND, "--detach"],
                env=os.environ | {"HARNESS_HOME": str(home.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
                text=True,
                errors="replace",
            )
    except OSError as error:
        raise _home_error(home, error) from error
    # A daemon that fails prints the reason as it exits, and may still hold its lock.
    stderr = started.stderr.strip()
    if started.returncode != ALREADY_RUNNING and stderr and not (find(home) and home.is_locked()):
        raise HarnessError(f"The daemon did not start. {stderr}", kind="daemon_failed")


def wait_until_stopped(home: Home, pid: int, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    # Another client may start the next daemon before this one sees the lock free.
    while home.is_locked() and not ((found := find(home)) and found[0].pid != pid):
        if time.monotonic() > deadline:
            raise HarnessError(
                f"The daemon has not stopped. End it with `kill -9 {pid}`; no session is lost."
            )
        time.sleep(0.02)


def _home_error(home: Home, error: OSError) -> HarnessError:
    where = error.filename or home.state
    message = f"Cannot use {where}: {error.strerror}. Fix that, or set HARNESS_HOME."
    return HarnessError(message, kind="storage")
