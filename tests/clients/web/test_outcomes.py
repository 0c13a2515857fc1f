"""An approval's outcome is shown where the user is looking, and a link to it says how it was settled."""

from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from support.accessibility import assert_accessible
from support.model_server import call
from support.pages import button

pytestmark = pytest.mark.asyncio(loop_scope="session")

# In the page, a view draws an error far below a button, as a failed call would.
FAIL_OUT_OF_SIGHT = """text => {
  const [gap, error] = [document.createElement("div"), document.createElement("p")];
  gap.style.height = "3000px";
  Object.assign(error, { role: "alert", textContent: text });
  document.querySelector("main .page").append(gap, error);
}"""


async def test_an_answer_that_was_not_the_outcome_stays_on_screen_with_what_was_typed(web, size):
    box = web.box
    notes = box.write("notes.txt", "old\n")
    edit = call("edit_file", path="notes.txt", old_string="old", new_string="new")
    commands = [call("shell", command=f"mkdir {name}") for name in "ab"]
    session = await box.session(call("read_file", path="notes.txt"), edit, *commands, "ok", "ok")
    await session.turn()
    page = await web.paired(size, slow=True, at=f"session={session.id}")
    kept = page.locator(".approval.kept")

    notes.write_text("old\nand more\n")
    await button(page, "Allow").click()
    await expect(kept.get_by_role("status")).to_contain_text("changed after the preview")
    await expect(button(kept, "Show the next approval")).to_be_visible()
    await expect(kept.get_by_role("status")).to_be_in_viewport()
    await button(kept, "Show the next approval").click()
    await expect(page.get_by_role("article", name="Run a command")).to_be_visible()
    await page.get_by_role("link", name="Inbox").click()
    await expect(page.get_by_role("heading", name="Inbox")).to_be_visible()

    await button(page, "Deny…").click()
    await page.keyboard.type("use")
    await session.next("approval_resolved")
    await session.next("approval_requested")
    await session.answer("allow")
    await expect(kept.get_by_role("status")).to_contain_text("Allowed by")
    await page.keyboard.type(" make")
    await expect(kept.get_by_role("textbox")).to_have_value("use make")
    await assert_accessible(page)
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(kept).to_contain_text("Sent as a message")
    assert (await session.next("user_message"))["text"] == "use make"
    await button(kept, "Dismiss").click()

    async with web.links[page].held():
        await button(page, "Allow").click()
        await session.call("cancel")
    await expect(kept).to_contain_text("Cancelled by")
    await expect(kept).to_contain_text("Your answer came too late")
    await button(kept, "Dismiss").click()
    await page.evaluate(FAIL_OUT_OF_SIGHT, "It failed.")
    await expect(page.get_by_role("alert").filter(has_text="It failed.")).to_be_in_viewport()
    await page.keyboard.press("Shift")
    await page.evaluate(FAIL_OUT_OF_SIGHT, "It failed later.")
    await expect(page.locator(".toast")).to_have_text("It failed later.")


async def test_a_link_shows_its_own_approval_and_whose_it_is_before_and_after_a_restart(web, size):
    box = web.box
    other = await box.session(call("write_file", path="long.txt", content="line\n" * 6000))
    await other.turn("something else")
    parent = await box.session(call("delegate", task="make it"), call("shell", command="mkdir a"), "ok", "ok")
    await parent.send("build the shop")
    request = (await parent.next("child_approval"))["event"]
    whose = f"subagent {request['session_id'][:8]}"
    page = await web.paired(size, slow=True, at=f"approval={request['approval_id']}")
    card = page.locator(".approval")
    await expect(card).to_contain_text(f"Asked by {whose}, for build the shop")
    await expect(card.get_by_role("heading")).to_be_in_viewport()
    await button(card, "Allow").click()
    await parent.next("turn_ended")
    await expect(card).to_contain_text("Allowed by my phone")

    await page.goto("about:blank")
    box.configure(f'server.listen = "{urlsplit(web.url).netloc}"')
    other = await box.restart(other)
    await page.goto(f"{web.url}#approval={request['approval_id']}")
    await expect(card.locator(".outcome")).to_contain_text("Allowed by my phone")
    await expect(card.locator("time")).to_be_in_viewport()
    await assert_accessible(page)
    await page.get_by_role("link", name="Open the session").click()
    await expect(page.get_by_role("heading", name="make it")).to_be_visible()

    await page.goto(f"{web.url}#approval=0000")
    await expect(page.get_by_role("alert")).to_contain_text("There is no approval 0000")
    await expect(card).to_have_count(0)
    await other.call("cancel")
    await page.goto(f"{web.url}#inbox")
    await page.reload()
    await expect(page.get_by_role("region", name="Just answered")).to_contain_text(
        f"{whose} of “build the shop”"
    )
