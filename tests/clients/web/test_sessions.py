import asyncio
import threading
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from support.checks_and_plans import planned_work
from support.model_server import Reply, call
from support.older import WITHOUT_JOBS
from support.pages import button

pytestmark = pytest.mark.asyncio(loop_scope="session")

# The other origin is this test's own model server, which records every GET.
HOSTILE = """<script>document.title = "owned"</script>

<img src="OTHER/tag.png" onerror="document.title = 'owned'"> and <b style="color: red">bold</b>

![secret](OTHER/leak.png) [run](javascript:alert(1)) [sign in](#code=AAAA) [fine](OTHER/page)

<pre><iframe src="OTHER/frame"></iframe></pre>
"""


async def say(page, text, how="Send"):
    await page.get_by_label("Message").fill(text)
    await button(page, how).click()
    await expect(page.get_by_label("Message")).to_have_value("")


async def test_an_owner_starts_a_session_chats_steers_and_undoes(web, size):
    box, hold = web.box, threading.Event()
    write = call("write_file", path="new.txt", content="hello\n")
    await box.session(Reply("**first** half, and the rest", [write], "hmm", hold=hold), "All done")
    page = await web.paired(size, at="new")
    await expect(page.get_by_label("Folder")).to_have_value(str(box.project))
    await page.get_by_label("sandbox-edit").check()
    await button(page, "Start").click()
    await say(page, "write a file")
    await expect(page.locator(".reply strong")).to_have_text("first")
    await say(page, "never mind", "Queue")
    await button(page, "Withdraw").click()
    await expect(page.locator(".message").last).to_contain_text("withdrawn")
    await say(page, "be brief", "Steer")
    hold.set()
    await expect(page.locator(".markdown")).to_have_text(["first half, and the rest", "All done"])
    await expect(page.locator(".message").first).to_contain_text("my phone (web)")
    assert "be brief" in str(box.messages())
    assert "never mind" not in str(box.messages())

    await page.get_by_role("link", name="Changes", exact=True).click()
    await page.get_by_role("button", name="new.txt").click()
    await expect(page.locator(".added")).to_have_text("+hello")
    await button(page, "Undo last turn").click()
    await expect(page.get_by_text("Undone:")).to_be_visible()
    assert not (box.project / "new.txt").exists()
    await button(page, "Redo").click()
    await expect(page.get_by_text("Redone:")).to_be_visible()
    assert (box.project / "new.txt").exists()

    await page.get_by_role("link", name="Settings").click()
    await expect(page.get_by_label("Title")).to_be_visible()
    await page.get_by_label("Model").fill("test/other")
    await page.get_by_label("read-only").check()
    await button(page, "Save").click()
    await expect(page.get_by_text("Mode: read-only, set by my phone")).to_be_visible()


async def test_a_restart_in_mid_reply_leaves_no_gap_or_repeat_and_keeps_the_draft(web):
    box = web.box
    session = await box.session("one", Reply("cut off for good", hold=threading.Event()), "two", "three")
    await session.turn("a")
    page = await web.paired("phone", at=f"session={session.id}")
    desktop = await web.paired("desktop", "viewer", at=f"session={session.id}")
    await say(page, "b")
    await expect(page.locator(".markdown")).to_have_text(["one", "cut off"])
    await page.get_by_label("Message").fill("c")

    box.configure(f'server.listen = "{urlsplit(web.url).netloc}"')
    await asyncio.to_thread(box.kill)
    await expect(page.get_by_role("alert")).to_contain_text("Offline")
    await asyncio.to_thread(box.start)
    await expect(page.locator(".markdown")).to_have_text(["one", "two"])
    await expect(page.get_by_role("alert")).to_have_count(0)

    await page.reload()
    await button(page, "Send").click()
    await expect(page.locator(".markdown, .message .text")).to_have_text(
        ["a", "one", "b", "two", "c", "three"]
    )
    await expect(desktop.locator(".markdown")).to_have_text(["one", "two", "three"])
    web.forgive_refused_connections()


# As after sleep: the sockets that exist look open, and carry nothing either way.
BREAK_SOCKETS = """() => {
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function () {
        this.send = this.onmessage = () => {};
        WebSocket.prototype.send = send;
    };
    dispatchEvent(new Event("online"));
}"""


async def test_a_long_log_loads_from_its_tail_and_a_dead_socket_is_replaced_on_waking(web):
    looks = [call("list_files", glob=f"{number}*") for number in range(70)]
    session = await web.box.session(Reply("the start", looks), "the end", "while asleep")
    await session.turn()
    page = await web.paired("phone", at=f"session={session.id}")
    await expect(page.locator(".markdown")).to_have_text(["the end"])
    await expect(page.locator(".markdown")).to_be_in_viewport()
    await page.evaluate(BREAK_SOCKETS)
    await session.turn()
    await expect(page.locator(".markdown")).to_have_text(["the end", "while asleep"])
    await button(page, "Show earlier").click()
    await expect(page.locator(".markdown")).to_have_text(["the start", "the end", "while asleep"])
    await expect(page.locator(".call")).to_have_count(70)


async def test_hostile_markdown_and_tool_output_stay_text(web, size):
    other = web.box.model.url
    hostile = HOSTILE.replace("OTHER", other)
    web.box.write("page.html", hostile)
    session = await web.box.session(call("read_file", path="page.html"), hostile)
    await session.turn(hostile)
    page = await web.paired(size, at=f"session={session.id}")
    await page.locator(".call summary").click()
    for place in (".markdown", ".message", ".call"):
        await expect(page.locator(place)).to_contain_text('<script>document.title = "owned"</script>')
    await expect(page.locator("main").locator("script, img, iframe, b")).to_have_count(0)
    await expect(page.locator(".markdown a[title$='/page']")).to_have_attribute("rel", "noopener noreferrer")
    links = await page.locator(".markdown a").evaluate_all("links => links.map(link => link.href)")
    assert all(link.startswith(other) for link in links)
    assert await page.title() == "Harness"
    assert not [path for path in web.box.model.lookups if path.endswith((".png", "frame", "page"))]


async def test_enter_sends_and_a_commands_output_shows_while_it_runs(web):
    session = await web.box.session(call("shell", command="echo $((6 * 7)); sleep 300"), mode="full-access")
    page = await web.paired("desktop", at=f"session={session.id}")
    await page.get_by_label("Message").fill("go")
    await page.keyboard.press("Enter")
    await expect(page.locator(".call > pre")).to_have_text("42")
    await button(page, "Cancel turn").press("Enter")
    await expect(page.get_by_text("Cancelled.")).to_be_visible()


async def test_a_question_a_plan_checks_and_a_roll_back(web):
    box = web.box
    breaking = call("write_file", path="state.txt", content="bad again")
    session = await box.session(*planned_work(box), breaking, *["Done."] * 4)
    page = await web.paired("phone", at=f"session={session.id}")
    await say(page, "go")
    await expect(button(page, "Files")).to_be_enabled()
    await button(page, "Files").click()
    await expect(page.get_by_text("Verified: the checks passed")).to_be_visible()
    await expect(page.get_by_text("says: All tidy")).to_be_visible()
    await expect(page.locator(".call", has_text="check tests").locator(".badge")).to_have_text(
        ["failed", "passed"]
    )
    await page.get_by_text("Plan 1/2").click()
    await expect(page.locator(".plan .badge")).to_have_text(["done", "active"])
    await page.get_by_text("Plan 1/2").click()
    await say(page, "break it")
    await expect(button(page, "Roll back")).to_be_enabled()
    await button(page, "Roll back").click()
    await expect(page.get_by_text("Undone:")).to_be_visible()
    assert (box.project / "state.txt").read_text() == "good"


async def test_an_older_daemon_still_streams_and_the_page_says_what_it_lacks(web):
    web.box.start(prelude=WITHOUT_JOBS)
    session = await web.box.session("Still streaming")
    page = await web.paired("desktop", at=f"session={session.id}")
    await say(page, "hello")
    await expect(page.locator(".reply")).to_have_text("Still streaming")
    await expect(page.get_by_text("The daemon is older than this page")).to_be_visible()
    await expect(page.get_by_text("No sessions yet")).to_have_count(0)
