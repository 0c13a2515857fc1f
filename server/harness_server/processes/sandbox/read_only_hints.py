"""Explains to the model when a command failed because it ran in the read-only sandbox."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.processes.sandbox import hints, probe, read_only_env
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.processes.sandbox.layout import View
from harness_server.processes.sandbox.read_only import ReadOnlyLayout

_ABOUT_PROCESSES = lazy_regex(r"(?:^|[;&|(])\s*(?:ps|pgrep|pkill|kill|killall|lsof|ss|netstat)\b", re.M)
_LISTS_VARIABLES = lazy_regex(
    r"(?:^|[;&|(])\s*(?:env|printenv|set|export(?: -p)?)\s*(?:$|[;&|)>])|environ\b(?![.\[])", re.M
)
_READ_ONLY = lazy_regex(rf"{hints.READ_ONLY.pattern}|readonly database|sandbox protects", re.IGNORECASE)
_PATH = lazy_regex(r"(?<![\w./:~])(?:~|\$HOME|\.\.)?/[\w.@+/-]+")
_MAX_PATHS = 50
_WRITES = "it allows writes only to throwaway folders, such as $TMPDIR"


def failure_hint(
    config: SandboxConfig, env: Mapping[str, str], cwd: Path, command: str, output: str, failed: bool
) -> str | None:
    """Returns a note for the model if the read-only sandbox is the likely cause of an error. Blocks."""
    assert config.read_only
    # A pipe hides a failing status. The same words in the middle of a long output are more likely data.
    errors = output if failed else "\n".join(output.splitlines()[-hints.LAST_LINES :])
    by_name = "To ask the user for it, use read_file."
    advice = "Do without it, or say in your answer what should be run."
    history = next((each for each in config.denied() if each.path.match("*.git/objects")), None)
    # Git gives no reason when it cannot stash.
    if _READ_ONLY.search(errors) or (failed and re.search(r"\bgit stash\b(?! list| show)", command)):
        cause = _WRITES
    elif history and "fatal: " in errors:
        cause = f"it hides git's history from this command, since that may hold what {history.rule} covers"
        advice = "Run git in a call of its own."
    elif denial := hints.denied_in_output(config, output):
        cause = f"{denial.rule} covers {clean(str(denial.path))}"
        if not denial.needs_approval:
            return f"It ran in the read-only sandbox, and {cause}. Do without it."
        advice = by_name
    elif _missed_variable(env, command, output if failed else ""):
        cause = "it has only tools' settings and the variables that the command names, and no secrets"
        advice = 'Name a variable to get it, as in NAME="$NAME" command.'
    elif hints.NO_NETWORK.search(errors):
        cause = "it has no network, and cannot reach this session's servers"
    elif _ABOUT_PROCESSES.search(command):
        cause = "it cannot see or stop this session's jobs, which a plain `ps` or the job tool lists"
    elif path := _hidden_path(config, env, cwd, command if failed else "", errors):
        cause, advice = f"it hides {clean(path)}, which is outside the project", by_name
    elif probe.MACOS and hints.NO_PRIVILEGE.search(errors):
        cause = _WRITES
    else:
        return None
    if config.read_only.can_escalate:
        advice = "If the task needs that, call shell again with escalate: true, which asks the user."
    return f"It ran in the read-only sandbox: {cause}. {advice}"


def _missed_variable(env: Mapping[str, str], command: str, errors: str) -> bool:
    withheld = set(read_only_env.withheld(env, command))
    named = withheld.intersection(re.findall(r"\w{3,}", errors))
    return bool(withheld and (named or _LISTS_VARIABLES.search(command)))


def _hidden_path(
    config: SandboxConfig, env: Mapping[str, str], cwd: Path, command: str, output: str
) -> str | None:
    """Returns a path that exists, but that the command was told does not."""
    lines = [line for line in output.splitlines() if hints.NOT_THERE.search(line) or "cannot" in line.lower()]
    if not lines or not (names := _PATH.findall("\n".join([*lines, command]))[:_MAX_PATHS]):
        return None
    layout = ReadOnlyLayout(config, env, private_tmp=not probe.MACOS)
    for name in names:
        path = os.path.realpath(cwd / re.sub(r"^(~|\$HOME)", lambda _: str(config.user_home), name))
        if os.path.exists(path) and layout.view(Path(path)) in (View.MASK, View.HIDE):
            return path
    return None
