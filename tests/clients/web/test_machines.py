"""One browser with several daemons, and signing in and out."""

import base64
import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

import harness_web
import pytest
import pytest_asyncio
from playwright.async_api import expect
from websockets.asyncio.server import serve

from support.accessibility import assert_accessible
from support.box import Box, eventually
from support.model_server import call

pytestmark = pytest.mark.asyncio(loop_scope="session")

SCRIPT = "<img src=x onerror='window.ran=1'><script>window.ran=1</script>[go](javascript:window.ran=1)"
TIME = "2020-01-01T00:00:00Z"


@pytest_asyncio.fixture(loop_scope="session")
async def server(web, tmp_path_factory):
    """A second daemon."""
    box = Box(tmp_path_factory.mktemp("user"), tmp_path_factory.mktemp("shop"), web.box.model)
    box.configure('server.listen = "127.0.0.1:0"')
    yield box
    await box.sockets.aclose()
    box.stop()
    assert box.errors_logged() == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def press(page, control):
    """Uses a button with the keyboard, once it is on."""
    await expect(control).to_be_enabled()
    await control.focus()
    await page.keyboard.press("Enter")


async def add(page, *links):
    await page.get_by_role("link", name="Device").click()
    await page.get_by_label("Pairing links").fill("\n".join(links))
    await button(page, "Add").dblclick()


async def roles(box):
    return [device["role"] for device in (await (await box.rpc()).call("device/list"))["devices"]]


async def close(web, page):
    """Closes a page that keeps trying a stopped daemon, and drops what Chromium logged about that."""
    await page.close()
    web.complaints[:] = [each for each in web.complaints if not each.startswith("WebSocket ")]


def keep_port(box):
    box.configure(f'server.listen = "{box.address["url"].removeprefix("http://")}"')


async def test_two_daemons_share_an_inbox_and_one_that_is_down_holds_up_nothing(web, server, size):
    here = await web.box.session(call("shell", command="mkdir here"))
    await here.turn()
    there = await server.session(call("shell", command="mkdir there"), "made there", "made here")
    await there.turn()
    page = await web.paired(size, "approver", slow=True)
    pair = lambda **more: there.rpc.call("device/pair", name="my phone", role="owner", **more)  # noqa: E731

    await add(page, (await pair())["url"], "nonsense")
    refusal = page.get_by_role("alert")
    await expect(refusal).to_contain_text(f"harness pair --origin {web.url.rstrip('/')}")
    await expect(refusal).to_contain_text("not a pairing link")
    await add(page, f"{(await pair(origin=web.url))['url']} typo")
    await press(page, button(page.get_by_role("region", name="typo"), "Rename…"))
    await expect(page.get_by_label("Name")).to_be_focused()
    await page.keyboard.type("shop\n")
    await expect(page.get_by_role("region", name="shop")).to_contain_text("role owner")
    await expect(page.get_by_label("Pairing links")).to_have_value("")
    await assert_accessible(page)

    await page.get_by_role("link", name="Inbox").click()
    cards = {name: page.get_by_role("article").filter(has_text=f"mkdir {name}") for name in ("here", "there")}
    await expect(cards["there"].locator(".badge.machine")).to_have_text("shop")
    await expect(cards["here"].locator(".badge.machine")).to_contain_text("127.0.0.1")
    await expect(cards["there"].get_by_text("stop asking")).to_have_count(1)
    await expect(cards["here"].get_by_text("stop asking")).to_have_count(0)
    await assert_accessible(page)

    # Only the machine that this device owns is offered.
    await page.get_by_role("link", name="Sessions").click()
    await page.get_by_role("link", name="New session").click()
    await expect(page.get_by_label("Machine").locator("option")).to_have_text(["shop"])
    await expect(page.get_by_label("Folder")).to_have_value(str(server.project))
    await page.get_by_role("link", name="Usage").click()
    await expect(page.get_by_role("region", name="By project")).to_be_visible()
    await page.get_by_label("Machine").select_option("shop")
    await expect(page.get_by_role("region", name="By project")).to_contain_text(server.project.name)
    await assert_accessible(page, schemes=("light",))

    web.box.stop()
    await page.get_by_role("link", name="Inbox").click()
    await expect(page.get_by_role("alert")).to_contain_text("Not answering")
    await cards["there"].get_by_role("link").first.click()
    await expect(page.get_by_role("region", name="Transcript")).to_be_visible()
    await button(page, "Allow").scroll_into_view_if_needed()
    await press(page, button(page, "Allow"))
    await expect(page.get_by_role("region", name="Transcript")).to_contain_text("made there")
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert (server.project / "there").is_dir()
    await page.get_by_role("link", name="Changes", exact=True).click()
    assert "machine=" in page.url

    await there.rpc.call("origin/withdraw", origin=web.url)
    await expect(page.get_by_text("This browser is not paired with")).to_be_visible()
    await page.get_by_role("link", name="Device").first.click()
    await expect(page.get_by_role("region", name="shop")).to_contain_text("revoked")
    await close(web, page)


async def test_a_search_spans_the_machines_that_answer(web, server, size):
    for box, text in ((web.box, "a pelican here"), (server, "a pelican there")):
        session = await box.session("Done.")
        await session.turn(text)
    page = await web.paired(size)
    pairing = await session.rpc.call("device/pair", name="my phone", role="viewer", origin=web.url)
    await add(page, f"{pairing['url']} shop")
    await expect(page.get_by_role("region", name="shop")).to_contain_text("role viewer")
    await page.get_by_role("link", name="Sessions").click()
    search, titles = (
        page.locator("main").get_by_label("Search all sessions"),
        page.locator("main .list strong"),
    )
    await search.fill("pelican")
    await expect(page.locator("main .found")).to_have_count(2)
    await expect(titles).to_have_text(["a pelican there", "a pelican here"])
    await page.get_by_label("Project").select_option(server.project.name)
    await expect(titles).to_have_text(["a pelican there"])

    web.box.stop()
    await search.fill("done")
    await expect(page.get_by_text("1 session. Cannot reach 127.0.0.1")).to_be_visible()
    await page.locator("main .found").click()
    await expect(page.locator(".match + .reply")).to_have_text("Done.")
    await close(web, page)


async def test_a_link_asks_before_it_replaces_a_sign_in_and_signing_out_waits_for_the_daemon(web, size):
    page = await web.paired(size, "owner")
    link = (await web.pairing("viewer"))["url"]
    await page.goto(link)
    await expect(page.get_by_role("main")).to_contain_text(re.compile("role owner.*role viewer", re.S))
    await assert_accessible(page)
    await press(page, button(page, "Keep"))
    await expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    assert await roles(web.box) == ["owner"]

    await page.goto("about:blank")
    await page.goto(link)
    await button(page, "Replace").dblclick()
    await page.get_by_role("link", name="Device").click()
    await expect(page.get_by_role("main")).to_contain_text("role viewer")
    await page.wait_for_function("() => localStorage.length === 1")
    assert await roles(web.box) == ["viewer"]

    keep_port(web.box)
    web.box.stop()
    await press(page, button(page, "Sign out…"))
    await press(page, button(page, "Sign out"))
    await expect(page.get_by_role("alert")).to_contain_text("the token still works")
    await assert_accessible(page)
    web.box.start()
    await page.wait_for_function("() => localStorage.length === 0")
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert await roles(web.box) == []
    await close(web, page)


class MockDaemon:
    """Answers from a table, and records all that it is sent."""

    def __init__(self, session_id, approval_id):
        self.received, self.sockets = [], []
        self.session = {"session_id": session_id, "title": SCRIPT, "folder": SCRIPT, "model": SCRIPT}
        self.session |= {"mode": "ask", "status": "idle", "cost": 0, "updated": TIME, "last_seq": 1}
        self.session["parent_id"] = session_id
        found = {"session": self.session, "status": "idle", "matches": [], "match_count": 0}
        approval = {"type": "approval_requested", "approval_id": approval_id, "session_id": session_id}
        approval |= {"time": TIME, "tool": SCRIPT, "reason": SCRIPT, "scopes": []}
        approval |= {"preview": {"kind": "command", "text": f"mock {SCRIPT}"}}
        self.approval = approval
        svg = b"<svg xmlns='http://www.w3.org/2000/svg'><script>window.ran=1</script></svg>"
        message = {"type": "user_message", "session_id": session_id, "seq": 1, "time": TIME, "text": SCRIPT}
        message |= {"message_id": "m", "images": [{"blob_id": "b", "media_type": "image/svg+xml"}]}
        job = {"job_id": "j", "number": 1, "command": SCRIPT, "state": "running", "started": TIME}
        self.jobs = {"session_id": session_id, "jobs": [job | {"ports": [{"port": 3000}], "exit_code": None}]}
        methods = ["approval/resolve", "session/send", "job/preview"]
        me = {"name": SCRIPT, "role": SCRIPT, "version": SCRIPT, "device_id": SCRIPT}
        self.results = {
            "device/claim": {"token": "the mock's token"},
            "initialize": me | {"capabilities": {"methods": methods}},
            "session/list": {"sessions": [self.session]},
            "session/search": {"results": [found], "folders": [SCRIPT]},
            "session/get": self.session,
            "approval/subscribe": {"approvals": [approval]},
            "approval/resolve": {"decision": "allow"},
            "session/events": {"events": [message]},
            "blob/read": {"data": base64.b64encode(svg).decode(), "size": len(svg)},
            "job/preview": {"url": "javascript:localStorage.ran=1"},
        }

    async def answer(self, socket):
        self.sockets.append(socket)
        self.received.append(f"{socket.request.path} {socket.request.headers}")
        async for frame in socket:
            self.received.append(frame)
            request = json.loads(frame)
            if request["method"] in self.results or request["method"] == "session/subscribe":
                result = self.results.get(request["method"], {})
                await socket.send(json.dumps({"id": request["id"], "result": result}))
            if request["method"] == "session/subscribe":
                await socket.send(json.dumps({"method": "job/changed", "params": self.jobs}))

    @asynccontextmanager
    async def listening(self):
        async with serve(self.answer, "127.0.0.1", 0, close_timeout=0.1) as listener:
            yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/"


async def test_a_daemons_text_stays_text_and_its_ids_and_bad_data_stay_its_own(web):
    session = await web.box.session(call("shell", command="mkdir real"))
    await session.turn()
    [pending] = (await session.rpc.call("approval/list"))["approvals"]
    mock = MockDaemon(session.id, pending["approval_id"])
    page = await web.paired("desktop", at=f"session={session.id}")
    await page.locator("textarea").fill("a private draft")
    async with mock.listening() as address:
        await add(page, f"{address}#code=AAAA-AAAA-AAAA mock")
        await expect(page.get_by_role("region", name="mock")).to_contain_text(SCRIPT)
        await page.get_by_role("link", name="Inbox").click()
        await expect(page.get_by_role("article")).to_have_count(2)
        card = page.get_by_role("article").filter(has_text=f"mock {SCRIPT}")
        await press(page, button(card, "Allow"))
        await eventually(lambda: any("approval/resolve" in frame for frame in mock.received))
        assert len((await session.rpc.call("approval/list"))["approvals"]) == 1

        await card.get_by_role("link").first.click()
        await expect(page.get_by_role("region", name="Transcript")).to_contain_text(SCRIPT)
        await expect(page.locator("textarea")).to_have_value("")
        async with page.expect_popup():
            await page.get_by_role("button", name="Open port").click()
        await expect(page.get_by_role("alert")).to_contain_text("not a preview's")
        read = """async () => {
          const { readBlob } = await import("./blobs.js");
          const connection = { call: async () => ({ data: "AA==", size: 1 }) };
          const typeOf = async (type) => (await readBlob(connection, "", "", type)).type;
          return Promise.all(["image/svg+xml", "image/png"].map(typeOf));
        }"""
        assert await page.evaluate(read) == ["application/octet-stream", "image/png"]
        assert await page.evaluate("[window.ran, localStorage.ran]") == [None, None]
        await expect(page.locator("main script, main [onerror], a[href^='javascript']")).to_have_count(0)

        changed = lambda **fields: json.dumps({"method": "session/changed", "params": mock.session | fields})  # noqa: E731
        flood = [
            json.dumps({"method": "approval/changed", "params": mock.approval | {"approval_id": str(number)}})
            for number in range(500)
        ]
        unreadable = [[frame] for frame in ("not JSON", changed(updated=7), changed(title="x" * 2**20))]
        for frames in (*unreadable, flood):
            await page.get_by_role("link", name="Inbox").click()
            await expect(card).to_be_visible()
            await page.get_by_role("link", name="Sessions").click()
            for frame in frames:
                await mock.sockets[-1].send(frame)
            await expect(page.get_by_role("alert")).to_contain_text("mock: Cannot be used")
            await page.get_by_role("link", name="Inbox").click()
            await expect(page.get_by_role("article")).to_contain_text("mkdir real")
            await page.get_by_role("link", name="Details").click()
            await expect(page.get_by_role("alert")).to_contain_text(
                "over 500" if frames is flood else "cannot read"
            )
            await button(page, "Retry").click()

        brief = mock.session | {"title": "", "folder": "", "model": "", "parent_id": None}
        mock.results["session/list"] = {"sessions": [brief | {"session_id": str(n)} for n in range(5001)]}
        await page.reload()
        await expect(page.get_by_role("alert")).to_contain_text("over 5000 sessions")

        # It now accepts a connection, and says nothing.
        mock.results.clear()
        await page.goto(f"{web.url}#inbox")
        await page.reload()
        await expect(page.get_by_role("article")).to_contain_text("mkdir real")
        await expect(page.get_by_role("alert")).to_contain_text("mock: ")

    token = await page.evaluate("JSON.parse(localStorage['harness:/:token'])")
    sent = "\n".join(mock.received)
    assert ("the mock's token" in sent, token in sent, "private draft" in sent) == (True, False, False)
    # The policy lets the page open sockets to other daemons, and nothing else.
    assert (
        await page.evaluate(
            "(url) => fetch(url, {mode: 'no-cors'}).then(() => 1, () => 0)", f"{web.url}health"
        )
        == 0
    )
    web.complaints[:] = [each for each in web.complaints if "/health" not in each]
    await close(web, page)


async def test_a_link_names_one_address_and_mixed_content_is_explained(web):
    page = await web.paired("desktop")
    parse = """async (line) => {
      const { parseLink } = await import("./pairing.js");
      try { return parseLink(line, true).machine; } catch (error) { return error.message; }
    }"""
    for link, expected in [
        ("https://Shop.example:443/team?x=1#code=A", "^https://shop.example/team/$"),
        ("http://localhost:1/#code=A", "^http://localhost:1/$"),
        (f"{web.url}#code=A", "^$"),
        ("http://shop.example/#code=A", "will not let it reach shop.example over plain http"),
        ("https://shop.example@other.example/#code=A", "not a pairing link"),
        ("javascript:1#code=A", "not a pairing link"),
    ]:
        assert re.search(expected, await page.evaluate(parse, link)), link


async def test_no_view_writes_a_link_that_forgets_its_machine():
    sources = (Path(harness_web.__file__).parent / "static").rglob("*.js")
    by_hand = re.compile(r"""["`]#[\w${}]+=\$\{""")
    assert [path.name for path in sources if by_hand.search(path.read_text())] == []
