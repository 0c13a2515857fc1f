"""Looks up a session's tools by name, among the built-in, MCP and client tools."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from harness_server.common.text import clip
from harness_server.tools.builtin import TOOLS
from harness_server.tools.tool import Tool, ToolError

# Finds a tool that is not built in. It runs in a thread, and may raise `ToolError`.
ToolSource = Callable[[str], Tool[Any] | None]


class Toolbox(Struct, frozen=True):
    # The names of the tools in the session's prompt.
    offered: Sequence[str]
    sources: Sequence[ToolSource] = ()

    def find(self, name: str) -> Tool[Any]:
        if name in self.offered and name in TOOLS:
            return TOOLS[name]
        for source in self.sources:
            if tool := source(name):
                return tool
        choices = f"Use one of: {', '.join(self.offered)}." if self.offered else "Answer without tools."
        raise ToolError(f"There is no tool named {clip(name, 80)!r}. {choices}")
