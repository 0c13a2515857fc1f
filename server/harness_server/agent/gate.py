"""The one gate that every call passes: validate it, decide on it, and bind an approval to what was shown."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct, structs
from msgspec.structs import replace

from harness_protocol.values import CallStatus, Preview
from harness_server.common.text import clean
from harness_server.hooks import messages, payload
from harness_server.hooks.matching import InForce, next_due
from harness_server.permissions.access import Access, Command, Edit, Edits, Outside, Read, SaveSkill
from harness_server.permissions.decide import decide, may_show
from harness_server.permissions.policy import Policy, Verdict
from harness_server.permissions.shell import analysis, programs
from harness_server.permissions.shell.script import Script
from harness_server.processes.sandbox.config import Confinement
from harness_server.redaction import Redactor
from harness_server.settings.schema import AgentSettings
from harness_server.state.turn import OpenCall
from harness_server.store.records import digest
from harness_server.tools import arguments
from harness_server.tools.tool import Context, Proposal, Tool, ToolError
from harness_server.tools.toolbox import Toolbox
from harness_server.workspace.tree import Hazard

T = TypeVar("T")

_GIT_CLIENTS = ("git", "gh", "glab", "gt", "jj")


class Terms(Struct, frozen=True):
    """What holds for a call, as the settings and grants stand at that moment."""

    policy: Policy
    env: Mapping[str, str]
    redactor: Redactor
    confinement: Confinement
    expiry_minutes: float | None
    agents: Mapping[str, AgentSettings]
    session_id: str
    hooks: tuple[InForce, ...] = ()


class UnderTerms(Protocol):
    async def __call__(self, work: Callable[[Terms], T]) -> T:
        """Reads the terms and does `work` with them, on one trip to a thread."""


class Cleared(Struct, frozen=True):
    call: OpenCall
    tool: Tool[Any]
    arguments: Any
    access: Access
    context: Context
    # The real paths that it names, whether or not they exist.
    named: tuple[Path, ...]
    may_write: bool
    # If the git branch differs afterwards, that is taken for this call's doing and not the user's.
    may_switch_branch: bool = False


class Ask(Struct, frozen=True):
    verdict: Verdict
    preview: Preview
    fingerprint: str
    choices: tuple[str, ...] | None


class Refused(Struct, frozen=True):
    status: CallStatus
    message: str


class Unheard(Struct, frozen=True):
    """No rule denies the call, and a hook has yet to speak. `free` is set if no rule asks either."""

    cleared: Cleared
    hook: InForce
    free: bool


Ruling = Cleared | Ask | Refused | Unheard

DENIAL_ADVICE = " Do without it, or tell the user what you need."
STALE = Refused(
    "error",
    "Not run: the target changed after the user was shown this call, so the approval no longer holds. "
    "Read it again, then make a new call.",
)


def rule_on(call: OpenCall, tools: Toolbox, terms: Terms, context: Context) -> Ruling:
    """Changes nothing. It looks at files, so call it in a thread."""
    try:
        cleared, verdict = _judge(call, tools, terms, context)
    except ToolError as error:
        return Refused("error", str(error))
    if verdict.action == "deny":
        return Refused("denied", f"Denied: {verdict.reason}.{DENIAL_ADVICE}")
    if refusal := messages.refusal(call.heard.values()):
        return Refused("denied", refusal)
    names = payload.names_of(cleared.tool.name, cleared.access)
    if hook := next_due(terms.hooks, "PreToolUse", names, call.heard):
        return Unheard(cleared, hook, free=verdict.action == "allow")
    verdict = messages.tightened(verdict, call.heard.values())
    if verdict.action == "allow" and not call.allowed:
        return _within_base(cleared, terms.policy)
    try:
        proposal = _propose(cleared, terms.policy)
    except (ToolError, Hazard) as error:
        return STALE if call.allowed else Refused("error", str(error))
    fingerprint = digest(f"{cleared.access!a} {verdict.sandboxed} {proposal.fingerprint}".encode())
    if not call.allowed:
        return Ask(verdict, _redacted(proposal.preview, terms.redactor), fingerprint, proposal.choices)
    if fingerprint != call.fingerprint:
        return STALE
    cleared = replace(cleared, context=replace(cleared.context, approved=proposal.fingerprint))
    return _within_base(cleared, terms.policy)


def _within_base(cleared: Cleared, policy: Policy) -> Cleared:
    """A search that may run may also show what it finds, wherever its base lies."""
    if not isinstance(cleared.access, Read):
        return cleared
    return replace(cleared, context=replace(cleared.context, may_show=shows(policy, cleared.access.path)))


def shows(policy: Policy, approved: Path | None = None) -> Callable[[Path], bool]:
    def allowed(path: Path) -> bool:
        return may_show(Path(os.path.realpath(path)) if os.path.islink(path) else path, policy, approved)

    return allowed


def _judge(call: OpenCall, tools: Toolbox, terms: Terms, context: Context) -> tuple[Cleared, Verdict]:
    request = call.request
    tool = tools.find(request.tool)
    if request.fault:
        raise ToolError(f"Not run. {request.fault}")
    parsed = arguments.parse(tool, request.arguments)
    access, script = tool.access(parsed, context), None
    if isinstance(access, Command):
        if "shell" not in tools.offered:
            raise ToolError("This session has no shell tool, so it can run no command.")
        script = analysis.analyse(access.text, access.cwd, terms.policy.user_home)
        if terms.policy.no_sandbox:
            _distrust_own_programs(script, terms)
        named, may_write = (access.cwd, *script.paths), not script.read_only
    elif isinstance(access, Edits | SaveSkill):
        named, may_write = access.paths, True
    else:
        named, may_write = (access.path,) if isinstance(access, Read | Edit) else (), isinstance(access, Edit)
    verdict = decide(access, terms.policy, tool.name, script)
    context = replace(context, access=access, confinement=terms.confinement if verdict.sandboxed else None)
    switches = isinstance(access, Outside) or bool(script and _runs_git(script))
    return Cleared(call, tool, parsed, access, context, named, may_write, switches), verdict


def _distrust_own_programs(script: Script, terms: Terms) -> None:
    """A program in the project, as in a virtual environment, is the model's to rewrite, whatever its name."""
    search = os.pathsep.join(str(script.cwd / each) for each in terms.env.get("PATH", "").split(os.pathsep))
    for part in script.parts:
        found = (
            shutil.which(words[0].text, path=search) for words in part.layers if words and part.read_only
        )
        if any(path and terms.policy.root in Path(os.path.realpath(path)).parents for path in found):
            part.read_only = False


def _runs_git(script: Script) -> bool:
    commands = (part.layers[-1] for part in script.parts if not part.read_only)
    return bool(script.doubt) or any(
        words and programs.family(words[0].text) in _GIT_CLIENTS for words in commands
    )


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


def _redacted(preview: Preview, redactor: Redactor) -> Preview:
    """Only a diff holds text that the model did not write itself."""
    return (
        structs.replace(preview, text=clean(redactor.redact_diff(preview.text)))
        if preview.kind == "diff"
        else preview
    )
