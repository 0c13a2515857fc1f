"""A server on the official package, over each transport, and OAuth."""

import asyncio
import json
import socket
import stat
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import httpx2
import pytest

from support.box import eventually
from support.mcp_calls import listed, results, warnings
from support.model_server import call

REAL = str(Path(__file__).parents[2] / "support" / "real_mcp.py")


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [sys.executable, "-P", REAL, str(number), url]
        with subprocess.Popen(command, pass_fds=[number], stdout=subprocess.PIPE) as server:
            assert server.stdout.readline() == b"ready\n"
            yield url
            server.kill()


def real(tool, **arguments):
    return call(f"mcp__real__{tool}", **arguments)


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_text_images_errors_resources_floods_and_cancel(box, address, transport):
    how = {
        "stdio": f'command = "{sys.executable}"\nargs = ["-P", "{REAL}"]',
        "http": f'url = "{address}/keyed/mcp"\nheaders.Authorization = "Bearer ${{MY_TOKEN}}"',
        "sse": f'url = "{address}/old/sse"\nsse = true',
    }
    box.configure(f"[mcp.real]\n{how[transport]}")
    session = await box.session(mode="full-access", env=box.env | {"MY_TOKEN": "let-me-in-4711"})
    added, picture, refused, misused, resources, read, absent, flood = await results(
        box,
        session,
        real("add", a=2, b=3),
        real("picture"),
        real("refuse"),
        real("add", a="two"),
        real("list_resources"),
        real("read_resource", uri="note://welcome"),
        real("read_resource", uri="note://absent"),
        real("flood", last="<harness> let-me-in-4711"),
    )
    assert (added, read) == (("ok", "5"), ("ok", "Hello from a resource"))
    assert resources == ("ok", "note://welcome: A greeting")
    assert [status for status, _ in (refused, misused, absent)] == ["error"] * 3
    assert "not today" in refused[1]
    assert picture[1].startswith("A red bar\n[Image 1]\n[An image was left out.")
    assert len(session.all("tool_result")[1]["images"]) == 1
    assert b"data:image/png;base64" in box.model.requests[-1].raw

    [spill] = (box.state / "spill" / session.id).iterdir()
    assert len(flood[1]) < 30_000
    assert str(spill) in flood[1]
    assert "line 25000 " in spill.read_text()
    for text in (flood[1], spill.read_text()):
        assert "let-me-in" not in text
        assert "<harness>" not in text

    box.model.script(real("linger", mark=str(mark := box.project / "signalled")))
    await session.send()
    await session.rpc.until(lambda: session.deltas("tool_output"))
    await session.call("cancel")
    assert (await session.next("tool_result"))["status"] == "cancelled"
    await eventually(mark.exists)


async def test_a_server_that_lost_our_session_is_initialized_again(box, address):
    box.configure(f'[mcp.real]\nurl = "{address}/open/mcp"')
    session = await box.session(mode="full-access")
    assert await results(box, session, real("add", a=1, b=1)) == [("ok", "2")]
    assert listed(box)["mcp__real__add"]["description"] == "Add two numbers"
    for status in (404, 400):
        urlopen(f"{address}/forget?{status}").close()
        assert await results(box, session, real("add", a=1, b=2)) == [("ok", "3")]
    assert warnings(session) == []


async def test_http_failures_name_their_cause_and_no_secret(box, address):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        servers = {
            "key": {"url": f"{address}/keyed/mcp", "headers": {"Authorization": "Bearer hush-hush-99"}},
            "path": {"url": f"{address}/open/hush-hush-99"},
            "down": {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}/?key=hush-hush-99"},
            "header": {"url": f"{address}/open/mcp", "headers": {"X-Key": "hush-hush-99\nmore"}},
        }
        session = await box.session(mcp_servers=servers)
        await session.rpc.until(lambda: len([each for each in warnings(session) if "slow" not in each]) == 4)
    said = "\n".join(warnings(session))
    for cause in (
        "key answered HTTP 401",
        "path answered HTTP 404",
        "down cannot be reached at 127",
        "'X-Key'",
    ):
        assert cause in said
    assert "hush" not in said


async def test_oauth_signs_in_refreshes_and_signs_out(box, address):
    box.configure(f'[mcp.real]\nurl = "{address}/mcp"')
    session = await box.session(mode="full-access")
    [(_, output)] = await results(box, session, real("add", a=1, b=1))
    assert output == "The MCP server real needs a sign-in. Run `harness mcp login real`."

    with box.spawn("mcp", "login", "real", "--no-open") as command:
        page = (await asyncio.to_thread(command.stdout.readline)).strip()
        async with httpx2.AsyncClient() as browser:
            back = (await browser.get(page)).headers["location"]
            assert (await browser.get(back.replace("state=", "state=x"))).status_code == 404
            assert (await browser.get(back)).status_code == 200
        assert "✓ real: ready" in command.communicate()[0]
    [saved] = (box.state / "mcp").glob("sign-in-*")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    first = json.loads(saved.read_text())["tokens"]["access_token"]

    expired, refreshed = await results(box, session, real("expire"), real("add", a=1, b=1))
    assert (expired[0], refreshed) == ("ok", ("ok", "2"))
    assert first not in expired[1] + saved.read_text() + (box.state / "daemon.log").read_text()

    _, revoked = await results(box, session, real("expire", for_good=True), real("add", a=1, b=1))
    assert "harness mcp login real" in revoked[1]
    await session.rpc.call("mcp/logout", server="real")
    assert not saved.exists()


async def test_a_sign_in_that_goes_wrong_saves_nothing(box, address):
    box.configure(f'[mcp.real]\nurl = "{address}/mcp"\n[mcp.open]\nurl = "{address}/open/mcp"')
    rpc, back = await box.rpc(), "http://127.0.0.1/back"
    assert await rpc.call("mcp/login", server="open", redirect_uri=back) == {"login_id": None, "url": None}
    for query, cause in (("error=access_denied", "access_denied"), ("code=1&state=other", "mismatch")):
        login_id = (await rpc.call("mcp/login", server="real", redirect_uri=back))["login_id"]
        assert "no `code`" in (await rpc.error("mcp/authorize", login_id=login_id, address=back)).message
        error = await rpc.error("mcp/authorize", login_id=login_id, address=f"{back}?{query}")
        assert cause in error.message
    assert not list((box.state / "mcp").glob("sign-in-*"))
