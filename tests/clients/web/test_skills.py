import re

import pytest
from playwright.async_api import expect

from support.model_server import call

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_command_file_is_in_the_menu_and_the_pages_own_commands_run(web):
    web.box.write(".claude/commands/plan.md", "---\ndescription: Say <b>hello</b>\n---\nGreet $ARGUMENTS.")
    web.box.write("test.sh", "true")
    work = call("write_file", path="a", content="x"), call("shell", command="sh test.sh")
    session = await web.box.session(*work, "Hello.", mode="full-access")
    page = await web.paired("phone", at=f"session={session.id}")
    await expect(page.get_by_text("Skills: ")).to_be_visible()
    await page.get_by_label("Message").fill("/pl")
    await page.get_by_role("option", name="/skill:plan Say <b>hello</b>").click()
    await page.keyboard.type("Ada")
    await page.get_by_role("button", name="Send").click()
    await session.stopped()
    assert web.box.conversation(0)[-1]["content"] == "Greet Ada."
    await expect(page.locator(".facts")).to_contain_text("The model's run passed")
    await page.get_by_role("button", name="Keep as the project's check").click()
    await expect(page.get_by_text("Kept as the check")).to_be_visible()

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
