import pytest
from playwright.async_api import expect

from support.tracing import GOAL, eventful

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_viewer_follows_the_timeline_and_sees_usage(web):
    # The listener opens first, since the run rewrites the settings.
    page = await web.paired("phone", "viewer", timezone_id="Asia/Kathmandu")
    session = await eventful(web.box)
    await page.goto(f"{web.url}#session={session.id}")
    await page.get_by_role("link", name="Timeline").click()
    turn = page.get_by_role("region", name="Turn 1")
    for words in (GOAL, "Verified", "exit code 3: ValueError: no state", "2,000 in (75% cached) · 20 out"):
        await expect(turn).to_contain_text(words)
    await expect(page.get_by_role("definition").filter(has_text="6,500")).to_be_visible()

    web.box.model.script("<b>bold</b>")
    await session.turn("again")
    await expect(page.get_by_role("region", name="Turn 2")).to_contain_text("<b>bold</b>")
    assert await page.evaluate("document.documentElement.scrollWidth") == 390

    await page.get_by_role("link", name="Usage").click()
    await expect(page.get_by_role("region", name="By model")).to_contain_text("6 steps")
    await expect(page.get_by_role("region", name="By project")).to_contain_text(str(web.box.project))
