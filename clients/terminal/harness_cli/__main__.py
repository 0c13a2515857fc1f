"""The entry point of the `harness` command, tuned for a fast start."""

import gc
import os
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from harness_protocol.home import DAEMON_COMMAND, Home

# What `harness run` is commonly given. Importing the real lists would delay the daemon's start.
_FLAGS = ("--json", "--wait", "--bare")
_MODES = ("read-only", "plan", "ask", "sandbox-edit", "full-access")


class _LazyModule(ModuleType):
    """A placeholder that imports the real module when one of its attributes is first used."""

    def __getattr__(self, name: str) -> object:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _import_websockets() -> None:
    """Imports websockets but defers two unneeded modules, which take a sixth of a short run."""
    deferred = [
        _LazyModule(name) for name in ("importlib.metadata", "urllib.request") if name not in sys.modules
    ]
    for module in deferred:
        package, _, name = module.__name__.partition(".")
        sys.modules[module.__name__] = module
        setattr(import_module(package), name, module)
    import_module("websockets.asyncio.client")
    for module in deferred:
        if sys.modules[module.__name__] is module:
            del sys.modules[module.__name__]


def _needs_local_daemon(args: list[str]) -> bool:
    """Whether the command is plainly the chat or a valid `harness run`, on this machine.

    Click is not loaded yet. Any other command line starts the daemon later, once it has been parsed.
    """
    if os.environ.get("HARNESS_URL"):
        return False
    if args[:1] != ["run"]:
        # Shell completion also runs the command with no arguments, but into a pipe.
        return not args and os.isatty(0) and os.isatty(1)
    has_task, rest = False, iter(args[1:])
    for arg in rest:
        if not arg.startswith("-"):
            has_task |= bool(arg.strip())
        elif arg == "--mode":
            if next(rest, "") not in _MODES:
                return False
        elif arg not in _FLAGS and not (arg == "--model" and next(rest, "")):
            return False
    return has_task


def _start_daemon_early() -> subprocess.Popen[bytes] | None:
    """Starts a missing daemon, so that its imports run beside this command's.

    The returned process exits once the daemon has the lock. If the daemon fails, connecting reports why.
    """
    with suppress(OSError, RuntimeError):
        if _needs_local_daemon(sys.argv[1:]) and not Home.locate().is_locked():
            command, null = [*DAEMON_COMMAND, "--detach"], subprocess.DEVNULL
            return subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
    return None


def start() -> None:
    # Imports create many objects and almost no garbage, so the default threshold of 700 wastes time.
    gc.set_threshold(50_000)
    starting = _start_daemon_early()
    _import_websockets()
    from harness_cli.main import main

    if starting:
        starting.wait()
    try:
        main()
    finally:
        # Freezing saves the interpreter from freeing objects one by one at exit.
        gc.freeze()


if __name__ == "__main__":
    start()
