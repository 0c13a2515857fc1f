import pytest
from playwright.async_api import expect

from support.model_server import call
from support.repos import repository

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_session_starts_in_a_worktree_and_its_changes_are_accepted(web):
    box = web.box
    repository(box.project, {"a": "one\n"})
    box.model.script(call("write_file", path="b", content="theirs\n"), "Written.")
    page = await web.paired("phone", at="new")
    await page.get_by_label("Folder").fill(str(box.project))
    await page.get_by_label("Use a git worktree").check()
    await page.get_by_label("sandbox-edit").check()
    await page.get_by_role("button", name="Start").click()
    await expect(page.get_by_text("Started in a worktree of")).to_be_visible()
    rpc = await box.rpc()
    session = await rpc.attach((await rpc.call("session/list"))["sessions"][0]["session_id"])
    await session.turn()
    ours = box.write("b", "ours\n")

    await page.get_by_role("link", name="Worktree").click()
    await expect(page.get_by_text("both added it")).to_be_visible()
    await expect(page.get_by_role("button", name="Accept")).to_be_disabled()
    ours.unlink()
    await page.get_by_role("button", name="Accept").click()
    await expect(page.get_by_text("There is nothing to accept.")).to_be_visible()
    assert ours.read_text() == "theirs\n"
