import pytest
from playwright.async_api import expect

from support.model_server import call

pytestmark = pytest.mark.timeout(240)


async def test_the_panel_opens_and_stops_a_job(editor, own_box):
    own_box.write("index.html", "<h1>The site</h1>")
    own_box.configure('permissions.mode = "sandbox-edit"')
    server = "python -u -m http.server 8123 --bind 127.0.0.1"
    own_box.model.script(call("shell", command=server, background=True), "Started.")
    await editor.open()
    await editor.command("Harness: New Session")
    await editor.say("go")
    async with editor.page.context.expect_page() as opening:
        await editor.panel.get_by_role("button", name="Open port 8123").click()
    site = await opening.value
    await expect(site.get_by_role("heading")).to_have_text("The site")
    await site.close()

    await editor.panel.get_by_role("link", name="Jobs (1)").click()
    await editor.panel.get_by_text("Output", exact=True).click()
    await expect(editor.panel.get_by_label("Output of job 1")).to_contain_text("GET / ")
    await editor.screenshot("a_running_job")
    await editor.panel.get_by_role("button", name="Stop").click()
    await expect(editor.panel.get_by_role("region", name="Job 1")).to_contain_text("Stopped")
