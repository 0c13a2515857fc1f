"""A job's page in Chromium, beside the signed-in web app."""

import json

import pytest
from playwright.async_api import expect

from support import dev_server
from support.previews import serving

pytestmark = pytest.mark.asyncio(loop_scope="session")

OPENS = """url => new Promise(resolve => {
    const socket = new WebSocket(url, url.endsWith("/hmr") ? "hmr" : []);
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
})"""


async def test_a_previews_page_cannot_act_on_the_daemon(web):
    session = await serving(web.box, dev_server.command())
    app = await web.paired("desktop", at=f"jobs={session.id}")
    async with app.context.expect_page() as opened:
        await app.get_by_role("button", name="Open port 8123").first.click()
    page = await opened.value
    await expect(page.locator("body")).to_contain_text('"name": "site"')
    await page.reload()
    assert json.loads(await page.inner_text("body")) == {"name": "site", "path": "/", "cookie": "own=1"}

    assert await app.evaluate("localStorage.length")
    assert await page.evaluate("[localStorage.length, document.cookie, opener]") == [0, "own=1", None]
    assert await page.evaluate(OPENS, page.url.replace("http", "ws") + "hmr")
    rpc = web.url.replace("http", "ws") + "rpc"
    assert await app.evaluate(OPENS, rpc)
    for address in (rpc, rpc.replace("127.0.0.1", "localhost")):
        assert not await page.evaluate(OPENS, address)
    for path in ("", "health", "metrics"):
        assert await page.evaluate("url => fetch(url).then(() => false, () => true)", web.url + path)
        # A page cannot see the status of a refusal, so the request is repeated outside it.
        origin = {"origin": page.url.removesuffix("/")}
        assert (await page.request.get(web.url + path, headers=origin)).status == 403

    # The same holds on the preview's own origin, once no job answers there.
    await session.rpc.call("job/stop", session_id=session.id, number=1)
    assert not await page.evaluate(OPENS, page.url.replace("http", "ws") + "rpc")
    await page.reload()
    await expect(page.locator("body")).to_contain_text("This preview has closed")
