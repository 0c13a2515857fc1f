"""The one gate that every call passes: validate it, decide on it, and bind an approval to what was shown."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from harness_protocol.values import CallStatus, Preview
from harness_server.agent.touches import touches
from harness_server.agent.turn import OpenCall
from harness_server.permissions.access import Access, Edit, Read
from harness_server.permissions.decide import Policy, decide, may_show
from harness_server.store.records import digest
from harness_server.text import clip
from harness_server.tools import arguments
from harness_server.tools.builtin import TOOLS
from harness_server.tools.tool import Context, Proposal, Tool, ToolError


@dataclass(frozen=True)
class Cleared:
    call: OpenCall
    tool: Tool[Any]
    arguments: Any
    access: Access
    context: Context
    touched: tuple[str, ...]


@dataclass(frozen=True)
class Ask:
    reason: str
    preview: Preview
    fingerprint: str


@dataclass(frozen=True)
class Refused:
    status: CallStatus
    message: str


Ruling = Cleared | Ask | Refused

STALE = Refused(
    "error",
    "Not run: the target changed after the user was shown this call, so the approval no longer holds. "
    "Read it again, then make a new call.",
)


def rule_on(call: OpenCall, offered: Collection[str], policy: Policy, context: Context) -> Ruling:
    """Changes nothing. It looks at files, so call it in a thread."""
    try:
        cleared = _validate(call, offered, context)
    except ToolError as error:
        return Refused("error", str(error))
    verdict = decide(cleared.access, policy)
    if verdict.action == "deny":
        return Refused("denied", f"Denied: {verdict.reason}. Do without it, or tell the user what you need.")
    if verdict.action == "allow" and not call.allowed:
        return cleared
    try:
        proposal = _propose(cleared, policy)
    except ToolError as error:
        return STALE if call.allowed else Refused("error", str(error))
    fingerprint = digest(f"{cleared.access!a} {proposal.fingerprint}".encode())
    if not call.allowed:
        return Ask(verdict.reason, proposal.preview, fingerprint)
    if fingerprint != call.fingerprint:
        return STALE
    if isinstance(cleared.access, Read):
        return replace(cleared, context=replace(context, may_show=shows(policy, cleared.access.path)))
    return cleared


def shows(policy: Policy, approved: Path | None = None) -> Callable[[Path], bool]:
    return lambda path: may_show(
        Path(os.path.realpath(path)) if os.path.islink(path) else path, policy, approved
    )


def _validate(call: OpenCall, offered: Collection[str], context: Context) -> Cleared:
    request = call.request
    if request.tool not in offered or request.tool not in TOOLS:
        choices = f"Use one of: {', '.join(offered)}." if offered else "Answer without tools."
        raise ToolError(f"There is no tool named {clip(request.tool, 80)!r}. {choices}")
    if request.fault:
        raise ToolError(f"Not run. {request.fault}")
    tool = TOOLS[request.tool]
    parsed = arguments.parse(tool, request.arguments)
    access = tool.access(parsed, context)
    return Cleared(call, tool, parsed, access, context, touches(access, context.folder))


def _propose(cleared: Cleared, policy: Policy) -> Proposal:
    access = cleared.access
    try:
        return cleared.tool.propose(cleared.arguments, cleared.context)
    except ToolError:
        if not isinstance(access, Read | Edit) or may_show(access.path, policy):
            raise
    # The error could quote a file that the model may not read unasked, so the person is asked first.
    shown = msgspec.json.format(msgspec.json.encode(cleared.call.request.arguments)).decode()
    return Proposal(Preview("text", f"{cleared.tool.name} {shown}"))
