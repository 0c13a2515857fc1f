"""Debian's Chromium against a real daemon. A console error or a request elsewhere fails the test."""

import asyncio
import shutil
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from support.slow_link import SlowLink

SIZES = {
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
# In the full browser, each new profile would draw an address bar's pop-ups, which costs more than most tests.
FLAGS = ["--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup"]

# Only a failure waits this long. On a busy machine, one step can take half of it.
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


class Web:
    def __init__(self, box, browser):
        self.box, self._browser = box, browser
        self.complaints, self.requests = [], []
        self.links = {}

    async def pairing(self, role="owner", name="my phone"):
        pairing = await (await self.box.rpc()).call("device/pair", name=name, role=role)
        self.url = pairing["url"].partition("#")[0]
        return pairing

    async def page(self, size, slow=False, **options):
        """Opens a page in a browser profile of its own. With `slow`, `links[page]` is its `SlowLink`."""
        # With no GPU, an animation keeps a core busy.
        options = SIZES[size] | {"reduced_motion": "reduce"} | options
        page = await (await self._browser.new_context(**options)).new_page()
        page.set_default_timeout(PATIENCE_MS)
        # Chromium reports what the content security policy blocks as a console error.
        page.on("console", lambda line: line.type == "error" and self.complaints.append(line.text))
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("request", lambda request: self.requests.append(request.url))
        if slow:
            self.links[page] = SlowLink()
            await page.route_web_socket("**", self.links[page].route)
        return page

    async def paired(self, size, role="owner", at=None, **options):
        pairing, page = await asyncio.gather(self.pairing(role), self.page(size, **options))
        await page.goto(pairing["url"])
        await expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
        if at:
            await page.goto(f"{self.url}#{at}")
        return page

    def forgive_refused_connections(self):
        """Drops the errors that Chromium logs for each attempt to reach a daemon that is down."""
        expected = ("WebSocket connection", "Failed to load resource: net::ERR_CONNECTION")
        self.complaints[:] = [each for each in self.complaints if not each.startswith(expected)]


@pytest.fixture(params=SIZES)
def size(request):
    return request.param


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    """One Chromium for all of a worker's web tests, which therefore share an event loop."""
    # The headless shell is the same engine with no browser window, and takes a third less CPU.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    assert chromium, "These tests need Chromium: apt-get install chromium-headless-shell"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="session")
async def web(own_box, browser):
    own_box.configure('server.listen = "127.0.0.1:0"')
    web = Web(own_box, browser)
    yield web
    for link in web.links.values():
        link.close()
    for context in browser.contexts:
        await context.close()
    # The sockets belong to this event loop, and `own_box` has another.
    await own_box.sockets.aclose()
    assert web.complaints == []
    assert {urlsplit(url.removeprefix("blob:")).netloc for url in web.requests} == {urlsplit(web.url).netloc}
