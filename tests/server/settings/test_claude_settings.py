"""A Claude Code settings file keeps its meaning, and what cannot is named."""

import json
from pathlib import Path

import pytest

from harness_protocol.errors import InvalidParams
from harness_protocol.values import Hook
from harness_server.settings import claude_settings

FILE = Path("/home/u/.claude/settings.json")


def convert(of_user=False, **settings):
    return claude_settings.convert(json.dumps(settings), FILE, of_user=of_user)


def test_a_restriction_covers_what_it_does_in_claude_code():
    meanings = {
        "Read(./private/**)": ("read(**/private/**)",),
        "Read(.env)": ("read(**/.env)",),
        "Edit(src/gen/**)": ("edit(src/gen/**)",),
        "Edit(/docs/**)": ("edit(./docs/**)", "edit(/docs/**)"),
        "Read(//etc/x)": ("read(/etc/x)",),
        "Read(~/**)": ("read(~/**)",),
        "Bash(git push:*)": ("shell(git push *)", "shell(git push:*)"),
        "Bash(curl *|sh)": ("shell(curl * | sh)",),
        "Bash(run_in_background:true)": ("tool(shell background=true)",),
        "WebFetch(domain:*.a.test)": ("fetch(*.a.test)", "network(*.a.test)"),
        "mcp__files__*": ("mcp__files__*",),
        "Skill(deploy *)": ("tool(skill name=deploy)",),
    }
    assert {rule: convert(permissions={"deny": [rule]}).deny for rule in meanings} == meanings
    own = convert(True, permissions={"ask": ["Read(/x/y)"], "allow": ["Edit(src/**)", "Edit(/x)"]})
    assert own.ask == ("read(/home/u/.claude/x/y)", "read(/x/y)")
    assert own.allow == ("edit(src/**)", "edit(/home/u/.claude/x)")


def test_a_rule_that_is_not_understood_is_named_and_spares_the_others():
    rules = ["Read(!a)", 7, "Agent(model:opus)", "Raed(x)", "Frobnicate", "Read(caf\ufffd)", "Bash"]
    found = convert(permissions={"deny": rules, "denny": ["Edit"], "allow": ["*"]}, deny=["Read"])
    assert (found.deny, found.allow, len(found.unenforced), len(found.unconverted)) == (("shell",), (), 8, 1)
    with pytest.raises(InvalidParams, match="not valid JSON"):
        claude_settings.convert('{"permissions": {"deny": ["Read",]}}', FILE)


def test_a_hook_keeps_its_time_limit_its_condition_and_its_switch():
    handlers = [{"command": "a"}, {"command": "b", "async": True}, {"command": "c", "if": "Edit(*.py)"}]
    hooks = {event: [{"hooks": handlers}] for event in ("PostToolUse", "UserPromptSubmit", "FileChanged")}
    found = convert(hooks=hooks)
    assert found.hooks[:4] == (
        Hook("PostToolUse", "a", timeout=600),
        Hook("PostToolUse", "b", timeout=3600, background=True),
        Hook("PostToolUse", "c", timeout=600, when="Edit(*.py)"),
        Hook("UserPromptSubmit", "a", timeout=30),
    )
    assert [each.what for each in found.left_out] == ["a UserPromptSubmit hook", "the FileChanged hooks"]
    assert convert(hooks=hooks, disableAllHooks=True).hooks == ()
