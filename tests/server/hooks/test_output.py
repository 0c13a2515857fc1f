from pathlib import Path

import pytest

from harness_protocol.errors import InvalidParams
from harness_protocol.values import Hook
from harness_server.hooks.matching import ActiveHook
from harness_server.hooks.output import HookOutput, interpret
from harness_server.hooks.payload import parts_of
from harness_server.settings.validate import validate


@pytest.mark.parametrize(
    ("event", "status", "stdout", "decision"),
    [
        ("PreToolUse", 0, "", "pass"),
        ("PreToolUse", 0, "looks fine\n{not json", "pass"),
        ("PreToolUse", 0, '{"tool_name": "Bash"}', "pass"),
        ("PreToolUse", 0, '{"decision": "approve"}', "pass"),
        ("PreToolUse", 0, '{"decision": "block"}', "deny"),
        ("PreToolUse", 0, 'checking\n{"permissionDecision": "deny"}', "deny"),
        (
            "PreToolUse",
            0,
            '{"decision": "block", "hookSpecificOutput": {"permissionDecision": "allow"}}',
            "deny",
        ),
        ("PreToolUse", 0, '{"hookSpecificOutput": {"permissionDecision": "Deny"}}', "failed"),
        ("PreToolUse", 0, '{"hookSpecificOutput": {"updatedInput": {"command": "ls"}}}', "failed"),
        ("PreToolUse", 0, '{"hookSpecificOutput": {"updatedInput": {"command": "rm x"}}}', "pass"),
        ("PreToolUse", 0, '{"decision": "block"', "failed"),
        ("PreToolUse", -9, "", "failed"),
        ("PostToolUse", 2, "", "block"),
        ("Stop", 0, '{"continue": false, "decision": "block"}', "stop"),
        ("SessionStart", 2, "", "failed"),
    ],
)
def test_decisions(event, status, stdout, decision):
    question = {"hook_event_name": event, "tool_input": {"command": "rm x"}}
    assert interpret(question, status, stdout, "").decision == decision


def test_context_and_message_come_with_any_decision():
    stdout = '{"systemMessage": "m", "hookSpecificOutput": {"additionalContext": "c"}}'
    assert interpret({"hook_event_name": "PostToolUse"}, 0, stdout, "") == HookOutput("pass", "", "c", "m")


@pytest.mark.parametrize(
    ("matcher", "tool", "matches"),
    [
        ("*", "job", True),
        ("Edit|MultiEdit|Write", "write_file", True),
        ("edit_file", "edit_file", True),
        ("Edit", "mcp__notes__Edit", False),
        ("mcp__notes__.*", "mcp__notes__Edit", True),
        ("^Bash$", "shell", True),
    ],
)
def test_matchers(matcher, tool, matches):
    assert (
        ActiveHook(Hook("PreToolUse", "true", matcher), False).matches(
            parts_of("PreToolUse", tool, {})[0].names
        )
        is matches
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"event": "PreTool"}, '"PreToolUse"'), ({"matcher": "Bash("}, "regular expression")],
)
def test_a_bad_hook_is_an_error_and_is_not_silently_skipped(fields, named):
    with pytest.raises(InvalidParams, match=named):
        validate({"hooks": [{"event": "PreToolUse", "command": "true"} | fields]}, Path("config.toml"))
