import pytest
from playwright.async_api import expect

from support.notes import Notes

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_notes_are_written_searched_and_deleted_and_a_race_loses_nothing(web):
    notes = await Notes.of(web.box, style="Use **tabs** <img src=x onerror=alert(1)>")
    session = await web.box.session("Tabs, as ever.")
    await session.turn("tabs or spaces?")
    page = await web.paired("phone", at=f"session={session.id}")
    await expect(page.get_by_text("Memory: 1 note")).to_be_visible()

    async def press(name):
        await page.get_by_role("button", name=name, exact=True).click()

    await page.get_by_role("link", name="Memory").click()
    await page.get_by_label("Words").fill("tab")
    await press("Search")
    await expect(page.get_by_role("list", name="Found").get_by_role("listitem")).to_have_count(3)

    await page.locator("summary", has_text="style").click()
    await press("Edit")
    await page.get_by_label("Text").fill("Mine")
    await notes.replace("style", "Theirs")
    await press("Save")
    await expect(page.locator("pre")).to_have_text("Theirs")
    await expect(page.get_by_label("Text")).to_have_value("Mine")
    await press("Save")
    await expect(page.locator(".markdown")).to_have_text("Mine")

    await press("New note")
    await page.get_by_label("Name").fill("Dead end")
    await page.get_by_label("Text").fill("Caching did not help")
    await press("Save")
    await expect(page.locator("summary", has_text="dead-end")).to_be_visible()
    await press("Delete")
    await press("Delete for good")
    await expect(page.locator("summary", has_text="style")).to_have_count(0)
    assert await notes.texts() == {"dead-end": "Caching did not help\n"}
