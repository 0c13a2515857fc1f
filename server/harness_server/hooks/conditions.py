"""Tests a hook's `when`, which is a permission rule, against a tool call."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness_protocol.params import ExplainCall
from harness_server.permissions import path_rules
from harness_server.permissions.access import Command
from harness_server.permissions.decide import decide, with_argument_rules
from harness_server.permissions.policy import Policy, Verdict
from harness_server.permissions.rules import Rule
from harness_server.settings import claude_rules
from harness_server.settings.tool_names import TOOL_MODULES
from harness_server.tools.builtin import fetch
from harness_server.tools.tool import ToolError


def holds(when: str, call: Mapping[str, Any], names: Sequence[str], folder: Path, policy: Policy) -> bool:
    """Whether the rule covers a call, given as a hook's input. In doubt it does. Does blocking I/O."""
    try:
        rules = tuple(Rule("deny", text, "a hook") for text in claude_rules.convert(when, restricts=True))
        policy = replace(policy, mode="full-access", rules=rules, confined=False, write_set=None)
        return any(_covers(rule, call, names, folder, policy) for rule in rules)
    except (ValueError, ToolError):
        return True


def _covers(rule: Rule, call: Mapping[str, Any], names: Sequence[str], folder: Path, policy: Policy) -> bool:
    given, tool = call["tool_input"], call["harness_tool_name"]
    match rule.kind:
        case "shell" if "shell" in names:
            return decide(Command(str(given.get("command")), folder, True), policy, "shell").rule is not None
        case "read" | "edit" if any(TOOL_MODULES.get(name) == rule.kind for name in names):
            path = folder / str(given.get("file_path") or given.get("path") or ".")
            return path_rules.rule_glob(rule, policy).covers(path)
        case "fetch" if tool == fetch.TOOL.name and fetch.TOOL.explain:
            access = fetch.TOOL.explain(ExplainCall(subject=str(given.get("url"))), folder, policy.root)
            return decide(access, policy, tool).rule is not None
    by_argument = with_argument_rules(Verdict("allow"), policy, tool, given)
    return any(map(rule.names_tool, names)) or by_argument.rule is not None
