import asyncio

import pytest
from playwright.async_api import expect

from support.model_server import call

pytestmark = pytest.mark.asyncio(loop_scope="session")

SERVER = "echo '<b>bold</b>'; python -u -m http.server 8123 --bind 127.0.0.1"


async def test_an_owner_opens_reads_and_stops_a_job_that_a_viewer_only_sees(web):
    web.box.write("index.html", '<link rel="icon" href="data:,"><h1>The site</h1>')
    start = call("shell", command=SERVER, background=True)
    session = await web.box.session(start, "Started.", mode="sandbox-edit")
    page, viewer = await asyncio.gather(
        web.paired("phone", at=f"session={session.id}"),
        web.paired("desktop", "viewer", at=f"jobs={session.id}"),
    )
    await session.turn()
    seen = viewer.get_by_role("region", name="Job 1")
    await expect(seen).to_contain_text("port 8123")
    await expect(seen.get_by_role("button")).to_have_count(0)

    bar = page.get_by_role("region", name="Running jobs")
    # A link works once, so the second click needs another.
    for _ in range(2):
        async with page.context.expect_page() as opening:
            await bar.get_by_role("button", name="Open port 8123").click()
        site = await opening.value
        await expect(site.get_by_role("heading")).to_have_text("The site")
        assert await site.evaluate("[window.opener, document.referrer]") == [None, ""]
        await site.close()
        await page.context.clear_cookies()

    await bar.get_by_role("link").click()
    await page.get_by_text("Output", exact=True).click()
    output = page.get_by_label("Output of job 1")
    await expect(output).to_contain_text("<b>bold</b>")
    await expect(output).to_contain_text("GET / ")
    await page.get_by_role("button", name="Stop").click()
    await expect(seen).to_contain_text("Stopped")
