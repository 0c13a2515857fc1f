"""A blocking hook works as people write it: converted with its arguments, with any tool name or output."""

import json
import os
import subprocess
import tomllib

import pytest
from click.testing import CliRunner

from harness_cli.commands.hooks import convert
from harness_protocol.values import Hook
from harness_server.hooks.matching import ActiveHook
from harness_server.hooks.output import interpret
from harness_server.hooks.payload import parts_of


def converted(tmp_path, *handlers):
    (path := tmp_path / "settings.json").write_text(
        json.dumps({"hooks": {"PreToolUse": [{"hooks": handlers}]}})
    )
    result = CliRunner().invoke(convert, [str(path)], catch_exceptions=False)
    return [hook["command"] for hook in tomllib.loads(result.stdout)["hooks"]], result.stderr


def test_each_argument_reaches_the_program_as_it_is_written(tmp_path):
    (root := tmp_path / "it's $a project").mkdir()
    (script := root / "my guard.sh").write_text("#!/bin/sh\nprintf '<%s>' \"$@\"")
    script.chmod(0o755)
    literal = ["a b", "", "$HOME", "`ls`", "it's", "*", "a;b", "~", "é\\\n"]
    handlers = [
        {"command": "${CLAUDE_PROJECT_DIR}/my guard.sh", "args": [*literal, "--in=${CLAUDE_PROJECT_DIR}/x"]},
        {"command": "${CLAUDE_PROJECT_DIR}/my guard.sh", "args": []},
    ]
    commands, warnings = converted(tmp_path, *handlers)
    env = {"PATH": os.defpath, "CLAUDE_PROJECT_DIR": str(root)}
    printed = [subprocess.check_output(["bash", "-c", each], env=env).decode() for each in commands]
    assert printed == ["".join(f"<{each}>" for each in (*literal, f"--in={root}/x")), "<>"]
    assert warnings == ""


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"args": "guard.py"}, "list of strings"),
        ({"args": ["${CLAUDE_PLUGIN_ROOT}/guard.py"]}, "only a plugin"),
        ({"shell": "powershell"}, "only bash"),
    ],
)
def test_a_hook_that_would_run_something_else_is_left_out(tmp_path, more, cause):
    commands, warnings = converted(tmp_path, {"command": "python3"} | more, {"command": "true"})
    assert (commands, cause in warnings) == (["true"], True)


@pytest.mark.parametrize(
    ("matcher", "tool", "other"),
    [
        ("bash", "shell", "job"),
        ("edit|write", "write_file", "read_file"),
        ("MultiEdit", "edit_file", "write_file"),
        ("^bash$", "shell", "job"),
        ("mcp__files", "mcp__files__write", "mcp__filesystem__write"),
        ("Bash | mcp__files__.*", "shell", "job"),
    ],
)
def test_a_matcher_takes_the_names_that_a_rule_takes(matcher, tool, other):
    hook = ActiveHook(Hook("PreToolUse", "true", matcher), False)
    assert [hook.matches(parts_of("PreToolUse", each, {})[0].names) for each in (tool, other)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("stdout", "decision"),
    [
        ('{"hook_specific_output": {"permission_decision": "deny"}}', "deny"),
        ('checking\n{"decision": "block"}\ndone', "failed"),
        ('result: {"permissionDecision": "deny"}', "failed"),
    ],
)
def test_a_denial_never_counts_as_approval(stdout, decision):
    assert interpret({"hook_event_name": "PreToolUse", "tool_input": {}}, 0, stdout, "").decision == decision
