"""Asks for approval before starting an MCP server whose scripts the model has changed."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from harness_server.mcp.server import Server
from harness_server.permissions.access import Access, ChangedServer, Outside
from harness_server.script_trust import review
from harness_server.script_trust.script import ScriptFile
from harness_server.tools.external import Arguments
from harness_server.tools.tool import Context, Output, Proposal, Tool


def with_review(tool: Tool[Arguments], server: Server, changed: Sequence[ScriptFile]) -> Tool[Arguments]:
    """Wraps an MCP tool so that one approval covers both the call and the changed scripts."""
    rule = f"{review.RULE}.mcp-{server.launch.name}"

    def access(arguments: Arguments, context: Context) -> Access:
        base = tool.access(arguments, context)
        if not isinstance(base, Outside) or (context.policy and review.is_allowed(rule, context.policy)):
            return base
        changes = review.describe_changes(changed, context.root)
        reason = f"{base.where} runs outside the sandbox, and {changes}"
        return ChangedServer(base.where, reason=reason, rule=rule)

    def propose(arguments: Arguments, context: Context) -> Proposal:
        base = tool.propose(arguments, context)
        diff = review.diff(changed, server.trust, context.root, context.redactor)
        preview = replace(base.preview, text=f"{base.preview.text}\n\n{diff}")
        return Proposal(preview, " ".join([base.fingerprint, *(each.digest for each in changed)]))

    async def run(arguments: Arguments, context: Context) -> Output:
        assert tool.run
        await asyncio.to_thread(server.trust.approve, changed)
        return await tool.run(arguments, context)

    return replace(tool, access=access, propose=propose, run=run)
