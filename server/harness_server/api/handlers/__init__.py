"""One handler for each row of the method table. Importing a module registers its handlers."""

from importlib import import_module
from pkgutil import iter_modules

from harness_server.api.caller import HANDLERS

for module in iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")

__all__ = ["HANDLERS"]
