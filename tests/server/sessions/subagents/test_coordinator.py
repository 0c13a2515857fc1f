import asyncio
import json
import threading
from dataclasses import replace

import pytest

import harness
from support.box import alive, eventually
from support.model_server import Fail, Reply, call
from support.subagents import answer_child, child_of, outputs

WRITE = call("write_file", path="new.txt", content="hello\n")


def delegate(*tasks, **more):
    return Reply(calls=[call("delegate", task=task, **more) for task in tasks])


async def test_a_child_starts_afresh_and_its_report_and_cost_come_back(box, scripts):
    box.configure(provider="prices = { input = 1000000, output = 0 }")
    box.write("AGENTS.md", "Be brief.\n")
    box.write("a.txt", "the answer\n")
    scripts(
        "a private word",
        Reply(calls=[call("delegate", task="look")], usage=(1, 1)),
        Reply("ok", usage=(2, 1)),
    )
    scripts(
        "look", Reply(calls=[call("read_file", path="a.txt")], usage=(10, 1)), Reply("found", usage=(20, 1))
    )
    parent = await box.session()

    assert (await parent.turn("a private word"))["stop_reason"] == "awaiting_child"
    assert (await parent.next("turn_ended"))["stop_reason"] == "done"

    assert outputs(parent) == [("ok", "found")]
    first = scripts.requests("look")[0]
    assert "a private word" not in json.dumps(first)
    assert "Be brief." in first["messages"][1]["content"]
    assert {"delegate", "plan"}.isdisjoint(tool["function"]["name"] for tool in first["tools"])
    [child] = (await parent.rpc.call("session/list", parent_id=parent.id))["sessions"]
    assert (child["parent_id"], child["cost"], child["title"]) == (parent.id, 30, "look")
    assert (await parent.call("get"))["cost"] == (await parent.call("trace"))["totals"]["cost"] == 33
    assert [each["text"] for each in parent.deltas("tool_output")][:1] == ["read_file a.txt\n"]
    listed = (await parent.rpc.call("session/list", top_level=True))["sessions"]
    assert [info["session_id"] for info in listed] == [parent.id]

    await parent.call("delete")
    assert (await parent.rpc.call("session/list"))["sessions"] == []


async def test_children_run_side_by_side_and_report_in_the_order_of_their_calls(box, scripts):
    slow = threading.Event()
    calls = [
        call("delegate", task="one"),
        call("delegate", task="two"),
        call("delegate", task="x", role="nobody"),
    ]
    scripts("go", Reply(calls=[*calls, call("delegate", task="broken")]), "done")
    scripts("one", Reply("first", hold=slow))
    scripts("two", "second")
    scripts("broken", Fail(400, "no such model"))
    parent = await box.session()
    await parent.send()

    one, two = await child_of(parent), await child_of(parent)
    await two.next("turn_ended")
    assert (await one.call("get"))["status"] == "running"
    slow.set()
    await parent.next("turn_ended")

    first, second, unknown, broken = outputs(parent)
    assert (first, second) == (("ok", "first"), ("ok", "second"))
    assert unknown[0] == "error"
    assert "Use one of: explorer, reviewer." in unknown[1]
    assert broken[0] == "error"
    assert "no such model" in broken[1]


async def test_a_message_that_is_queued_for_a_child_does_not_cost_its_report(box, scripts):
    hold = threading.Event()
    scripts("go", delegate("look"), "done")
    scripts("look", Reply("the report", hold=hold), "noted")
    parent = await box.session()
    await parent.send()
    child = await child_of(parent)
    await child.next("turn_started")

    await child.send("one more thing")
    hold.set()

    await parent.next("turn_ended")
    assert outputs(parent) == [("ok", "the report\n\n[After a message from the user:]\nnoted")]


async def test_approvals_of_children_reach_the_parents_log_one_at_a_time(box, scripts):
    scripts("go", delegate("one", "two"), "done")
    scripts("one", call("write_file", path="one.txt", content="1"), "wrote")
    scripts("two", call("write_file", path="two.txt", content="2"), "wrote")
    parent = await box.session()
    await parent.send()

    allowed, denied = await answer_child(parent, "allow"), await answer_child(parent, "deny")
    await parent.next("turn_ended")

    assert [path.name for path in box.project.iterdir()] == [allowed["preview"]["path"].rpartition("/")[2]]
    assert allowed["session_id"] != denied["session_id"] != parent.id
    decisions = [each["event"].get("decision") for each in parent.all("child_approval")]
    assert decisions == [None, "allow", None, "deny"]


async def test_a_grant_for_the_session_covers_the_parent_and_its_subagents(box, scripts):
    scripts("go", delegate("one"), call("write_file", path="b.txt", content="b"), "done")
    scripts("one", WRITE, "wrote")
    parent = await box.session()
    await parent.send()

    await answer_child(parent, "allow", scope="session")

    assert (await parent.next("turn_ended"))["stop_reason"] == "done"
    assert not parent.all("approval_requested")
    assert (box.project / "b.txt").exists()


async def test_a_childs_changes_are_checked_and_undone_with_the_parents_turn(box, scripts):
    box.configure('[[checks]]\nname = "there"\ncommand = "test -f new.txt"')
    scripts("go", delegate("write"), "done")
    scripts("write", WRITE, "wrote")
    parent = await box.session(mode="full-access")
    await parent.send()

    assert (await parent.next("turn_ended"))["verdict"] == "verified"
    assert outputs(parent) == [("ok", 'wrote\n\n[It changed: ["new.txt"]]')]
    await parent.call("undo")
    assert not (box.project / "new.txt").exists()


async def test_undo_covers_a_file_that_children_took_turns_at(box, scripts):
    path, holds = box.write("a", "a\nb\nc\n"), {line: threading.Event() for line in "abc"}

    def edit(line):
        change = call("edit_file", path="a", old_string=line, new_string=line.upper())
        return Reply("now", [call("read_file", path="a"), change], hold=holds[line])

    scripts("go", delegate("one", "two"), "done")
    scripts("one", edit("b"), "edited")
    scripts("two", edit("a"), edit("c"), "edited")
    parent = await box.session(mode="full-access")
    await parent.send()
    one, two = await child_of(parent), await child_of(parent)
    for line, child in zip("abc", (two, one, two), strict=True):
        holds[line].set()
        while (await child.next("tool_result"))["tool"] != "edit_file":
            pass
    await parent.next("turn_ended")
    assert path.read_text() == "A\nB\nC\n"
    assert [said for _, said in outputs(parent)] == ['edited\n\n[It changed: ["a"]]'] * 2

    assert (await parent.call("undo"))["left"] == {}
    assert path.read_text() == "a\nb\nc\n"


async def test_cancel_ends_the_children_their_commands_and_their_approvals(box, scripts):
    box.configure('[permissions]\nask = ["write_file"]')
    scripts("go", delegate("sleep", "ask"))
    scripts("sleep", call("shell", command="echo $$ > pid; exec sleep 60"))
    scripts("ask", WRITE)
    parent = await box.session(mode="full-access")
    await parent.send()
    children = await child_of(parent), await child_of(parent)
    await parent.next("child_approval")
    pid = await eventually(
        lambda: (box.project / "pid").exists() and (box.project / "pid").read_text().strip()
    )
    assert (await parent.rpc.error("session/undo", session_id=parent.id)).kind == "busy"

    await parent.call("cancel")

    assert (await parent.next("turn_ended"))["stop_reason"] == "cancelled"
    assert [status for status, _ in outputs(parent)] == ["cancelled", "cancelled"]
    assert [(await child.call("get"))["stop_reason"] for child in children] == ["cancelled", "cancelled"]
    assert parent.all("child_approval")[-1]["event"]["decision"] == "cancelled"
    assert (await parent.rpc.call("approval/list"))["approvals"] == []
    assert not alive(pid)
    await parent.call("undo")
    assert not (box.project / "pid").exists()


@pytest.mark.parametrize("how", ["cancel", "delete"])
async def test_the_parent_goes_on_without_a_child_that_a_person_ends(box, scripts, how):
    scripts("go", delegate("ask"), "done")
    scripts("ask", WRITE)
    parent = await box.session()
    await parent.send()
    child = await child_of(parent)
    await parent.next("child_approval")

    await child.call(how)

    assert (await parent.next("turn_ended"))["stop_reason"] == "done"
    [(status, output)] = outputs(parent)
    assert status == "error"
    # Deleting cancels first, and the parent may see that cancel.
    assert "was cancelled" in output or (how == "delete" and "deleted" in output)


async def test_the_budget_is_shared_and_one_resume_renews_it_for_all(box, scripts):
    box.configure(provider="prices = { input = 1000000, output = 0 }")
    look = Reply(calls=[call("list_files")], usage=(3, 1))
    scripts("go", Reply(calls=[call("delegate", task="look")], usage=(6, 1)), Reply("done", usage=(1, 1)))
    scripts("look", look, look, Reply("seen", usage=(3, 1)))
    parent = await box.session(limits={"cost": 10})
    await parent.turn()

    paused = await parent.stopped()

    assert paused["stop_reason"] == "cost_limit"
    assert len(scripts.requests("look")) == 2
    await parent.call("resume")
    assert (await parent.next("turn_ended"))["stop_reason"] == "done"
    assert outputs(parent) == [("ok", "seen")]


@pytest.mark.parametrize("whom", ["parent", "child"])
async def test_what_was_spent_before_a_resume_is_not_counted_again(box, scripts, whom):
    asked, hold = threading.Event(), threading.Event()
    scripts("go", replace(delegate("dear", "cheap"), usage=(1, 1)), Reply("done", usage=(1, 1)))
    scripts("dear", Reply("seen", usage=(500, 1), hold=asked))
    looks = (Reply("hm", [call("list_files", glob=glob)], usage=(60, 1), hold=hold) for glob in "abc")
    scripts("cheap", *looks, Reply("seen too", usage=(1, 1)))
    parent = await box.session(limits={"tokens": 100})
    await parent.turn()
    dear, cheap = [await parent.rpc.attach(each["child_id"]) for each in parent.all("tool_started")]
    await eventually(lambda: scripts.requests("cheap"))
    asked.set()
    await dear.next("turn_ended")
    hold.set()

    for requests in (1, 3):
        while (stop := (await parent.stopped())["stop_reason"]) == "awaiting_child":
            pass
        assert (stop, len(scripts.requests("cheap"))) == ("token_limit", requests)
        await (parent if whom == "parent" else cheap).call("resume")

    while (stop := (await parent.stopped())["stop_reason"]) == "awaiting_child":
        pass
    assert (stop, outputs(parent)) == ("done", [("ok", "seen"), ("ok", "seen too")])


async def test_a_child_that_loops_fails_its_call(box, scripts):
    scripts("go", delegate("look"), "done")
    scripts("look", *[call("read_file", path="missing")] * 12)
    parent = await box.session()
    await parent.send()

    assert (await parent.next("turn_ended"))["stop_reason"] == "done"
    assert outputs(parent) == [("error", "The subagent went in circles, and was stopped.")]


async def test_a_childs_mode_follows_its_parents_and_is_never_wider(box, scripts):
    hold = threading.Event()
    scripts("go", delegate("write"), "done")
    scripts("write", Reply("now", calls=[WRITE], hold=hold), "refused")
    parent = await box.session(mode="sandbox-edit")
    await parent.send()
    child = await child_of(parent)
    await child.next("turn_started")

    refusal = await child.rpc.error("session/configure", session_id=child.id, mode="full-access")
    await parent.rpc.error("session/configure", session_id=parent.id, mode="full-access", env={"A=": ""})
    assert (await child.call("get"))["mode"] == "sandbox-edit"
    await parent.call("configure", mode="full-access")
    assert (await child.call("get"))["mode"] == "full-access"
    await parent.call("configure", mode="read-only")
    hold.set()
    await parent.next("turn_ended")

    assert "no wider mode than its parent's" in refusal.message
    assert outputs(child)[0][0] == "denied"


async def test_a_child_is_read_only_while_its_parent_plans(box, scripts):
    scripts("tidy up", delegate("write"), call("plan", steps=[{"text": "tidy"}]))
    scripts("write", WRITE, "refused")
    parent = await box.session(mode="full-access")
    await parent.send("/plan tidy up", expand=True)
    child = await child_of(parent)

    await child.next("turn_ended")
    assert outputs(child)[0][0] == "denied"


async def test_the_parents_write_set_holds_for_its_child(box, scripts):
    scripts("go", call("plan", steps=[{"text": "docs", "writes": ["docs/**"]}]), delegate("write"))
    scripts("write", WRITE)
    parent = await box.session(mode="full-access")
    await parent.send()

    assert "not among what the plan writes" in (await parent.next("child_approval"))["event"]["reason"]


async def test_a_delegation_outlives_the_daemon(own_box, scripts):
    hold = threading.Event()
    scripts("go", delegate("ask", "think"), "done")
    scripts("ask", WRITE, "wrote")
    scripts("think", Reply("lost", hold=hold), "thought")
    parent = await own_box.session()
    await parent.send()
    asked = (await parent.next("child_approval"))["event"]
    await eventually(lambda: scripts.requests("think"))

    parent = await own_box.restart(parent)
    await parent.rpc.call("approval/resolve", approval_id=asked["approval_id"], decision="allow")

    assert (await parent.next("turn_ended"))["stop_reason"] == "done"
    assert outputs(parent) == [("ok", 'wrote\n\n[It changed: ["new.txt"]]'), ("ok", "thought")]
    assert len((await parent.rpc.call("session/list"))["sessions"]) == 3


async def test_the_python_api_puts_a_childs_approval_to_its_callback(box, scripts):
    scripts("go", delegate("write"), "done")
    scripts("write", WRITE, "wrote")
    asked = []

    async with harness.connect(home=box.home) as client:
        session = await client.create_session(box.project)
        result = await session.run("go", approve=lambda request: asked.append(request) or True)
        [child] = await session.children()
        total = (await session.info()).usage

    assert (result.text, result.usage) == ("done", total)
    assert [request.session_id for request in asked] == [child.session_id]


async def test_run_waits_through_a_child_and_exits_at_its_approval(box, scripts):
    scripts("go", delegate("write"), "done")
    scripts("write", call("list_files"), WRITE, "wrote")

    stopped = await asyncio.to_thread(box.cli, "run", "go", status=3)

    rpc = await box.rpc()
    [request] = (await rpc.call("approval/list"))["approvals"]
    assert f"harness approve {request['approval_id'][:8]}" in stopped.stderr
    assert f"The subagent {request['session_id'][:8]} asks" in stopped.stderr
    own, parent, *_ = (await asyncio.to_thread(box.cli, "approvals")).stdout.splitlines()
    assert own.endswith(f"subagent {request['session_id'][:8]}: write")
    assert parent.startswith("  for session ")
    assert parent.endswith(": go")
