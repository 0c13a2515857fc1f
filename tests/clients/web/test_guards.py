"""No tap approves or destroys what has not been on screen. The page's clock is ours, so nothing is timed."""

from pathlib import Path

import pytest
from playwright.async_api import expect

from support.model_server import call
from support.pages import button
from support.repos import repository, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

LONG = "".join(f"line {number}\n" for number in range(150))


async def opened(web, at=None):
    page = await web.paired("phone", at=at)
    await page.clock.install()
    return page


async def aim(page, target):
    """Stops the page's clock. Returns a function that advances it and taps where `target` is now."""
    await expect(target).to_be_enabled()
    await target.evaluate("element => element.scrollIntoView({block: 'end'})")
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000") + 60)
    box = await target.bounding_box()

    async def tap(after=0):
        await page.clock.run_for(after)
        await page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    return tap


async def asking(web, project, step):
    (folder := web.box.project / project).mkdir()
    session = await web.box.session(step, folder=str(folder))
    await session.turn(project)
    return session


async def waiting(session):
    return [each["session_id"] for each in (await session.rpc.call("approval/list"))["approvals"]]


async def test_the_inbox_confirms_in_place_and_starts_the_next_card_at_its_title(web):
    first = await asking(web, "shop", call("write_file", path="src/a.txt", content=LONG))
    second = await asking(web, "blog", call("write_file", path="b.txt", content=LONG))
    page = await opened(web)
    shop, blog = (page.get_by_role("article", name=f"for {name}") for name in ("shop", "blog"))
    tap = await aim(page, button(shop, "Allow"))
    await expect(shop.get_by_text(f"Change src/a.txt in {web.box.project}/shop")).to_be_in_viewport()
    await expect(button(blog, "Allow")).to_be_disabled()
    await tap()
    await expect(page.locator(".outcome", has_text="Allowed by my phone")).to_be_in_viewport(ratio=0.9)
    await tap(after=1500)
    await page.clock.run_for(3000)
    await expect(blog.get_by_role("heading")).to_be_in_viewport()
    assert await waiting(first) == [second.id]
    await page.clock.resume()
    await button(blog, "Allow").click()
    assert (await second.next("approval_resolved"))["decision"] == "allow"


async def test_a_run_of_taps_allows_one_command(web):
    sessions = [await asking(web, name, call("shell", command="mkdir made")) for name in ("shop", "blog")]
    page = await opened(web)
    await expect(page.locator(".reason code").first).to_have_text("mkdir made")
    tap = await aim(page, button(page, "Allow").first)
    await tap()
    await expect(page.get_by_role("article")).to_have_count(1)
    for _ in range(12):
        await tap(after=300)
    assert await waiting(sessions[0]) == [sessions[1].id]


async def test_a_transcript_starts_each_long_card_at_its_title(web):
    steps = [call("write_file", path=name, content=LONG) for name in ("a.txt", "b.txt")]
    session = await web.box.session(*steps, "done")
    await session.turn()
    page = await opened(web, f"session={session.id}")
    await expect(page.get_by_role("heading", name="Change a.txt")).to_be_in_viewport()
    tap = await aim(page, button(page, "Allow"))
    await tap()
    await session.next("approval_requested")
    await tap(after=1500)
    await page.clock.run_for(3000)
    await expect(page.get_by_role("heading", name="Change b.txt")).to_be_in_viewport()
    assert await waiting(session) == [session.id]


async def test_a_discard_asks_about_the_files_as_they_are_and_can_be_taken_back(web):
    repository(web.box.project, {"a": "one\n"})
    session = await web.box.session(worktree=True)
    tree = Path((await session.call("get"))["worktree"])
    page = await opened(web, f"worktree={session.id}")
    await expect(page.get_by_text("There is nothing to accept.")).to_be_visible()
    write(tree, {"saved": "since"})
    tap = await aim(page, button(page, "Discard"))
    await tap()
    await expect(page.get_by_role("alertdialog")).to_contain_text("saved")
    confirm = button(page, "Discard 1 change")
    for _ in range(6):
        await page.clock.run_for(300)
        await confirm.tap(force=True)
    await expect(confirm).to_be_disabled()

    await page.clock.resume()
    write(tree, {"later": "still"})
    await confirm.click()
    await expect(page.get_by_role("alert")).to_contain_text("changed after its diff was shown")
    await button(page, "Discard").click()
    await button(page, "Discard 2 changes").click()
    await expect(page.get_by_text("Removed the worktree")).to_contain_text("Restore, in the Worktree tab")
    assert not tree.exists()
    await button(page, "Restore").click()
    await expect(page.locator(".file-name code")).to_have_text(["later", "saved"])


async def test_a_double_tap_undoes_one_turn_and_deletes_no_note(web):
    writes = [call("write_file", path=name, content="x") for name in "ab"]
    session = await web.box.session(writes[0], "ok", writes[1], "ok", mode="sandbox-edit")
    await session.turn()
    await session.turn()
    folder = str(web.box.project)
    await session.rpc.call("memory/set", folder=folder, name="ports", text="It is 9911.")
    page = await opened(web, f"changes={session.id}")
    tap = await aim(page, button(page, "Undo last turn"))
    await tap()
    await expect(page.get_by_text("undone", exact=True)).to_have_count(1)
    await tap(after=200)

    await page.clock.resume()
    await page.get_by_role("link", name="Memory").click()
    await page.get_by_text("ports").click()
    await (await aim(page, button(page, "Delete")))()
    await button(page, "Delete for good").tap(force=True)
    await page.clock.resume()
    await button(page, "Keep").click()
    assert (await session.rpc.call("memory/get", folder=folder, name="ports"))["text"].startswith("It is")
    assert [path.name for path in web.box.project.iterdir()] == ["a"]
