"""Finds and uses a page's controls as a person would."""

from playwright.async_api import expect


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def tab_to(page, target):
    """Reaches an element with the Tab key alone."""
    await expect(target).to_be_visible()
    for _ in range(60):
        if await target.evaluate("(element) => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


async def press(page, target):
    await tab_to(page, target)
    await expect(target).to_be_enabled()
    await page.keyboard.press("Enter")
