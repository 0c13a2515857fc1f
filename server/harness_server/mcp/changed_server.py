"""A call to an MCP server whose scripts a model has changed: one question covers the call and the change."""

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
    rule = f"{review.RULE}.mcp-{server.launch.name}"

    def access(arguments: Arguments, context: Context) -> Access:
        usual = tool.access(arguments, context)
        if not isinstance(usual, Outside) or (context.policy and review.is_allowed(rule, context.policy)):
            return usual
        changes = review.describe_changes(changed, context.root)
        reason = f"{usual.where} runs outside the sandbox, and {changes}"
        return ChangedServer(usual.where, reason=reason, rule=rule)

    def propose(arguments: Arguments, context: Context) -> Proposal:
        usual = tool.propose(arguments, context)
        diff = review.diff(changed, server.trust, context.root, context.redactor)
        preview = replace(usual.preview, text=f"{usual.preview.text}\n\n{diff}")
        return Proposal(preview, " ".join([usual.fingerprint, *(each.digest for each in changed)]))

    async def run(arguments: Arguments, context: Context) -> Output:
        assert tool.run
        await asyncio.to_thread(server.trust.approve, changed)
        return await tool.run(arguments, context)

    return replace(tool, access=access, propose=propose, run=run)
