import re

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_command_file_is_in_the_menu_and_the_pages_own_commands_run(web):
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

    async def run(command):
        await page.get_by_label("Message").fill(command)
        await page.get_by_role("button", name="Send").click()

    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await (await web.box.rpc()).call("session/configure", session_id=session.id, mode="read-only")
    await expect(page.locator(".facts")).to_contain_text("read-only")
    shown = {
        "/skills": "/skill:plan  Say <b>",
        "/status": "Mode: read-only",
        "/usage": "30 days",
        "/copy": "Copied",
    }
    for command, words in shown.items():
        await run(command)
        await expect(page.locator(".command-output")).to_contain_text(words)
    assert await page.evaluate("navigator.clipboard.readText()") == "Hello."
    await run("/clear")
    await expect(page).not_to_have_url(re.compile(session.id))
    await expect(page.locator(".facts")).to_contain_text("read-only")
