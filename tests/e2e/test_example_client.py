"""The plugin guide's client, as a reader would run it."""

import asyncio
import subprocess
from pathlib import Path

from support.model_server import call

EXAMPLE = Path(__file__).parents[2] / "docs" / "example"


async def test_the_example_starts_the_daemon_asks_and_outlasts_a_crash(own_box):
    box = own_box
    box.model.script(
        call("write_file", path="a", content="one\n"),
        call("write_file", path="b", content="two\n"),
        "Both are written.\x1b[2J",
    )
    client = await asyncio.create_subprocess_exec(
        *("node", EXAMPLE / "client.mjs", "write two files"),
        cwd=box.project,
        env=box.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    try:
        said = await client.stdout.readuntil(b"Allow?")
        assert b"+one" in said
        box.kill()
        client.stdin.write(b"y\n")
        said += await client.stdout.readuntil(b"Allow?")
        box.cli("approve", box.json("approvals")[0]["approval_id"])
        said += await client.stdout.read()
        assert await client.wait() == 0
    finally:
        if client.returncode is None:
            client.kill()
        await client.communicate()

    assert said.count(b"+one") == 1
    assert b"allow, by example" in said
    assert said.endswith(b"allow, by terminal\nBoth are written.\\u{1b}[2J\n")
    assert [(box.project / name).read_text() for name in "ab"] == ["one\n", "two\n"]
    assert len(box.json("sessions")) == 1
    assert [message["role"] for message in box.messages()].count("user") == 1


async def test_the_guides_client_gives_the_reason_and_ends_with_its_session(box):
    box.model.script(call("write_file", path="a", content="one\n"))
    client = await asyncio.create_subprocess_exec(
        "node",
        EXAMPLE / "client.mjs",
        "write",
        cwd=box.project,
        env=box.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    try:
        said = await client.stdout.readuntil(b"Allow?")
        rpc = await box.rpc()
        [request] = (await rpc.call("approval/list"))["approvals"]
        assert request["reason"] in said.decode()
        await rpc.call("session/delete", session_id=request["session_id"])
        await client.wait()
    finally:
        if client.returncode is None:
            client.kill()
        await client.communicate()
