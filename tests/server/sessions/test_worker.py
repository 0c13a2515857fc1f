"""A cancel applies from the moment it is requested, however long the turn's processes take to end."""

import asyncio
from types import SimpleNamespace

import pytest

from harness_server.sessions.worker import Worker
from support.box import eventually
from support.model_server import call

STUBBORN = "trap 'touch signalled' TERM; touch began; while :; do sleep 0.02; done"
LATE_WRITE = call("write_file", path="late.txt", content="x")


async def cancel_then_kill(box, session):
    """Kills the daemon between the SIGTERM and the SIGKILL that a stubborn command gets."""
    await eventually((box.project / "began").exists)
    other = await box.rpc()
    cancelling = asyncio.create_task(other.call("session/cancel", session_id=session.id))
    await session.next("cancel_requested")
    await eventually((box.project / "signalled").exists)
    again = await box.restart(session)
    await asyncio.gather(cancelling, return_exceptions=True)
    return again


@pytest.mark.parametrize("running", ["command", "check", "subagent"])
async def test_a_turn_that_was_being_cancelled_does_not_resume(own_box, running):
    steps = {
        "command": [call("shell", command=STUBBORN)],
        "check": [call("write_file", path="a.txt", content="x"), "done"],
        "subagent": [call("delegate", task="work"), call("shell", command=STUBBORN)],
    }[running]
    checks = [{"name": "slow", "command": STUBBORN}]
    session = await own_box.session(*steps, LATE_WRITE, "done", mode="full-access", checks=checks)
    await session.send()
    session = await cancel_then_kill(own_box, session)
    assert (await session.next("turn_ended"))["stop_reason"] == "cancelled"
    listed = (await session.rpc.call("session/list"))["sessions"]
    assert {info["stop_reason"] for info in listed} == {"cancelled"}
    assert len(own_box.model.requests) == len(steps)
    assert not (own_box.project / "late.txt").exists()


async def test_an_approval_of_a_turn_that_was_being_cancelled_is_withdrawn(own_box):
    own_box.configure("[permissions]\nask = ['write_file']")
    job = call("shell", command=STUBBORN, background=True)
    session = await own_box.session(job, LATE_WRITE, mode="full-access")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    session = await cancel_then_kill(own_box, session)
    assert (await session.next("turn_ended"))["stop_reason"] == "cancelled"
    resolved = session.all("approval_resolved")[-1]
    assert (resolved["decision"], resolved["by"]["client"]) == ("cancelled", "test")
    assert (await session.rpc.call("approval/list"))["approvals"] == []


async def test_work_that_arrives_while_the_task_cleans_up_is_done():
    state, runs = SimpleNamespace(has_work=True), []

    async def work():
        state.has_work = False
        runs.append("ran")
        if len(runs) == 1:
            state.has_work = True
            worker.wake()
            await asyncio.sleep(0)

    worker = Worker(SimpleNamespace(state=state, info=SimpleNamespace(session_id="s")), work, lambda: None)
    worker.wake()
    await worker.wait(30)
    assert (runs, worker.busy) == (["ran", "ran"], False)
