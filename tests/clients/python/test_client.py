import asyncio
import inspect
import re
import subprocess
import sys
import threading
from contextlib import aclosing
from importlib import import_module
from pathlib import Path

import pytest

import harness
from harness import events
from harness_protocol.events import EVENT_TYPES
from support.box import eventually
from support.model_server import Reply, call

TOUCH = call("shell", command="echo ran >> effects")
DOCS = Path(__file__).parents[3] / "docs" / "reference" / "python.md"


@pytest.fixture
async def client(box):
    async with harness.connect(home=box.home) as client:
        yield client


@pytest.mark.parametrize("number", [0, 1])
def test_the_examples_in_the_docs_run(box, number):
    code = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[number]
    box.model.script(call("write_file", path="a.py", content="x = 1\n"), "Fixed.")
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=box.project,
        env=box.env,
        input="y\n",
        capture_output=True,
        text=True,
    )
    assert ("Fixed." in done.stdout, done.stderr) == (True, "")
    assert (box.project / "a.py").exists()


def test_all_that_the_package_offers_is_in_the_docs():
    classes = (harness.Client, harness.Session, harness.Memory, harness.Result, harness.Answer)
    members = [name for each in classes for name in (*vars(each), *inspect.get_annotations(each))]
    offered = {*harness.__all__, *(name for name in members if not name.startswith("_"))}
    for method in (harness.run, harness.connect, harness.Client.create_session, harness.Client.sessions):
        offered |= inspect.signature(method).parameters.keys() - {"self"}
    named = re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", DOCS.read_text())))
    assert offered - set(named) == set()


def test_events_can_be_imported_by_name():
    assert import_module("harness.events").ToolCall is EVENT_TYPES["tool_call"]


async def test_a_callback_answers_and_an_odd_answer_approves_nothing(box, client):
    box.model.script(TOUCH, TOUCH, "ok")
    session = await client.create_session(box.project)
    with pytest.raises(TypeError, match="True, False"):
        await session.run("go", approve=lambda request: "no")
    assert len(await client.approvals()) == 1
    answers = iter([harness.Answer(False, "not yet"), True])
    result = await session.follow(approve=lambda request: next(answers))
    assert (result.stop_reason, result.text) == ("done", "ok")
    assert (box.project / "effects").read_text() == "ran\n"


async def test_attaching_while_an_approval_waits_gives_it_and_an_answer_elsewhere_withdraws_it(box, client):
    box.model.script(TOUCH, "ok")
    paused = await (await client.create_session(box.project)).run("go")
    assert (paused.paused, paused.approval.preview.text) == (True, "echo ran >> effects")
    asked, withdrawn = asyncio.Event(), []

    async def never(request):
        asked.set()
        try:
            await asyncio.Future()
        finally:
            withdrawn.append(request)

    async with harness.connect(home=box.home) as other:
        following = asyncio.create_task((await other.session(paused.session_id[:6])).follow(approve=never))
        await asked.wait()
        await client.deny(paused.approval.approval_id)
        assert (await following).text == "ok"
    assert withdrawn == [paused.approval]


async def test_attaching_to_a_long_session_reads_only_its_last_turn(box, client):
    box.model.script(*[call("list_files")] * 80, "long", "short")
    session = await client.create_session(box.project)
    await session.run("one")
    seen = []
    assert (await session.follow(on_update=seen.append)).text == "long"
    assert (seen[0].text, len(seen)) == ("one", 326)
    await session.run("two")
    seen.clear()
    await session.follow(on_update=seen.append)
    assert (seen[0].text, len(seen)) == ("two", 5)
    older = await session.events(before=seen[0].seq, limit=2)
    assert [type(event) for event in older] == [events.AssistantMessage, events.TurnEnded]


async def test_large_events_and_previews_come_whole(box, client):
    content = "line\n" * 400_000
    box.model.script(call("write_file", path="big", content=content))
    result = await (await client.create_session(box.project)).run("go")
    assert result.approval.preview.text.count("+line\n") == 400_000
    assert await client.approvals() == [result.approval]


async def test_a_plugin_saves_changes_an_edit_and_reports_errors(box, client):
    file, actions = box.write("a.py", "on disk\n"), []

    async def handle(request):
        actions.append(request.action)
        if actions == ["save"]:
            file.write_text("typed\n")
        return (
            [harness.Diagnostic(str(file), 1, "mine is undefined")] if request.action == "diagnose" else None
        )

    box.model.script(call("edit_file", path="a.py", old_string="typed", new_string="proposed"), "Done.")
    await client.attach_editor([box.project], handle, actions=["save", "reload", "diagnose"])
    session = await client.create_session(box.project)
    await session.run("go", approve=lambda _: harness.Answer(True, edited={str(file): "mine\n"}))
    assert (file.read_text(), "reload" in actions) == ("mine\n", True)
    assert "a.py:1: mine is undefined" in str(box.messages())


async def test_a_run_survives_a_crash_with_no_gap_or_repeat(own_box):
    own_box.model.script(
        Reply("lost words", hold=threading.Event()), call("shell", command="echo $MINE"), "after"
    )
    own_box.start()
    seen = []
    async with harness.connect(home=own_box.home) as client:
        session = await client.create_session(own_box.project, mode="full-access", env={"MINE": "lent"})
        running = asyncio.create_task(session.run("go", on_update=seen.append))
        await eventually(lambda: any(isinstance(update, harness.Delta) for update in seen))
        own_box.kill()
        assert (await running).text == "after"
        assert [update for update in seen if not isinstance(update, harness.Delta)] == await session.events()
    assert "discard" in [update.kind for update in seen if isinstance(update, harness.Delta)]


async def test_a_restarted_daemon_gets_a_scripts_servers_again_from_a_stream_or_a_fork(own_box):
    async def servers(session):
        return [each.name for each in (await session.mcp()).servers]

    own_box.model.script("ok")
    own_box.start()
    async with harness.connect(home=own_box.home) as client:
        mine = {"mine": harness.McpServer("true", enabled=False)}
        session = await client.create_session(own_box.project, mcp_servers=mine)
        fork = await session.fork()
        async with aclosing(session.updates(presence=True)) as updates:
            while not isinstance(await anext(updates), harness.Presence):
                pass
            own_box.kill()
            own_box.start()
            while not isinstance(await anext(updates), harness.Presence):
                pass
        await fork.run("go")
        assert (await servers(session), await servers(fork)) == (["mine"], ["mine"])


async def test_a_stream_does_not_start_a_daemon_that_was_stopped_but_a_new_call_does(own_box):
    async with harness.connect(home=own_box.home, patience=0.3) as client:
        session = await client.create_session(own_box.project)
        async with aclosing(session.updates(1)) as updates:
            await anext(updates)
            await asyncio.to_thread(own_box.stop)
            with pytest.raises(harness.Disconnected):
                await anext(updates)
        assert not own_box.running
        assert (await session.info()).status == "idle"


async def test_cancel_and_delete_from_elsewhere_end_a_run(box, client):
    box.model.respond = lambda request: Reply("never", hold=threading.Event())
    session = await client.create_session(box.project)
    first = asyncio.create_task(session.run("go"))
    await asyncio.to_thread(box.model.wait_for_requests, 1)
    stored = asyncio.Event()
    queued = asyncio.create_task(session.run("next", on_update=lambda update: stored.set()))
    await stored.wait()
    await session.cancel()
    assert [result.stop_reason for result in await asyncio.gather(first, queued)] == ["cancelled"] * 2
    async with aclosing(session.updates((await session.info()).last_seq - 1)) as updates:
        await anext(updates)
        await session.delete()
        with pytest.raises(harness.NotFound):
            await anext(updates)


async def test_the_blocking_api_works_inside_a_running_loop(box, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(box.home))
    box.model.script("one", "two")
    first = harness.run("a", folder=box.project)
    assert (first.text, harness.run("b", session=first.session_id).text) == ("one", "two")


async def test_a_token_that_is_given_holds_on_the_local_socket_too(box, monkeypatch):
    code = (await (await box.rpc()).call("device/pair", name="script", role="viewer"))["code"]
    token = (await (await box.socket()).call("device/claim", code=code))["token"]
    async with harness.connect(token=token, home=box.home) as viewer:
        with pytest.raises(harness.Forbidden):
            await viewer.create_session(box.project)
    # HARNESS_TOKEN is only for a remote daemon.
    monkeypatch.setenv("HARNESS_TOKEN", token)
    async with harness.connect(home=box.home) as owner:
        assert await owner.create_session(box.project)
