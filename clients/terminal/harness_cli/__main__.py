"""Where the `harness` command starts."""

import gc
import sys
from importlib import import_module
from types import ModuleType


class _Deferred(ModuleType):
    """Stands for a module until something of it is used."""

    def __getattr__(self, name: str) -> object:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _import_websockets() -> None:
    """It imports two modules that a local connection never uses, and that take a sixth of a short run."""
    deferred = [
        _Deferred(name) for name in ("importlib.metadata", "urllib.request") if name not in sys.modules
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
    # Imports make many objects and next to no garbage, and Python would look for it after every 700.
    gc.set_threshold(50_000)
    _import_websockets()
    from harness_cli.main import main

    try:
        main()
    finally:
        # Spares the exit from freeing them one by one.
        gc.freeze()


if __name__ == "__main__":
    start()
