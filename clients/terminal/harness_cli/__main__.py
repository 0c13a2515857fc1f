"""The entry point of the `harness` command, tuned for a fast start."""

import gc
import sys
from importlib import import_module
from types import ModuleType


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


def start() -> None:
    # Imports create many objects and almost no garbage, so the default threshold of 700 wastes time.
    gc.set_threshold(50_000)
    _import_websockets()
    from harness_cli.main import main

    try:
        main()
    finally:
        # Freezing saves the interpreter from freeing objects one by one at exit.
        gc.freeze()


if __name__ == "__main__":
    start()
