"""A permission rule in canonical form. `settings/rule_syntax.py` produces it from what the user typed."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.permissions import mcp_names

Action = Literal["allow", "ask", "deny"]
# The source of the ask rule that covers a file with Claude Code's restrictions.
SETTINGS_GUARD = "Harness's guard on files with rules"

_WITH_PATTERN = lazy_regex(r"(shell|read|edit|fetch|network|tool)\((.*)\)", re.DOTALL)


class Rule(Struct, frozen=True, dict=True):
    action: Action
    text: str
    # The rule's origin as messages show it, such as "your settings" or "a grant for this session".
    source: str
    # True if the user added the rule by answering an approval.
    granted: bool = False
    # True if the rule binds only the model, and not the user's own commands and checks.
    model_only: bool = False
    # True for a restriction from Claude Code's settings, whose users expect searches to run beside it.
    from_claude: bool = False

    @cached_property
    def kind(self) -> str:
        """The rule's type, such as `shell` or `read`. A bare tool name has the type `tool`."""
        return found[1] if (found := _WITH_PATTERN.fullmatch(self.text)) else "tool"

    @cached_property
    def pattern(self) -> str:
        return found[2].strip(" \t\n") if (found := _WITH_PATTERN.fullmatch(self.text)) else self.text

    def names_tool(self, tool: str) -> bool:
        if self.kind != "tool" or not tool:
            return False
        if " " in tool:
            # A call with one of its arguments, such as `delegate role=explorer`.
            return " " in self.pattern and fnmatchcase(tool.lower(), self.pattern.lower())
        if tool.startswith(mcp_names.PREFIX):
            # A server's own tool name may contain dots, which Harness replaces with underscores.
            return fnmatchcase(tool, self.pattern.replace(".", "_")) or mcp_names.covers(self.pattern, tool)
        return fnmatchcase(tool, self.pattern)

    def __str__(self) -> str:
        return f"the {self.action} rule {self.text} from {self.source}"
