import pytest
from playwright.async_api import expect

from support import tiny_mcp

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_servers_show_their_health_and_a_tool_is_turned_off(web):
    broken = '[mcp.broken]\ncommand = "sh"\nargs = ["-c", "echo \'<b>no</b>\' >&2"]'
    web.box.configure('server.listen = "127.0.0.1:0"\n' + tiny_mcp.settings() + broken)
    session = await web.box.session()
    page = await web.paired("phone", at=f"session={session.id}")
    await page.get_by_label("Message").fill("/mcp")
    await page.get_by_role("button", name="Send").click()
    await expect(page.get_by_role("region", name="broken").locator("pre")).to_contain_text("<b>no</b>")
    await page.get_by_text("6 of 6 tools on").click()
    await page.get_by_role("button", name="Turn off mcp__tiny__echo").click()
    await expect(page.get_by_text("5 of 6 tools on")).to_be_visible()
    assert "mcp__tiny__echo" in (web.box.home / "config.toml").read_text()
