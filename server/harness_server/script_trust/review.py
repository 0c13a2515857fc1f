"""Describes changed scripts to the user who is asked to approve them."""

from collections.abc import Sequence
from pathlib import Path

from harness_server.common.file_list import readable_list
from harness_server.permissions.policy import Policy
from harness_server.redaction import Redactor
from harness_server.script_trust.script import ScriptFile
from harness_server.script_trust.trust import ScriptTrust
from harness_server.tools.files import diffs

# Allow rules and grants name what may run as `unsandboxed.checks`, `unsandboxed.mcp-NAME` and so on.
RULE = "unsandboxed"


def is_allowed(rule: str, policy: Policy) -> bool:
    return policy.mode == "full-access" or any(policy.tool_rule("allow", name) for name in (rule, RULE))


def describe_changes(scripts: Sequence[ScriptFile], root: Path | None) -> str:
    return f"{readable_list([each.path for each in scripts], root)} changed while a model was working"


def diff(scripts: Sequence[ScriptFile], trust: ScriptTrust, root: Path, redactor: Redactor) -> str:
    """Returns a redacted diff of the scripts against their last approved versions. Blocking I/O."""

    def diff_one(script: ScriptFile) -> str:
        name = script.path.removeprefix(f"{root}/")
        if script.text is None:
            return f"Binary or large file {name} differs\n"
        return diffs.unified(name, trust.approved_text(script), script.text, redactor)

    return redactor.redact_diff("".join(map(diff_one, scripts)))
