"""Approvals for a host, from a sandboxed command through the daemon to a client."""

import asyncio
import json

import pytest

from support.box import eventually
from support.model_server import call
from support.site import Page, Site
from support.subagents import answer_child, outputs


@pytest.fixture
def site():
    with Site() as site:
        site.pages["/"] = Page(b"hello\n")
        # A name under `localhost` needs no DNS, and these options send it to the proxy.
        site.name = f"app.localhost:{site.server_port}"
        site.get = f"curl -sS --noproxy '' http://{site.name}/"
        yield site


def shell(command, **more):
    return call("shell", command=command, **more)


async def pending(session):
    return (await session.rpc.call("approval/list"))["approvals"]


async def test_a_command_waits_for_its_host_and_each_scope_lasts_as_it_says(box, site):
    command = f"echo ran >>log; {site.get} & {site.get} & wait"
    steps = shell(command, timeout=2), shell(site.get), shell(site.get), "ok"
    session = await box.session(*steps, mode="sandbox-edit")
    await session.send()
    request = await session.next("approval_requested")
    assert request["preview"]["text"] == f"Connect to: {site.name}\nCommand: {command}"
    assert "which is on this machine" in request["reason"]
    await asyncio.sleep(2.1)
    assert not site.requests
    await session.answer("allow")
    await session.next("approval_requested")
    await session.answer("allow", scope="session")
    assert (await session.stopped())["stop_reason"] == "done"
    assert outputs(session) == [("ok", "hello\nhello\n"), ("ok", "hello\n"), ("ok", "hello\n")]
    assert (box.project / "log").read_text() == "ran\n"
    assert len(session.all("approval_requested")) == 2

    other = await box.session(shell(site.get), shell(site.get), "ok", mode="sandbox-edit")
    await other.send()
    await other.next("approval_requested")
    await other.answer("deny", reason="Use the mirror.")
    await other.next("approval_requested")
    await other.answer("allow", scope="project")
    await other.stopped()
    denied, allowed = (output for _, output in outputs(other))
    assert f"[The connection to {site.name} was not allowed. The user denied it. They said: Use the" in denied
    assert allowed == "hello\n"

    third = await box.session(shell(site.get), "ok", mode="sandbox-edit")
    await third.turn()
    assert outputs(third) == [("ok", "hello\n")]
    assert len(site.requests) == 6


async def test_an_answer_that_comes_too_late_or_never_is_explained(box, site):
    gives_up = f"{site.get} & until test -e stop; do sleep 0.01; done; kill $!; wait; touch ended"
    session = await box.session(shell(gives_up), "ok", mode="sandbox-edit")
    await session.send()
    await session.next("approval_requested")
    box.write("stop", "")
    await eventually((box.project / "ended").exists)
    await session.answer("allow", scope="session")
    await session.stopped()
    assert "had stopped waiting. If you run the command again, it will now connect" in outputs(session)[0][1]

    box.configure("permissions.expiry_minutes = 0.002")
    session = await box.session(shell(site.get), "ok", mode="sandbox-edit")
    await session.turn()
    assert "Nobody answered the request for approval in time" in outputs(session)[0][1]
    assert not site.requests


async def test_a_subagent_and_a_check_can_ask(box, site, scripts):
    box.configure(f'[[checks]]\nname = "online"\ncommand = {json.dumps(site.get)}')
    scripts("go", call("delegate", task="fetch it"), call("write_file", path="a", content="a"), "ok")
    scripts("fetch it", shell(site.get), "got it")
    session = await box.session(mode="sandbox-edit")
    await session.send()
    assert (await answer_child(session, "allow"))["title"] == f"Connect to {site.name}"
    started = await session.next("check_started")
    assert (await session.next("approval_requested"))["call_id"] == started["check_id"]
    await session.answer("allow")
    assert (await session.next("turn_ended"))["verdict"] == "verified"
    assert scripts.requests("fetch it")[-1]["messages"][-1]["content"] == "hello\n"


async def test_a_job_asks_after_its_turn_and_its_end_or_a_cancel_withdraws_the_question(box, site):
    job = shell(f"until test -e go; do sleep 0.01; done; {site.get} >got", background=True)
    session = await box.session(job, "ok", mode="sandbox-edit")
    await session.turn()
    box.write("go", "")
    assert (await session.next("approval_requested"))["running"] == "job"
    await session.answer("allow")
    await eventually(lambda: (box.project / "got").read_text() == "hello\n")

    box.model.script(job, "ok")
    await session.turn()
    await session.rpc.until(lambda: len(session.all("approval_requested")) == 2)
    await session.rpc.call("job/stop", session_id=session.id, number=2)
    assert (await session.next("approval_resolved"))["decision"] == "cancelled"

    box.model.script(shell(site.get))
    await session.send()
    await session.next("approval_requested")
    await session.call("cancel")
    await session.next("turn_ended")
    assert [each["decision"] for each in session.all("approval_resolved")] == ["allow", *["cancelled"] * 2]
    assert not await pending(session)
    assert len(site.requests) == 1


async def test_a_crash_withdraws_the_question_and_the_command_is_not_run_again(own_box, site):
    session = await own_box.session(shell(f"echo ran >>log; {site.get}"), "ok", mode="sandbox-edit")
    await session.send()
    await session.next("approval_requested")
    session = await own_box.restart(session)
    assert (await session.next("approval_resolved"))["decision"] == "cancelled"
    await session.stopped()
    assert outputs(session)[0][0] == "unknown"
    assert not await pending(session)
    assert (own_box.project / "log").read_text() == "ran\n"
    assert not site.requests


def test_an_unattended_run_pauses_and_the_command_goes_on_after_the_answer(box, site):
    box.model.script(shell(site.get), "ok")
    assert "harness approve" in box.cli("run", "--mode", "sandbox-edit", "go", status=3).stderr
    listing = box.cli("approvals").stdout
    assert f"Connect to: {site.name}" in listing
    assert site.get in listing
    [request] = box.json("approvals")
    box.cli("approve", request["approval_id"])
    box.cli("attach", request["session_id"])
    assert box.messages()[-1]["content"] == "hello\n"


async def test_with_the_machines_network_shared_there_is_no_proxy_and_no_question(box, site):
    box.configure("sandbox.network = true")
    env = box.env | {"HTTPS_PROXY": "http://proxy.test"}
    session = await box.session(
        shell(f"curl -sS {site.url}; echo $HTTPS_PROXY"), "ok", mode="sandbox-edit", env=env
    )
    await session.turn()
    assert outputs(session) == [("ok", "hello\nhttp://proxy.test\n")]
