"""The gate for every tool call: validates it, decides permission, and ties an approval to its preview."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.values import CallStatus, Preview
from harness_server.agent import targets
from harness_server.common.text import clean
from harness_server.hooks import messages
from harness_server.hooks.matching import ActiveHook, next_for_call
from harness_server.permissions import read_only_sandbox
from harness_server.permissions.access import Access, Command, Edit, Edits, Outside, Patch, Read, SaveSkill
from harness_server.permissions.decide import decide, may_show, with_argument_rules
from harness_server.permissions.folders import folder_grants
from harness_server.permissions.policy import Policy, Verdict
from harness_server.permissions.private_tmp import PrivateTmp
from harness_server.permissions.shell import analysis
from harness_server.permissions.shell.script import Script
from harness_server.processes.resources.limits import ResourceLimits
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.redaction import Redactor
from harness_server.settings.schema import AgentSettings
from harness_server.state.turn import OpenCall
from harness_server.store.records import digest
from harness_server.tools import arguments
from harness_server.tools.tool import Context, Proposal, Tool, ToolError
from harness_server.tools.toolbox import Toolbox
from harness_server.workspace.tree import UnsafeIgnoreFile

T = TypeVar("T")


class CallConfig(Struct, frozen=True):
    """The settings, permissions and environment that apply to a tool call at the moment it is evaluated."""

    policy: Policy
    env: Mapping[str, str]
    redactor: Redactor
    sandbox_config: SandboxConfig
    expiry_minutes: float | None
    agents: Mapping[str, AgentSettings]
    session_id: str
    hooks: tuple[ActiveHook, ...] = ()
    resource_limits: ResourceLimits | None = None
    # Why the call would destroy something that no checkpoint holds. It then asks in every mode.
    not_undoable: str | None = None


class WithCallConfig(Protocol):
    async def __call__(self, work: Callable[[CallConfig], T]) -> T:
        """Loads the current `CallConfig` and passes it to `work`, both in one worker thread."""


class Allowed(Struct, frozen=True):
    """The gate's decision that a call may run, with all that is needed to run it."""

    call: OpenCall
    tool: Tool[Any]
    arguments: Any
    access: Access
    context: Context
    # The real paths that the call names, whether or not they exist.
    named: tuple[Path, ...]
    may_write: bool
    # If set, a change of git branch is attributed to this call and not to the user.
    may_switch_branch: bool = False
    # The paths that it may write by name, and those of them that exist and that it surely overwrites.
    targets: tuple[Path, ...] = ()
    overwrites: tuple[Path, ...] = ()


class NeedsApproval(Struct, frozen=True):
    verdict: Verdict
    # The proposal's fingerprint also covers the access, and whether the call would be sandboxed.
    proposal: Proposal
    access: Access
    # The allow rules to offer with the scope `folder`.
    folder_grants: tuple[str, ...] = ()


class Refused(Struct, frozen=True):
    status: CallStatus
    message: str


class HookPending(Struct, frozen=True):
    """The gate's decision that a `PreToolUse` hook must run before a call can be approved or started."""

    allowed: Allowed
    hook: ActiveHook
    needs_approval: bool


GateDecision = Allowed | NeedsApproval | Refused | HookPending

# Ends the fingerprint of a command that is approved only for the read-only sandbox.
_READ_ONLY = " read-only"
DENIAL_ADVICE = " Do without it, or tell the user what you need."
STALE = Refused(
    "error",
    "Not run: the target changed after the user was shown this call, so the approval no longer holds. "
    "Read it again, then make a new call.",
)


def evaluate(call: OpenCall, tools: Toolbox, config: CallConfig, context: Context) -> GateDecision:
    """Decides whether a call runs, is refused, or waits for approval or a hook. Does blocking reads only."""
    try:
        allowed, verdict = _check_permission(call, tools, config, context)
    except ToolError as error:
        return Refused("error", str(error))
    if verdict.action == "deny":
        return Refused("denied", f"Denied: {verdict.reason}.{DENIAL_ADVICE}")
    if refusal := messages.refusal(call.hook_results.values()):
        return Refused("denied", refusal)
    if hook := next_for_call(
        config.hooks,
        "PreToolUse",
        call.request.tool,
        call.request.arguments,
        call.hook_results,
        (context.folder, config.policy),
        allowed.access,
    ):
        return HookPending(allowed, hook, needs_approval=verdict.action != "allow")
    verdict = messages.apply_asks(verdict, call.hook_results.values())
    if verdict.action == "allow" and config.not_undoable:
        verdict = Verdict("ask", config.not_undoable, sandboxed=verdict.sandboxed)
    if verdict.action == "allow" and not call.approved:
        return _with_visibility(allowed, config.policy)
    try:
        proposal = _propose(allowed, config.policy)
    except (ToolError, UnsafeIgnoreFile) as error:
        return STALE if call.approved else Refused("error", str(error))
    sandbox = allowed.context.sandbox_config
    ordinary = digest(f"{allowed.access!a} {verdict.sandboxed} {proposal.fingerprint}".encode())
    fingerprint = ordinary + _READ_ONLY if sandbox and sandbox.read_only else ordinary
    if not call.approved:
        preview = proposal.preview
        # Only a diff has text that the model did not write itself.
        if preview.kind == "diff":
            preview = replace(preview, text=clean(config.redactor.redact_diff(preview.text)))
        proposal = replace(proposal, preview=preview, fingerprint=fingerprint)
        inputs = allowed.access, allowed.context.script, config.policy, allowed.tool.name
        return NeedsApproval(
            verdict, proposal, allowed.access, folder_grants(*inputs) if verdict.grants else ()
        )
    if fingerprint != call.fingerprint:
        if call.fingerprint == ordinary and config.policy.mode == "read-only":
            return Refused("denied", f"Denied: the session is now in read-only mode.{DENIAL_ADVICE}")
        return STALE
    allowed = replace(allowed, context=replace(allowed.context, approved=proposal.fingerprint))
    return _with_visibility(allowed, config.policy)


def access_of(call: OpenCall, tools: Toolbox, context: Context) -> Access | None:
    """Returns what a call would touch, or None if the call is malformed. Does blocking reads only."""
    try:
        tool = tools.find(call.request.tool)
        return tool.access(arguments.parse(tool, call.request.arguments), context)
    except ToolError:
        return None


def _with_visibility(allowed: Allowed, policy: Policy) -> Allowed:
    """Lets an allowed read or search show the files below its path, even outside the project."""
    if not isinstance(allowed.access, Read):
        return allowed
    visible = visibility_filter(policy, allowed.access.path)
    return replace(allowed, context=replace(allowed.context, may_show=visible))


def visibility_filter(policy: Policy, approved: Path | None = None) -> Callable[[Path], bool]:
    def allowed(path: Path) -> bool:
        return may_show(Path(os.path.realpath(path)) if os.path.islink(path) else path, policy, approved)

    return allowed


def _check_permission(
    call: OpenCall, tools: Toolbox, config: CallConfig, context: Context
) -> tuple[Allowed, Verdict]:
    request = call.request
    tool = tools.find(request.tool)
    if request.fault:
        raise ToolError(f"Not run. {request.fault}")
    parsed = arguments.parse(tool, request.arguments)
    access, script = tool.access(parsed, context), None
    written: Sequence[Path] = ()
    if isinstance(access, Command):
        if "shell" not in tools.offered:
            raise ToolError("This session has no shell tool, so it can run no command.")
        script = analysis.analyse(access.text, access.cwd, config.policy.user_home)
        if config.policy.no_sandbox:
            _distrust_project_programs(script, config)
        if config.policy.tmp and access.sandbox:
            _follow_links_in_tmp(script, config.policy.tmp)
        named, may_write = (access.cwd, *script.paths), not script.read_only
        written = targets.of_script(script)
    elif isinstance(access, Edits | SaveSkill):
        named, may_write = access.paths, True
    elif isinstance(access, Outside) and tool.run and not tool.remote:
        named, may_write, written = (), True, targets.of_arguments(parsed, context.folder)
    else:
        named = (access.path,) if isinstance(access, Read | Edit) else ()
        # Undo and checks do not cover the session's /tmp.
        may_write = isinstance(access, Edit) and not config.policy.in_private_tmp(access.path)
    verdict = decide(access, config.policy, tool.name, script)
    verdict = with_argument_rules(verdict, config.policy, tool.name, call.request.arguments)
    sandbox = config.sandbox_config if verdict.sandboxed else None
    if call.approved and config.policy.mode != "read-only" and _READ_ONLY not in (call.fingerprint or ""):
        # It was approved for the ordinary sandbox, and has come to count as harmless since.
        verdict = replace(verdict, read_only=False)
    if sandbox and script and verdict.read_only:
        sandbox = read_only_sandbox.restrict(sandbox, config.policy, script, call.approved)
    context = replace(context, access=access, script=script, sandbox_config=sandbox)
    if verdict.read_only:
        return Allowed(call, tool, parsed, access, context, named, may_write=False), verdict
    switches = isinstance(access, Outside) or bool(
        script and (script.uncertainty or targets.runs_git(script))
    )
    allowed = Allowed(call, tool, parsed, access, context, named, may_write, switches, tuple(written))
    return replace(allowed, overwrites=tuple(targets.overwritten(script))) if script else allowed, verdict


def _distrust_project_programs(script: Script, config: CallConfig) -> None:
    """Stops programs inside the project from counting as read-only, since the model can rewrite them."""
    search = os.pathsep.join(str(script.cwd / each) for each in config.env.get("PATH", "").split(os.pathsep))
    ours = {config.policy.root, *config.policy.added}
    for part in (part for part in script.parts if part.read_only):
        found = (shutil.which(words[0].text, path=search) for words in part.layers if words)
        if any(path and not ours.isdisjoint(Path(os.path.realpath(path)).parents) for path in found):
            part.read_only = False


def _follow_links_in_tmp(script: Script, tmp: PrivateTmp) -> None:
    """Makes a command's paths follow the links in the session's /tmp, which the analysis cannot see."""

    def followed(path: Path) -> Path:
        return tmp.name_of(tmp.resolve(path)) if tmp.covers(path) else path

    for part in script.parts:
        part.uses = [replace(use, path=followed(use.path)) for use in part.uses]


def _propose(allowed: Allowed, policy: Policy) -> Proposal:
    access = allowed.access
    try:
        return allowed.tool.propose(allowed.arguments, allowed.context)
    except ToolError:
        if not isinstance(access, Read | Edit | Patch) or all(
            may_show(path, policy) for path in allowed.named
        ):
            raise
    # The error could quote a file that the model needs approval to read, so the user is asked first.
    shown = msgspec.json.format(msgspec.json.encode(allowed.call.request.arguments)).decode()
    return Proposal(Preview("text", f"{allowed.tool.name} {shown}"))
