import json
import sys
from pathlib import Path

import pytest

from support.box import alive, eventually
from support.model_server import call
from support.subagents import answer_child, child_of, outputs

AGENT = Path(__file__).parents[4] / "support/acp_agent.py"


async def hand_over(box, task, more="", command=sys.executable, **params):
    args = json.dumps([str(AGENT), str(box.home / "agent.pid")])
    (box.home / "agent.pid").unlink(missing_ok=True)
    box.configure(f'[agents.other]\ncommand = "{command}"\nargs = {args}\n{more}')
    params = {"mode": "full-access"} | params
    parent = await box.session(call("delegate", task=task, agent="other"), "done", **params)
    await parent.send()
    return parent


async def test_starting_an_external_agent_asks_and_its_own_request_joins_the_queue(box):
    parent = await hand_over(box, "write", mode="sandbox-edit")

    first = await parent.next("approval_requested")
    assert "do not pass Harness's rules" in first["preview"]["text"]
    assert first["scopes"][1]["rule"] == "delegate.other"
    assert not (box.home / "agent.pid").exists()
    await parent.answer("allow")
    child = await child_of(parent)
    request = await answer_child(parent, "allow")
    await parent.next("turn_ended")

    assert "+made" in request["preview"]["text"]
    assert outputs(parent) == [("ok", 'allow_once\n\n[It changed: ["made.txt"]]')]
    [result] = parent.all("tool_result")
    assert (result["cost"], result["usage"]["input_tokens"]) == (0.25, 7)
    assert [status for status, _ in outputs(child)] == ["ok"]
    assert (await child.rpc.error("session/send", session_id=child.id, text="more")).kind == "outside_agent"
    await parent.call("undo")
    assert not (box.project / "made.txt").exists()


async def test_a_denial_reaches_the_agent(box):
    parent = await hand_over(box, "write")

    await answer_child(parent, "deny")
    await parent.next("turn_ended")

    assert outputs(parent)[0][1].startswith("reject_once\n\n[Denied: 1 of its calls.")
    assert outputs(parent)[0][1].endswith("denied by the user (owner)]")


@pytest.mark.parametrize("agents", ['[agents.other]\ncommand = "true"', ""])
async def test_the_argument_is_offered_only_if_there_is_an_agent_to_name(box, agents):
    box.configure(agents)
    await (await box.session("hello", tools=["delegate"])).turn()
    [tool] = box.model.requests[-1].body["tools"]
    assert ("agent" in tool["function"]["parameters"]["properties"]) == bool(agents)


@pytest.mark.parametrize(
    ("more", "mode"), [("", "read-only"), ('[permissions]\ndeny = ["delegate.other"]', "full-access")]
)
async def test_read_only_and_a_deny_rule_keep_the_agent_from_starting(box, more, mode):
    parent = await hand_over(box, "write", more, mode=mode)

    await parent.next("turn_ended")
    assert outputs(parent)[0][0] == "denied"
    assert not (box.home / "agent.pid").exists()


async def test_the_agent_gets_the_task_alone_and_only_the_keys_that_are_passed(box):
    box.write("AGENTS.md", "A house rule.\n")
    env = box.env | {"OPENAI_API_KEY": "one", "ANTHROPIC_API_KEY": "two"}
    parent = await hand_over(box, "tell", 'pass_env = ["OPENAI_API_KEY"]', env=env)
    await parent.next("turn_ended")

    report = json.loads(outputs(parent)[0][1])
    assert report["keys"] == ["OPENAI_API_KEY"]
    assert report["received"][1:] == [
        {"cwd": str(box.project), "mcpServers": []},
        {"sessionId": "s", "prompt": [{"type": "text", "text": "tell"}]},
    ]
    assert report["read"]["error"]["code"] == -32601


async def test_a_secret_in_its_report_is_hidden(box):
    secret = "not-a-real-token-8271"
    parent = await hand_over(box, "leak", env=box.env | {"MY_TOKEN": secret})
    child = await child_of(parent)
    await parent.next("turn_ended")

    assert "MY_TOKEN" in outputs(parent)[0][1]
    assert secret[:9] not in json.dumps([child.events, child.deltas("text"), parent.events])


@pytest.mark.parametrize(
    ("task", "options", "report"),
    [
        ("any", {"command": "no-such-agent"}, "'no-such-agent' was not found"),
        (
            "write, then quit",
            {},
            "exited with status 1 before it finished. a banner that is not JSON\nout of memory",
        ),
        ("hang", {"limits": {"minutes": 0.02}}, "limits.minutes"),
    ],
)
async def test_a_failure_names_its_cause(box, task, options, report):
    parent = await hand_over(box, task, **options)

    result = await parent.next("tool_result")

    assert result["status"] == "error"
    assert report in result["output"]
    assert (await parent.rpc.call("approval/list"))["approvals"] == []


async def test_cancel_ends_the_agent_and_what_it_wrote_can_be_undone(box):
    parent = await hand_over(box, "write, then hang")
    child = await child_of(parent)
    await answer_child(parent, "allow")
    await child.rpc.until(lambda: any("So far" in each["text"] for each in child.deltas("text")))

    await parent.call("cancel")

    await child.next("turn_ended")
    assert "So far" in child.all("assistant_message")[-1]["text"]
    assert not alive((box.home / "agent.pid").read_text())
    await parent.call("undo")
    assert not (box.project / "made.txt").exists()


async def test_the_agent_dies_with_the_daemon_and_is_never_started_again(own_box):
    parent = await hand_over(own_box, "write")
    await parent.next("child_approval")
    pid = (own_box.home / "agent.pid").read_text()

    parent = await own_box.restart(parent)

    assert (await parent.next("turn_ended"))["stop_reason"] == "done"
    assert outputs(parent)[0][0] == "unknown"
    assert (await parent.rpc.call("approval/list"))["approvals"] == []
    assert (own_box.home / "agent.pid").read_text() == pid
    await eventually(lambda: not alive(pid))
