"""What holds on every screen: typed text is kept, data is live, prose reads well and everything fits."""

import base64
import io
import json
import threading

import pytest
from PIL import Image
from playwright.async_api import expect

from harness.formatting import escape_prose
from support import tiny_mcp
from support.accessibility import assert_accessible, assert_fits
from support.model_server import Reply, call
from support.pages import button, press, tab_to
from support.prose import CASES

pytestmark = pytest.mark.asyncio(loop_scope="session")

QUESTION = "איזה קובץ למחוק? ⚠️ 10\xa0MB"
ESCAPED = """async (texts) => {
    const { splitProse } = await import("./prose.js");
    return texts.map((text) => splitProse(text, String).join(""));
}"""
# Whether an element's first character is drawn to the right of its third.
RUNS_LEFTWARDS = """(element) => {
    const text = document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode(), range = new Range();
    const left = (at) => (range.setStart(text, at), range.setEnd(text, at + 1), range.getClientRects()[0].x);
    return left(0) > left(2);
}"""


async def test_a_slow_link_and_a_cancel_lose_no_text(web, size):
    web.box.write("notes.txt", "buy milk")
    session = await web.box.session(Reply("Half a thought", hold=threading.Event()), "Second.")
    page = await web.paired(size, at=f"session={session.id}", slow=True)
    link, box, keys = web.links[page], page.get_by_label("Message"), page.keyboard
    await page.locator("input[type=file]").set_input_files(web.box.project / "notes.txt")
    await expect(page.locator(".chips")).to_contain_text("notes.txt")
    await box.fill("@not")
    await page.get_by_role("option", name="notes.txt").click()
    async with link.held():
        for text in ("first", "second"):
            await box.focus()
            await keys.type(text)
            for again in (False, True):
                await (keys.press("Enter") if size == "desktop" else button(page, "Send").tap(force=again))
        await box.focus()
        await keys.type("third")
    await expect(page.locator(".undelivered")).to_contain_text("queued")
    await expect(page.locator(".reply")).to_contain_text("Half")
    assert [each["text"] for each in link.sent("session/send")] == ["@notes.txt first", "second"]
    assert json.dumps(web.box.messages(0)).count("buy milk") == 2

    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    await session.send("look", images=[{"data": base64.b64encode(picture.getvalue()).decode()}])
    await button(page, "Cancel turn").click()
    await expect(button(page, "Edit and resend")).to_have_count(2)
    await page.reload()
    await expect(page.locator(".reply")).to_contain_text("Half")
    await button(page, "Edit and resend").first.dblclick()
    await expect(box).to_have_value("second\n\nthird")
    await button(page, "Edit and resend").click()
    await expect(page.locator(".chips span")).to_have_text(["Image 1"])


async def test_forms_outlive_back_and_a_reload_and_prose_is_not_escaped(web, size):
    reply = "שלום, `a.py` \u202eexe.txt &#x202e;"
    steps = call("question", text=QUESTION, choices=["כן ❤️"]), call("shell", command="touch 'a\xa0b'"), reply
    session = await web.box.session(*steps, mode="ask")
    await session.turn("مرحبا بالعالم")
    page = await web.paired(size, at=f"session={session.id}")
    card = page.get_by_role("article")
    assert await page.evaluate(ESCAPED, list(CASES)) == [escape_prose(each) for each in CASES]
    await expect(card.locator("pre")).to_have_text(QUESTION)
    await expect(page.locator("mark")).to_have_count(0)
    assert await card.locator("pre").evaluate(RUNS_LEFTWARDS)

    async def outlives(label, text):
        await page.get_by_label(label, exact=True).fill(text)
        await page.get_by_role("link", name="Usage").click()
        await page.reload()
        await page.go_back()
        await expect(page.get_by_label(label, exact=True)).to_have_value(text)

    await page.get_by_label("Your own answer").fill("  ")
    await expect(button(page, "Answer")).to_be_disabled()
    await outlives("Your own answer", "the old one")
    await button(page, "Answer").click()
    await expect(card.locator("pre mark")).to_have_text("\\xa0")
    await button(page, "Deny…").click()
    await outlives("Reason, for the model (optional)", "לא עכשיו")
    await button(page, "Send denial").click()
    await expect(page.locator(".reply mark")).to_have_text(["\\u202e"] * 2)
    await expect(page.locator(".reply p")).to_have_css("direction", "rtl")
    assert all(words in json.dumps(web.box.messages(), ensure_ascii=False) for words in ("old one", "עכשיו"))

    await page.get_by_role("link", name="Settings").click()
    await outlives("Title", "Half a title")
    await page.get_by_role("link", name="Memory").click()
    await button(page, "New note").click()
    await outlives("Text", "Half a note")


async def test_screens_stay_live_and_recover_from_a_lost_connection(web):
    hold = threading.Event()
    session = await web.box.session(Reply("Done.", hold=hold))
    page = await web.paired("phone", at="usage", slow=True)
    await expect(page.get_by_text("No model was used")).to_be_visible()
    hold.set()
    await session.turn()
    await expect(page.get_by_role("region", name="By model")).to_contain_text("1 step")

    await page.goto(f"{web.url}#timeline={session.id}")
    await expect(page.get_by_role("region", name="Turn 1")).to_be_visible()
    web.box.model.script(Reply("Never.", hold=threading.Event()))
    await session.send()
    turn = page.get_by_role("region", name="Turn 2")
    await expect(turn).to_contain_text("Running")
    await expect(turn).not_to_have_text(await turn.text_content())

    await page.goto(f"{web.url}#new")
    await page.get_by_label("Folder").fill("/no/such/folder")
    error = page.locator("form").get_by_role("alert")
    async with web.links[page].down():
        await button(page, "Start").click()
        await expect(error).to_contain_text("cannot be reached")
    await expect(error).to_have_count(0)
    await button(page, "Start").click()
    await expect(error).to_have_text("/no/such/folder is not a folder on the daemon's machine. Check it.")


async def test_the_bars_keep_to_one_line_on_a_small_phone_and_a_pause_names_a_screen(web):
    session = await web.box.session(call("shell", command="mkdir a"))
    await session.turn()
    page = await web.paired("phone", at=f"settings={session.id}", viewport={"width": 320, "height": 600})
    await expect(page.get_by_role("link", name="Settings")).to_be_in_viewport(ratio=0.9)
    await page.locator(".count").evaluate("(count) => count.firstChild.data = '88'")
    for name in "Main", "This session":
        assert (await page.get_by_role("navigation", name=name).bounding_box())["height"] < 60

    web.box.project.rename(web.box.project.with_name("moved"))
    await session.answer("allow")
    await page.get_by_role("link", name="Transcript").click()
    await expect(page.get_by_text("Paused:")).to_contain_text("Or give its new place in Settings")


async def test_screens_fit_pass_axe_and_work_by_keyboard(web, size):
    web.box.configure('server.listen = "127.0.0.1:0"\n' + tiny_mcp.settings())
    job = call("shell", command="echo up; sleep 600", background=True)
    steps = (
        job,
        "Started.\n\n- שלום, `a.py` עולם!\n\n```\n" + "wide " * 60 + "\n```",
        call("question", text=QUESTION),
    )
    session = await web.box.session(*steps, mode="sandbox-edit")
    await session.turn()
    await session.turn("مرحبا بالعالم")
    pairing, page = await web.pairing(), await web.page(size)
    keys = page.keyboard

    async def check(ready):
        await expect(ready).to_be_visible()
        # One scheme to each size, which halves the time.
        await assert_accessible(page, ["dark" if size == "phone" else "light"])
        if size == "phone":
            for width, text in ((320, "100%"), (390, "200%")):
                await page.set_viewport_size({"width": width, "height": 844})
                await page.evaluate("(size) => document.documentElement.style.fontSize = size", text)
                await assert_fits(page)
                assert (await page.locator(".scroll").last.bounding_box())["height"] > 200
            await page.evaluate("document.documentElement.style.fontSize = ''")

    async def visit(name, ready):
        await press(page, page.get_by_role("link", name=name).first)
        await check(ready)

    async def write(label, text):
        await tab_to(page, page.get_by_label(label, exact=True))
        await keys.insert_text(text)

    await page.goto(web.url)
    await check(page.get_by_label("Pairing code"))
    await write("Pairing code", pairing["code"])
    await keys.press("Enter")
    await check(page.get_by_role("article"))
    await visit("Usage", page.get_by_text("By model"))
    await page.goto(f"{web.url}#session={session.id}")
    await check(page.get_by_role("article"))
    await visit("Timeline", page.get_by_role("region", name="Turn 1"))
    await visit("Jobs", button(page, "Stop"))
    await press(page, button(page, "Stop"))
    await expect(page.get_by_role("region", name="Job 1")).to_contain_text("Stopped")
    await visit("Memory", button(page, "New note"))
    await press(page, button(page, "New note"))
    await write("Name", "habits")
    await write("Text", "Use tabs.")
    await press(page, button(page, "Save"))
    await press(page, page.locator(".memory summary"))
    await check(button(page, "Edit"))
    await visit("Settings", button(page, "Save"))
    await visit("MCP servers", page.get_by_text("6 of 6 tools on"))
    await press(page, button(page, "Turn off tiny"))
    await expect(button(page, "Turn on tiny")).to_be_visible()
    await page.goto(f"{web.url}#new")
    await check(button(page, "Start"))
    await press(page, button(page, "Start"))
    await expect(page.get_by_label("Message")).to_be_visible()
