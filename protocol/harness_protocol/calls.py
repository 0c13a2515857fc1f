"""How to show a tool call whose tool does not say, such as an MCP tool's."""

import json
from collections.abc import Mapping
from typing import Any

from harness_protocol.events import ToolCall
from harness_protocol.values import CallDisplay

MAIN_ARGUMENTS = ("command", "pattern", "path", "url", "action", "query", "id", "name", "text", "task")


def subject(arguments: Mapping[str, Any]) -> str:
    """The argument that best identifies a call, or an empty string."""
    value = next((arguments[name] for name in MAIN_ARGUMENTS if name in arguments), "")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def display_of(call: ToolCall) -> CallDisplay:
    """The call's `display`, or a guess from its arguments if it has none."""
    if call.display:
        return call.display
    if "command" in call.arguments:
        return CallDisplay("execute", "", subject(call.arguments), "tail")
    return CallDisplay("other", "", subject(call.arguments), "collapsed")
