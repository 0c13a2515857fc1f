import pytest
from playwright.async_api import expect

from support.accessibility import assert_accessible
from support.box import eventually
from support.model_server import call
from support.repos import git, hook, identify, repository, write

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def press(web, button, method):
    """Presses Enter twice on a button, and again if it was guarded, until it has called `method`."""
    link = web.links[button.page]
    before = len(link.sent(method))
    while len(link.sent(method)) == before:
        await expect(button).to_be_enabled()
        await button.focus()
        for _ in range(2):
            await button.page.keyboard.press("Enter")
        # This round trip comes after any frame that the keys sent.
        await button.page.evaluate("new Promise(requestAnimationFrame)")


async def test_chosen_files_are_committed_once_after_a_hook_fails_and_then_pushed(web, size, tmp_path):
    project, remote = repository(web.box.project, {"a": "one\n"}), tmp_path / "remote.git"
    identify(project)
    git(tmp_path, "init", "-q", "--bare", remote)
    git(project, "remote", "add", "origin", remote)
    hook(project, ".git/hooks/pre-commit", "sh lint.sh")
    write(project, {"notes": "mine\n", ".env": "A=1\n"})
    lint = call("write_file", path="lint.sh", content="test -e .git/fine || { echo '<b>untidy'; exit 1; }\n")
    session = await web.box.session(lint, "done", "Add a linter", mode="sandbox-edit")
    await session.turn()
    page = await web.paired(size, at=f"changes={session.id}", slow=True)
    await page.get_by_role("link", name="Commit…").click()
    message = page.get_by_label("Commit message")
    await expect(message).to_have_value("Add a linter")
    await message.fill("Add a linter and notes")
    await page.get_by_role("checkbox", name="notes").press("Space")
    commit = page.get_by_role("button", name="Commit 2 files")
    await expect(page.get_by_text("mine", exact=True)).to_be_visible()
    await expect(commit).to_be_disabled()
    await assert_accessible(page)
    await page.get_by_label("Let git run that outside the sandbox").press("Space")
    await press(web, commit, "git/commit")
    await expect(page.get_by_text("<b>untidy", exact=True)).to_be_in_viewport()
    await expect(message).to_have_value("Add a linter and notes")

    (project / ".git/fine").touch()
    link = web.links[page]
    await expect(commit).to_be_enabled()
    async with link.held("replies"):
        await press(web, commit, "git/commit")
        await eventually(lambda: "notes" in git(project, "log", "--format=%s"))
        async with link.down():
            pass
    await expect(page.get_by_text("Committed 2 files")).to_be_in_viewport()
    assert len(link.sent("git/commit")) == 2

    await page.get_by_role("link", name="Push…").press("Enter")
    await expect(page.get_by_text(str(remote))).to_be_visible()
    await assert_accessible(page)
    await press(web, page.get_by_role("button", name="Push 2 commits to origin"), "git/push")
    await expect(page.get_by_text("There is nothing to push.")).to_be_visible()
    assert git(remote, "log", "--all", "--format=%s") == "Add a linter and notes\nstart\n"
    assert len(link.sent("git/push")) == 1


async def test_a_worktree_becomes_a_branch_after_a_hook_that_hangs_is_stopped(web, size):
    project = repository(web.box.project, {"a": "one\n"})
    identify(project)
    hook(project, ".git/hooks/pre-commit", f"echo Linting; touch {project}/.git/started; sleep 600")
    steps = call("write_file", path="b", content="new\n"), "done"
    session = await web.box.session(*steps, worktree=True, mode="sandbox-edit")
    await session.turn()
    page = await web.paired(size, at=f"session={session.id}", slow=True)
    await page.get_by_label("Message", exact=True).fill("/commit Add b")
    await page.get_by_role("button", name="Send").click()
    await page.get_by_label("New branch").fill("add-b")
    commit = page.get_by_role("button", name="Commit 1 file to a new branch")
    await press(web, commit, "git/commit")
    await eventually((project / ".git/started").exists)
    await page.reload()
    await expect(page.get_by_text("Linting")).to_be_visible()
    await press(web, page.get_by_role("button", name="Stop"), "git/stop")
    await expect(page.get_by_text("Git was stopped.")).to_be_visible()
    await expect(commit).to_be_visible()
    await assert_accessible(page)
    (project / ".git/hooks/pre-commit").unlink()
    await press(web, commit, "git/commit")
    await expect(page.get_by_text("Committed 1 file to the new branch add-b")).to_be_visible()
    assert git(project, "log", "--format=%s", "add-b") == "Add b\nstart\n"
    await page.get_by_role("link", name="Transcript").click()
    await expect(page.get_by_text("Committed 1 file to the new branch add-b")).to_be_visible()
