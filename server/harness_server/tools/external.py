"""Builds the `Tool` for a call that an MCP server or a client runs."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from harness_protocol.values import Preview
from harness_server.permissions.access import Access
from harness_server.tools.tool import Context, Output, Proposal, Tool

Arguments = dict[str, Any]


def external_tool(
    name: str, access: Access, run: Callable[[Arguments, Context], Awaitable[Output]], fingerprint: str = ""
) -> Tool[Arguments]:
    """Builds a tool whose arguments are passed on unvalidated, and previewed as JSON for approval."""

    def propose(arguments: Arguments, _: Context) -> Proposal:
        shown = msgspec.json.format(msgspec.json.encode(arguments)).decode()
        return Proposal(Preview("text", f"{name} {shown}"), fingerprint)

    return Tool(name, "", dict, lambda *_: access, propose, run)
