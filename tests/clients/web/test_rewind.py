import pytest
from playwright.async_api import expect

from support.model_server import call
from support.pages import button

pytestmark = pytest.mark.asyncio(loop_scope="session")

# The command does not name its file, so in `full-access` anyone may have written that.
UNCERTAIN = call("shell", command="echo guess > $(echo c).txt")


async def press(page, name):
    """Clicks a button that waits for a pause, without waiting for it in real time."""
    while await button(page, name).get_attribute("aria-disabled") == "true":
        await page.clock.run_for(1000)
    await button(page, name).click()


async def test_an_owner_rewinds_takes_it_back_and_undoes_a_file_while_a_viewer_watches(web):
    box = web.box
    steps = [call("write_file", path="a.txt", content="a\n"), "Wrote a."]
    steps += [call("write_file", path="b.txt", content="b\n"), UNCERTAIN]
    session = await box.session(*steps, "Wrote b and c.", mode="full-access")
    await session.turn("first")
    await session.turn("second <b>one</b>")
    page = await web.paired("phone", at=f"session={session.id}")
    await page.clock.install()

    def files():
        return "".join(sorted(path.stem for path in box.project.iterdir()))

    await page.get_by_label("Message").fill("my draft")
    await button(page, "Rewind…").last.click()
    await expect(page.get_by_label("Turns").locator(".path")).to_have_text(
        ["2 files: b.txt, c.txt", "1 file: a.txt"]
    )
    await press(page, "Rewind")
    await expect(page.get_by_role("alertdialog").locator(".added")).to_have_text("1+guess")
    assert files() == "abc"
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000") + 60)
    await page.clock.run_for(1000)
    await button(page, "Take these back too").scroll_into_view_if_needed()
    spot = await button(page, "Take these back too").bounding_box()
    await press(page, "Take these back too")
    await expect(page.get_by_label("Message")).to_have_value("second <b>one</b>\n\nmy draft")
    # On a phone, the message box's buttons come to where the last button was.
    await page.touchscreen.tap(spot["x"] + spot["width"] / 2, spot["y"] + spot["height"] / 2)
    await expect(page.get_by_label("Message")).to_have_value("second <b>one</b>\n\nmy draft")
    await page.clock.resume()
    await expect(page.get_by_label("Transcript")).to_contain_text("to before turn 2")
    await expect(page.locator(".reply")).to_have_text(["Wrote a."])
    assert files() == "a"

    viewer = await web.paired("desktop", "viewer", at=f"session={session.id}")
    await expect(viewer.locator(".rewound s")).to_have_text("second <b>one</b>")
    await expect(viewer.locator(".reply")).to_have_text(["Wrote a."])
    await expect(viewer.get_by_role("main").get_by_role("button")).to_have_count(0)
    await press(page, "Take back the rewind")
    await expect(viewer.locator(".reply")).to_have_text(["Wrote a.", "Wrote b and c."])
    assert files() == "abc"

    for scope, left, replies in ("Files only", "a", 2), ("Conversation only", "abc", 1):
        await button(page, "Rewind…").last.click()
        await page.get_by_label(scope).check()
        await press(page, "Rewind")
        if scope == "Files only":
            await press(page, "Take these back too")
        await expect(button(page, "Take back the rewind")).to_be_visible()
        await expect(page.locator(".reply")).to_have_count(replies)
        assert files() == left
        await press(page, "Take back the rewind")
        await expect(button(page, "Take back the rewind")).to_have_count(0)

    await page.get_by_role("link", name="Changes", exact=True).click()
    await expect(page.get_by_role("region", name="Transcript")).to_have_count(0)
    await page.locator("summary", has_text="first").click()
    await page.locator(".call").get_by_role("button", name="a.txt").click()
    await press(page, "Take back file a.txt")
    await expect(page.get_by_text("removed a.txt")).to_contain_text("turn 1, “first”")
    await press(page, "Undo last turn")
    await press(page, "Only the rest")
    await expect(page.get_by_text("removed b.txt")).to_contain_text("left c.txt")
    assert files() == "c"
    await page.get_by_role("button", name="c.txt").click()
    await press(page, "Take back file c.txt")
    await press(page, "Take these back too")
    await expect(page.get_by_text("removed c.txt")).to_be_visible()
    assert files() == ""
