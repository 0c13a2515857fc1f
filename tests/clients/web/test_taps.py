"""A repeated tap or Enter never acts on what has come in its place. The test runs the page's clock."""

import pytest
from playwright.async_api import expect

from support.model_server import call
from support.pages import button

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def aim(page, size, target):
    """Stops the page's clock. Returns a function that taps where `target` is now."""
    await target.scroll_into_view_if_needed()
    await expect(target).to_be_enabled()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000") + 60)
    box = await target.bounding_box()
    tap = page.touchscreen.tap if size == "phone" else page.mouse.click
    return lambda: tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


async def test_a_second_tap_or_enter_is_ignored_with_a_sign_and_a_first_one_acts(web, size):
    session = await web.box.session(call("shell", command="mkdir a"), call("shell", command="mkdir b"))
    await session.turn()
    for text in ("one", "two", "three"):
        await session.send(text)
    page = await web.page(size, slow=True)
    await page.clock.install()
    await page.goto((await web.pairing())["url"])
    link, sign = web.links[page], page.locator(".toast")

    # Enter opens the form, whose field takes the focus.
    await expect(button(page, "Allow")).to_be_enabled()
    await aim(page, size, button(page, "Deny…"))
    await button(page, "Deny…").focus()
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Reason")).to_be_focused()
    await page.keyboard.down("Enter")
    await expect(sign).to_contain_text("Ignored")
    await page.clock.run_for(10_000)
    await page.keyboard.down("Enter")
    await page.keyboard.up("Enter")
    await page.clock.resume()

    # The reply comes late, and another message's button then takes the place of the first.
    await page.goto(f"{web.url}#session={session.id}")
    withdraw = button(page, "Withdraw")
    await expect(withdraw).to_have_count(3)
    tap = await aim(page, size, withdraw.nth(1))
    async with link.held():
        await tap()
        await page.clock.run_for(2000)
    await expect(withdraw).to_have_count(2)
    await tap()
    await expect(sign).to_contain_text("Ignored")
    await page.clock.run_for(10_000)
    await page.clock.resume()

    await page.goto(f"{web.url}#inbox")
    tap = await aim(page, size, button(page, "Allow"))
    assert not link.sent("approval/resolve")
    assert len(link.sent("session/withdraw")) == 1
    await (await web.box.session()).turn("another")
    await expect(page.get_by_role("article")).to_have_count(2)
    await tap()
    assert (await session.next("approval_resolved"))["decision"] == "allow"

    # The answered card leaves, and the next one's Allow takes its place.
    await expect(page.locator(".outcome")).to_have_text("Allowed by my phone (web)")
    await page.clock.run_for(2100)
    await expect(page.locator(".answered")).to_have_count(0)
    await tap()
    await expect(sign).to_contain_text("Ignored")
    assert len(link.sent("approval/resolve")) == 1
    assert page.url.endswith("#inbox")
