import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_command_file_is_in_the_menu(web):
    web.box.write(".claude/commands/plan.md", "---\ndescription: Say <b>hello</b>\n---\nGreet $ARGUMENTS.")
    session = await web.box.session("Hello.")
    page = await web.paired("phone", at=f"session={session.id}")
    await expect(page.get_by_text("Skills: ")).to_be_visible()
    await page.get_by_label("Message").fill("/pl")
    await page.get_by_role("button", name="/skill:plan Say <b>hello</b>").click()
    await page.keyboard.type("Ada")
    await page.get_by_role("button", name="Send").click()
    await session.stopped()
    assert web.box.conversation()[-1]["content"] == "Greet Ada."
