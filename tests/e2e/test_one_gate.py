"""Whoever wrote a tool, and whichever session calls it, the same rules hold."""

import pytest

import harness
from harness import events
from support import tiny_mcp
from support.model_server import Reply, call
from support.subagents import SessionScripts


@pytest.mark.parametrize("denied", [False, True])
async def test_one_deny_rule_stops_every_kind_of_call(box, denied):
    """Without the rule each call leaves its file, which shows that the rule is what stopped it."""

    def write_note(path: str) -> None:
        """Write a note."""
        (box.project / path).touch()

    def calls(who):
        return [
            call("write_file", path=f"{who}-built-in", content=""),
            call("mcp__write__touch", path=str(box.project / f"{who}-mcp")),
            call("write_note", path=f"{who}-client"),
        ]

    box.configure('permissions.deny = ["*write*"]\n' * denied + tiny_mcp.settings("write"))
    scripts = SessionScripts(box.model)
    scripts("go", Reply(calls=[*calls("parent"), call("delegate", task="you try")]), "done")
    scripts("you try", Reply(calls=calls("child")), "tried")

    async with harness.connect(home=box.home) as client:
        parent = await client.create_session(box.project, mode="full-access", functions=[write_note])
        assert (await parent.run("go")).stop_reason == "done"
        child = await client.session((await parent.children())[0].session_id)
        log = [*await parent.events(), *await child.events()]

    results = [each for each in log if isinstance(each, events.ToolResult) and each.tool != "delegate"]
    assert [each.status for each in results] == ["denied" if denied else "ok"] * 6
    assert all(("the deny rule *write*" in each.output) == denied for each in results)
    assert len(list(box.project.iterdir())) == (0 if denied else 6)
