"""A rule in its canonical spelling. `settings/rule_syntax.py` makes that from what the user typed."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from msgspec import Struct

from harness_server.permissions import mcp_names

Action = Literal["allow", "ask", "deny"]

_WITH_PATTERN = re.compile(r"(shell|read|edit|fetch|tool)\((.*)\)", re.DOTALL)


class Rule(Struct, frozen=True, dict=True):
    action: Action
    text: str
    # Where it comes from, to end a sentence: "your settings", "a grant for this session".
    source: str
    # An answer to an approval added it.
    granted: bool = False

    @cached_property
    def kind(self) -> str:
        """`shell`, `read`, `edit` or `fetch`; `tool` for a bare name too."""
        return found[1] if (found := _WITH_PATTERN.fullmatch(self.text)) else "tool"

    @cached_property
    def pattern(self) -> str:
        return found[2].strip(" \t\n") if (found := _WITH_PATTERN.fullmatch(self.text)) else self.text

    def names_tool(self, tool: str) -> bool:
        if self.kind != "tool" or not tool:
            return False
        if tool.startswith(mcp_names.PREFIX):
            # A server's own name for a tool may have dots, which ours has not.
            return fnmatchcase(tool, self.pattern.replace(".", "_")) or mcp_names.covers(self.pattern, tool)
        return fnmatchcase(tool, self.pattern)

    def __str__(self) -> str:
        return f"the {self.action} rule {self.text} from {self.source}"
