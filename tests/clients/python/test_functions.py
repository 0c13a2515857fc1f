import asyncio
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import pytest

import harness
from harness import events
from support.checks_and_plans import outputs
from support.model_server import Reply, call

DOCS = Path(__file__).parents[3] / "docs" / "reference" / "python.md"
STOCK = {"name": "stock", "description": "Counts.", "schema": {"type": "object"}}


@dataclass
class Point:
    x: int
    y: int


def move(point: Point, schema: Literal["up", "down"] = "up", step: int = 1) -> Point:
    """Move a point.

    :param schema: Which way.
    """
    if point.x < 0:
        raise ValueError("off the map")
    return Point(point.x, point.y + (step if schema == "up" else -step))


@pytest.fixture
async def client(box):
    async with harness.connect(home=box.home) as client:
        yield client


async def results(session):
    return [(e.status, e.output) for e in await session.events() if isinstance(e, events.ToolResult)]


async def serving(box, session, key="k"):
    rpc = await box.rpc()
    return rpc, await rpc.call("tool/serve", session_id=session.id, tools=["stock"], key=key)


def test_the_example_in_the_docs_runs(box):
    code = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[2]
    box.model.script(call("stock", item="screws"), '{"reorder": true}')
    done = subprocess.run([sys.executable, "-c", code], cwd=box.project, env=box.env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"{'reorder': True}\n", b"")
    assert box.messages()[-1]["content"] == "0"
    assert box.model.requests[0].body["tools"][-1]["function"] == {
        "name": "stock",
        "description": "Count an item in the warehouse.",
        "parameters": {
            "type": "object",
            "properties": {"item": {"type": "string", "description": "Its name, in the plural."}},
            "required": ["item"],
            "additionalProperties": False,
        },
    }


async def test_arguments_are_converted_and_errors_reach_the_model(box, client):
    async def flood():
        return "\ud800" + "x" * 2_000_000 + "end"

    calls = [
        call("move", point={"x": 1, "y": 1}, schema="down"),
        call("move", point={"x": -1, "y": 1}),
        call("move", point={"x": 1}, step=9),
        call("flood"),
    ]
    box.model.script(Reply(calls=calls), "done")
    session = await client.create_session(box.project, functions=[partial(move, step=5), flood])
    assert (await session.run("go")).stop_reason == "done"
    *outcomes, (_, flooded) = await results(session)
    assert outcomes == [
        ("ok", '{"x":1,"y":-4}'),
        ("error", "ValueError: off the map"),
        ("error", "Not run. Bad arguments: point.y: Field required; step: Extra inputs are not permitted."),
    ]
    assert (len(flooded) < 30_000, flooded.endswith("end")) == (True, True)


async def test_what_cannot_be_a_tool_is_refused_by_name(box, client):
    with pytest.raises(TypeError, match=r"\*parts cannot be given by name"):
        harness.Function(lambda *parts: 0)
    with pytest.raises(ValueError, match="<lambda> cannot be a tool"):
        harness.Function(lambda: 0)
    with pytest.raises(harness.InvalidParams, match="name shell is taken"):
        await client.create_session(box.project, functions=[harness.Function(move, name="shell")])
    with pytest.raises(harness.InvalidParams, match="not created with the tool move"):
        await (await client.create_session(box.project)).serve([move])


@pytest.mark.parametrize(
    ("settings", "status", "asked"),
    [
        ("[permissions]\ndeny = ['note']", "denied", 0),
        ("[permissions]\nmode = 'read-only'", "denied", 0),
        ("[permissions]\nask = ['note']", "ok", 1),
        ("[[hooks]]\nevent = 'PreToolUse'\nmatcher = 'note'\ncommand = 'exit 2'", "denied", 0),
    ],
)
async def test_calls_pass_the_gate(box, client, settings, status, asked):
    box.configure(settings)
    box.model.script(call("note", text="hi"), "done")
    ran, requests = [], []
    session = await client.create_session(
        box.project, functions=[harness.Function(lambda text: ran.append(text), name="note")]
    )
    await session.run("go", approve=lambda request: not requests.append(request))
    assert ((await results(session))[0][0], len(requests), ran) == (status, asked, ["hi"] * (status == "ok"))


async def test_a_subagent_has_the_functions_and_the_guards_but_not_the_hooks_at_the_end(box, client):
    hook = "[[hooks]]\nevent = '{}'\ncommand = '{}'\n".format
    box.configure(hook("PreToolUse", "! grep -q down || exit 2") + hook("Stop", "echo end >> ends"))
    moves = [call("move", point={"x": 0, "y": 0}, schema=way) for way in ("up", "down")]
    box.model.script(call("delegate", task="move it"), Reply(calls=moves), "moved", "done")
    session = await client.create_session(box.project, functions=[move])
    assert (await session.run("go")).text == "done"
    up, down = (message["content"] for message in box.messages(2)[-2:])
    assert (up, down.startswith("Denied by a hook")) == ('{"x":0,"y":1}', True)
    assert (box.project / "ends").read_text() == "end\n"


async def test_a_timeout_and_a_cancel_stop_an_async_function(box, client):
    began, stopped = asyncio.Queue(), asyncio.Queue()

    async def hang():
        began.put_nowait(True)
        try:
            await asyncio.Future()
        finally:
            stopped.put_nowait(True)

    box.model.script(call("brief"), call("hang"))
    session = await client.create_session(
        box.project, functions=[harness.Function(hang, name="brief", timeout=0.5), hang]
    )
    await session.send("go")
    await asyncio.gather(began.get(), stopped.get(), began.get())
    await session.cancel()
    await stopped.get()
    assert [status for status, _ in await results(session)] == ["unknown", "cancelled"]


async def test_a_restart_runs_nothing_twice_and_the_functions_are_served_again(own_box):
    box, ran, began = own_box, [], asyncio.Event()

    async def pay(number: int) -> str:
        ran.append(number)
        began.set()
        return await asyncio.Future() if number == 1 else "paid"

    box.model.script(call("pay", number=1), call("pay", number=2), "done", call("pay", number=3), "done")
    box.start()
    async with harness.connect(home=box.home, on_notice=lambda _: None) as client:
        session = await client.create_session(box.project, functions=[pay], env=box.env)
        turn = asyncio.create_task(session.run("go"))
        await began.wait()
        box.kill()
        box.start()
        assert (await turn).stop_reason == "done"
        fork = await session.fork()
        await fork.run("again")
        assert [status for status, _ in await results(fork)] == ["unknown", "ok", "ok"]
    assert ran == [1, 2, 3]


async def test_only_the_serving_client_receives_and_answers_calls_and_it_may_reconnect(box):
    session = await box.session(call("stock"), "done", client_tools=[STOCK])
    server, _ = await serving(box, session)
    rival = await session.rpc.error("tool/serve", session_id=session.id, tools=["stock"], key="other")
    assert rival.kind == "already_served"
    await session.send()
    [asked] = await server.until(lambda: server.received("tool/call"))
    answer = {"session_id": session.id, "call_id": asked["call_id"], "output": "12"}
    assert (await session.rpc.error("tool/answer", key="other", **answer)).kind == "not_found"
    await server.socket.close()
    again, reply = await serving(box, session)
    assert reply == {"awaited": [asked["call_id"]]}
    await again.call("tool/answer", key="k", **answer)
    await session.stopped()
    assert (outputs(session), again.received("tool/call"), session.rpc.received("tool/call")) == (
        ["12"],
        [],
        [],
    )


async def test_a_client_that_has_gone_leaves_one_call_unknown_and_the_next_not_run(box):
    session = await box.session(call("stock"), call("stock"), "done", client_tools=[STOCK])
    server, _ = await serving(box, session)
    await session.send()
    await server.until(lambda: server.received("tool/call"))
    await server.socket.close()
    await session.stopped()
    assert [text.partition(":")[0] for text in outputs(session)] == ["Outcome unknown", "Not run"]
