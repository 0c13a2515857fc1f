"""The web app's Changes and commit screens, in the panel."""

import pytest
from playwright.async_api import expect

from support.model_server import call
from support.repos import git, identify, repository

pytestmark = pytest.mark.timeout(240)

# An emoji with a joiner in it.
TITLE = "fix it \U0001f469\u200d\U0001f4bb"


async def test_a_change_is_read_committed_and_pushed(editor, own_box, tmp_path):
    project, remote = repository(own_box.project, {"calc.py": "def f():\n    return 1\n"}), tmp_path / "r.git"
    identify(project)
    git(tmp_path, "init", "-q", "--bare", remote)
    git(project, "remote", "add", "origin", remote)
    edit = call("shell", command="sed -i s/1/2/ calc.py")
    session = await own_box.session(edit, "done", "Return two", mode="sandbox-edit")
    await session.turn(TITLE)
    await editor.open()
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text=TITLE).click()
    panel = editor.panel
    await panel.get_by_role("link", name="Changes").first.click()
    await panel.locator(".file-name").click()
    await expect(panel.locator(".added .word")).to_have_text("2")
    await expect(panel.locator(".added .syntax-keyword")).to_have_text("return")
    await editor.screenshot("changes")
    await panel.get_by_role("link", name="Commit…").click()
    await expect(panel.get_by_label("Commit message")).to_have_value("Return two")
    await editor.screenshot("commit")
    await panel.get_by_role("button", name="Commit 1 file").click()
    await expect(panel.get_by_text("Committed 1 file")).to_be_visible()
    await panel.get_by_role("link", name="Push…").click()
    await panel.get_by_role("button", name="Push 2 commits").click()
    await expect(panel.get_by_text("Pushed 2 commits")).to_be_visible()
    assert git(remote, "log", "--all", "--format=%s") == "Return two\nstart\n"
