"""The permission decision: a pure function from a requested access and a policy to a verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness_server.common.text import clean
from harness_server.permissions import path_rules
from harness_server.permissions.access import (
    Access,
    ChangedServer,
    Command,
    Consent,
    Edit,
    Edits,
    Fetch,
    Internal,
    Outside,
    Patch,
    Read,
    Recall,
    Remember,
    SaveSkill,
    Unsandboxed,
)
from harness_server.permissions.command_rules import decide_command
from harness_server.permissions.fetch_rules import decide_fetch
from harness_server.permissions.paths import within
from harness_server.permissions.policy import Policy, Verdict, by_rule
from harness_server.permissions.private_tmp import TMP
from harness_server.permissions.rules import Action
from harness_server.permissions.shell.analysis import analyse
from harness_server.permissions.shell.script import Script
from harness_server.settings.tool_names import editing_as

_MAX_REASONS = 5


def decide(access: Access, policy: Policy, tool: str = "", script: Script | None = None) -> Verdict:
    """Allows, denies or asks about an access. Pure, unless a command has no `script` and must be analysed."""
    if isinstance(access, Patch):
        named = ((path, (tool, *editing_as(other, path.name))) for path, other in access.as_tools)
        return _strictest([decide(Edit(path), policy, _ruled(names, policy)) for path, names in named])
    if isinstance(access, Edits):
        return _strictest([decide(Edit(path), policy, tool) for path in access.paths])
    if isinstance(access, Edit):
        tool = _ruled(editing_as(tool, access.path.name), policy)
    # Shell rules apply to a command whichever tool runs it, and only they can allow it.
    names = (tool, "shell") if isinstance(access, Command) else (tool,)
    if isinstance(access, Outside) and access.alias:
        names = tool, access.alias
    if denial := _tool_name_verdict("deny", names, policy):
        return denial
    verdict = _decide_access(access, policy, names[-1], script)
    if verdict.action == "deny":
        return verdict
    if policy.confined and (violation := _confinement_violation(access, verdict, policy)):
        return Verdict("deny", violation)
    if asking := _tool_name_verdict("ask", names, policy):
        also = f", and {verdict.reason}" if isinstance(access, ChangedServer) else ""
        read_only = verdict.read_only and policy.mode == "read-only"
        return replace(asking, reason=asking.reason + also, sandboxed=verdict.sandboxed, read_only=read_only)
    if isinstance(access, Edit) and policy.write_set is not None and not policy.in_private_tmp(access.path):
        planned = any(glob.covers(access.path) for glob in policy.write_set)
        return verdict if planned else _ask_outside_plan(access, verdict, policy)
    return verdict


def with_argument_rules(verdict: Verdict, policy: Policy, tool: str, arguments: Mapping[str, Any]) -> Verdict:
    """Tightens a verdict by the rules that pick calls by an argument, as `tool(skill name=deploy)` does."""
    calls = tuple(f"{tool} {name}={value}" for name, value in arguments.items() if len(str(value)) < 200)
    ruled = _tool_name_verdict("deny", calls, policy) or _tool_name_verdict("ask", calls, policy)
    if not ruled or verdict.action == "deny":
        return verdict
    return replace(verdict, action=ruled.action, reason=ruled.reason, rule=ruled.rule, grants=())


def _ruled(tools: tuple[str, ...], policy: Policy) -> str:
    """Of the tools that an edit counts as, returns the one that the strictest rule names."""
    actions: tuple[Action, ...] = ("deny", "ask", "allow")
    return next((tool for action in actions for tool in tools if policy.tool_rule(action, tool)), tools[0])


def _strictest(verdicts: list[Verdict]) -> Verdict:
    if denial := next((each for each in verdicts if each.action == "deny"), None):
        return denial
    if not (asking := [each for each in verdicts if each.action == "ask"]):
        return verdicts[0] if verdicts else Verdict("allow", "it writes nothing")
    reasons = list(dict.fromkeys(each.reason for each in asking))
    more = f"; and {len(reasons) - _MAX_REASONS} more" if len(reasons) > _MAX_REASONS else ""
    grants = tuple(dict.fromkeys(grant for each in asking for grant in each.grants))
    grantable = all(each.grants for each in asking) and not more
    return Verdict("ask", "; ".join(reasons[:_MAX_REASONS]) + more, grants=grants if grantable else ())


def _tool_name_verdict(action: Action, names: tuple[str, ...], policy: Policy) -> Verdict | None:
    ruled = ((policy.tool_rule(action, name), name) for name in names)
    return next((by_rule(rule, f"the {name} tool") for rule, name in ruled if rule), None)


def _confinement_violation(access: Access, verdict: Verdict, policy: Policy) -> str | None:
    match access:
        case Command() if not verdict.sandboxed:
            return "this session runs commands only in the sandbox"
        case Outside(where, invited=False):
            return f"this session is confined to its project, and the call would run in {where}"
        case Read(path) if within(path, policy.spill):
            return None
        case Read(path) | Edit(path) if not (within(path, policy.root) or policy.in_private_tmp(path)):
            return (
                f"{path_rules.show(path, policy)} is outside the project, to which this session is confined"
            )
    return None


def _ask_outside_plan(edit: Edit, verdict: Verdict, policy: Policy) -> Verdict:
    reason = f"{path_rules.show(edit.path, policy)} is not among what the plan writes at this point"
    return Verdict("ask", f"{reason}, and {verdict.reason}" if verdict.action == "ask" else reason)


def may_show(path: Path, policy: Policy, approved: Path | None = None) -> bool:
    """Whether a search result may include this file. `approved` is a search root that was allowed."""
    if policy.in_private_tmp(path):
        path, approved = policy.name_of(path), policy.name_of(approved or TMP)
    elif within(path, policy.state):
        return within(path, policy.spill)
    if policy.hides(path):
        return False
    if approved and not within(path, approved):
        approved = None
    for rule in policy.restrictions("read"):
        glob = path_rules.rule_glob(rule, policy)
        # Approving the search root satisfies the ask rules on it, but not those on deeper paths.
        if glob.covers(path) and not (rule.action == "ask" and approved and glob.covers(approved)):
            return False
    if policy.mode == "full-access" or path == approved or path in policy.readable:
        return True
    guards = list(path_rules.guards_on(path, False, policy, (approved or policy.root, *policy.added)))
    return not guards or path_rules.allowing_rule(path, False, guards, policy) is not None


def _decide_access(access: Access, policy: Policy, tool: str, script: Script | None) -> Verdict:
    assert not isinstance(access, Edits)
    match access:
        case Internal():
            return Verdict("allow", "it touches only what the session owns")
        case Recall():
            return Verdict("allow", "it only reads the project's memory")
        case Remember():
            return _decide_note(policy, tool)
        case Unsandboxed(reason, rule):
            return Verdict("ask", reason, grants=(rule,))
        case ChangedServer():
            usual = _decide_outside(access, policy, tool)
            asking = Verdict("ask", access.reason, grants=(*usual.grants, access.rule))
            return usual if usual.action == "deny" else asking
        case Outside():
            return _decide_outside(access, policy, tool)
        case Fetch():
            return decide_fetch(access, policy, tool)
        case SaveSkill():
            return _decide_skill(access, policy, tool)
        case Consent(reason):
            return Verdict("ask", reason)
        case Command():
            script = script or analyse(access.text, access.cwd, policy.user_home)
            return decide_command(access, script, policy, tool)
        case Read(path) if within(path, policy.spill):
            return Verdict("allow", "the file is the session's own output")
        case Read(path) | Edit(path) if within(path, policy.state) and not policy.in_private_tmp(path):
            return Verdict("deny", "the daemon's own state is closed to tools in every mode")
        case Read(path) | Edit(path) if policy.hides(path):
            return Verdict("deny", f"`sandbox.hidden` covers {path_rules.show(path, policy)}")
        case Edit(path) if policy.project and within(path, policy.project) and not within(path, policy.root):
            own = clean(str(policy.root / path.relative_to(policy.project)))
            return Verdict("deny", f"this session works in a worktree, where that file is {own}")
        case Read() | Edit():
            return _decide_file(access.path, isinstance(access, Edit), policy, tool)


def _decide_outside(access: Outside, policy: Policy, tool: str) -> Verdict:
    if policy.mode == "read-only":
        return Verdict("deny", f"the session is in read-only mode, and the call would run in {access.where}")
    if rule := policy.tool_rule("allow", tool):
        return by_rule(rule, f"the {tool} tool")
    if policy.mode == "full-access" or access.invited:
        return Verdict("allow", f"calls to {access.where} run in {policy.mode} mode")
    return Verdict("ask", f"it runs in {access.where}, outside the sandbox", grants=(tool,))


def _decide_skill(save: SaveSkill, policy: Policy, tool: str) -> Verdict:
    edits = (decide(Edit(path), policy, tool) for path in save.paths)
    always = Verdict("ask", "later sessions will follow a saved skill, so saving one always needs approval")
    return next((verdict for verdict in edits if verdict.action == "deny"), always)


def _decide_note(policy: Policy, tool: str) -> Verdict:
    if policy.mode == "read-only":
        return Verdict("deny", "the session is in read-only mode")
    if rule := policy.tool_rule("allow", tool):
        return by_rule(rule, f"the {tool} tool")
    if policy.mode == "ask":
        return Verdict("ask", "changes to the project's notes need approval in ask mode", grants=(tool,))
    return Verdict("allow", f"changes to the project's notes run in {policy.mode} mode")


def _decide_file(path: Path, writes: bool, policy: Policy, tool: str) -> Verdict:
    private, path = policy.in_private_tmp(path), policy.name_of(path)
    shown = path_rules.show(path, policy)
    restriction = path_rules.restricting_rule(path, writes, policy)
    if writes and policy.mode == "read-only" and not (restriction and restriction.action == "deny"):
        return Verdict("deny", "the session is in read-only mode")
    if restriction:
        return by_rule(restriction, shown)
    if not writes and path in policy.readable:
        return Verdict("allow", "the file is part of the session's instructions")
    guards = list(
        path_rules.guards_on(path, writes, policy, (TMP if private else policy.root, *policy.added))
    )
    rule = path_rules.allowing_rule(path, writes, guards, policy)
    if rule := rule or (None if guards else policy.tool_rule("allow", tool)):
        return by_rule(rule, shown)
    if policy.mode == "full-access":
        return Verdict("allow", "the session is in full-access mode")
    if guards:
        why = " and ".join(guard.reason for guard in guards)
        return Verdict("ask", f"the path {shown} {why}", grants=(path_rules.grant_for(path, writes, policy),))
    if private:
        return Verdict("allow", "the file is in the session's own /tmp")
    if writes and policy.mode != "sandbox-edit":
        return Verdict("ask", "edits need approval in ask mode", grants=("edit(**)",))
    return Verdict("allow", f"{'edits' if writes else 'reads'} in the project run in {policy.mode} mode")
