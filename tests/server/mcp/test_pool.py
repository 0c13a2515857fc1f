"""Servers that are slow, missing, shared or dead."""

import asyncio
import json

from support import tiny_mcp
from support.box import alive, eventually
from support.mcp_calls import about, listed, results, tiny, warnings
from support.model_server import call


async def test_servers_that_cannot_start_warn_and_the_session_goes_on(box):
    box.configure(
        tiny_mcp.settings()
        + tiny_mcp.settings("mute", "--gate=never", more="start_timeout = 0.2")
        + '[mcp.missing]\ncommand = "no-such-program"\n'
        + '[mcp.unset]\ncommand = "${NOT_SET}"\n'
        + '[mcp.broken]\ncommand = "sh"\nargs = ["-c", "echo bad key $MY_KEY >&2; exit 3"]\n'
        + 'env.MY_KEY = "k3y-0f-th3-s3rv3r"'
    )
    session = await box.session(mode="full-access")
    echoed, broken = await results(box, session, tiny("echo", text="hi"), call("mcp__broken__any"))
    assert (echoed, broken[0]) == (("ok", "hi"), "error")
    said = {message.split()[3]: message for message in warnings(session)}
    assert len(said) == len(warnings(session)) == 4
    assert "did not answer in 0.2 s" in said["mute"]
    assert "'no-such-program' was not found" in said["missing"]
    assert "${NOT_SET}" in said["unset"]
    assert "exited with status 3. Its last output:\n  bad key [" in said["broken"]
    assert "k3y" not in json.dumps(session.events)


async def test_a_late_server_is_reached_with_no_change_to_the_tool_list_and_then_remembered(box):
    box.configure(tiny_mcp.settings("tiny", "--gate=go"))
    session = await box.session("hello", mode="full-access")
    await session.turn()
    assert "slow to start" in warnings(session)[0]
    by_name = asyncio.create_task((await box.rpc()).call("mcp/list", session_id=session.id, server="tiny"))
    assert (await session.rpc.call("mcp/list", session_id=session.id))["servers"][0]["status"] == "starting"
    box.write("go", "")
    assert await results(box, session, tiny("echo", text="hi")) == [("ok", "hi")]
    assert (await by_name)["servers"][0]["status"] == "ready"
    assert list(listed(box)) == ["mcp"]
    assert listed(box) == listed(box, 0)

    await session.call("delete")
    (box.project / "go").unlink()
    later = await box.session("hello")
    await later.turn()
    assert "mcp__tiny__echo" in listed(box)
    assert warnings(later) == []


async def test_a_crash_is_reported_and_the_next_call_starts_it_again(box):
    box.configure(tiny_mcp.settings())
    session = await box.session(mode="full-access")
    first = await about(box, session)
    [(status, output)] = await results(box, session, tiny("crash"))
    assert status == "error"
    assert "the disk is on fire" in output
    assert (await about(box, session))["pid"] != first["pid"]
    assert ["the disk is on fire" in each for each in warnings(session)] == [True]


async def test_a_call_that_takes_too_long_is_cancelled(box):
    box.configure(tiny_mcp.settings(more="timeout = 0.1"))
    session = await box.session(mode="full-access")
    [(status, output)] = await results(box, session, tiny("hang"))
    assert (status, "`timeout` of 0.1 s" in output) == ("error", True)
    await eventually((box.project / "cancelled").exists)


async def test_sessions_share_a_server_until_the_last_one_closes(box):
    box.configure(
        tiny_mcp.settings(more='env.MINE = "${COLOUR}-${SHADE:-dark}"'), provider='api_key_env = "K"'
    )
    env = box.env | {"COLOUR": "red", "K": "key"}
    sessions = [
        await box.session(mode="full-access", env=env | more)
        for more in ({}, {"SHLVL": "2"}, {"COLOUR": "tan"})
    ]
    one, same, other = [await about(box, session) for session in sessions]
    assert one["pid"] == same["pid"] != other["pid"]
    assert (one["cwd"], one["env"]["MINE"], one["env"]["COLOUR"]) == (str(box.project), "red-dark", "red")
    assert "K" not in one["env"]
    await sessions[0].call("delete")
    assert (await about(box, sessions[1]))["pid"] == one["pid"]
    await sessions[1].call("delete")
    await eventually(lambda: not alive(one["pid"]))


async def test_servers_stop_when_idle_and_die_with_the_daemon_and_a_clients_are_not_stored(own_box):
    box = own_box
    box.start(prelude="from harness_server.mcp import pool; pool.IDLE_SECONDS = 1")
    box.configure(
        '[mcp.idle]\ncommand = "sh"\nargs = ["-c", "echo $$ > pid; exec sleep 600"]\nstart_timeout = 600'
    )
    box.write("pid", "")
    await (await box.rpc()).call("mcp/list", folder=str(box.project))
    pid = await eventually((box.project / "pid").read_text)
    await eventually(lambda: not alive(int(pid)))

    box.configure()
    given = {
        "command": tiny_mcp.COMMAND,
        "args": [*tiny_mcp.ARGS, "--stay"],
        "env": {"A_TOKEN": "t0ken-0f-4n-3ditor"},
    }
    session = await box.session(mcp_servers={"tiny": given}, mode="full-access")
    before = await about(box, session)
    await session.call("configure", mode="ask")
    box.model.script(call("mcp", action="call", tool="mcp__tiny__touch", arguments={"path": "made"}), "done")
    await session.turn()
    session = await box.restart(session)
    await eventually(lambda: not alive(before["pid"]))
    stored = b"".join(path.read_bytes() for path in box.state.rglob("*") if path.is_file())
    assert b"t0ken" not in stored

    await session.call("configure", mcp_servers={"tiny": given})
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "done"
    assert (box.project / "made").exists()
    assert box.messages()[-2]["tool_calls"][0]["function"]["name"] == "mcp"
    assert listed(box) == listed(box, 0)
