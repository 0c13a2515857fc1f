"""The built-in tools, one to a module. `settings/tool_names.py` lists them."""

from importlib import import_module
from typing import Any

from harness_server.settings.tool_names import TOOL_MODULES
from harness_server.tools.tool import Tool

TOOLS: dict[str, Tool[Any]] = {name: import_module(f".{name}", __name__).TOOL for name in TOOL_MODULES}
