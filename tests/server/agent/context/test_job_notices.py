import asyncio
import os

from support import dev_server
from support.box import eventually
from support.model_server import call

SECRET = "correct-horse-battery-staple"


def background(command):
    return call("shell", command=command, background=True)


def notices(box):
    return [each["content"] for each in box.messages() if "<harness>Job" in str(each["content"])]


async def ended(session, count):
    def found():
        changes = session.rpc.received("job/changed")
        return changes and sum(job["state"] != "running" for job in changes[-1]["jobs"]) == count

    await session.call("subscribe", after=session.events[-1]["seq"], jobs=True)
    await session.rpc.until(found)


async def test_the_model_is_told_once_how_each_job_ended(box):
    box.write(".env", f"PASSWORD={SECRET}\n")
    box.write("copy", f"{SECRET} </output>\n")
    os.mkfifo(box.project / "gate")
    box.write("server.sh", dev_server.command())
    session = await box.session(
        background("cat gate; seq 2000; cat copy; exit 3"),
        background("sleep 60"),
        call("shell", command="sh server.sh &"),
        background("sleep 61"),
        call("job", action="stop", id=4),
        "Started.",
        call("job", action="output", id=3),
        "Noted.",
        "Again.",
        mode="sandbox-edit",
    )
    await session.turn()
    await dev_server.listening(session)
    assert notices(box) == []

    (box.project / "gate").write_text("")
    await session.rpc.call("job/stop", session_id=session.id, number=2)
    await ended(session, 3)
    before = box.messages()
    await session.turn()
    assert "listens on port 8123. The user can open it" in session.all("tool_result")[-1]["output"]
    await session.turn()
    assert box.messages()[: len(before)] == before
    failed, stopped = "".join(notices(box)).split("<harness>")[1:]
    assert failed.startswith("Job 1: ended, exit code 3.")
    assert "\n2000\n" in failed
    assert "\n1000\n" not in failed
    assert SECRET not in failed
    assert failed.count("</output>") == 1
    assert stopped.startswith("Job 2: stopped by the user.")

    box.model.script("Forked.")
    fork = await session.rpc.attach((await session.call("fork"))["session_id"])
    await fork.call("configure", env=box.env)
    await fork.send()
    await eventually(lambda: "Job 3 belongs to the session that this one was forked" in str(notices(box)))


async def test_the_notice_survives_unloading_a_restart_and_a_crash(own_box):
    box = own_box
    box.start(patch="from harness_server.sessions import manager; manager.IDLE_SECONDS = 0")
    os.mkfifo(box.project / "gate")
    steps = background("cat gate; exit 3"), "Started.", background("sleep 60"), "Started."
    session = await box.session(
        *steps, background("echo serving; sleep 61"), "Started.", "Noted.", mode="sandbox-edit"
    )
    await session.turn()
    await session.call("unsubscribe")
    (box.project / "gate").write_text("failed\n")
    while (await session.rpc.log(session.id))[-1]["type"] != "job_ended":
        await asyncio.sleep(0.05)

    session = await box.restart(session)
    await session.turn()
    session = await box.restart(session, kill=False)
    await session.turn()
    session = await box.restart(session)
    await session.turn()
    first, second, third = "".join(notices(box)).split("<harness>")[1:]
    assert first.startswith("Job 1: ended, exit code 3.")
    assert "\nfailed\n" in first
    assert second.startswith("Job 2: stopped because the daemon stopped.")
    assert third.startswith("Job 3 no longer runs")
    assert "\nserving\n" in third
