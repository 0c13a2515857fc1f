"""Changes and Worktree: the list of files, their diffs, comments, taking back, and the checks."""

import os
from pathlib import Path

import pytest
from playwright.async_api import expect

from support.accessibility import assert_accessible, assert_fits
from support.model_server import call
from support.pages import button
from support.repos import repository, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

CODE = "".join(f'def step_{n}(count):\n    return "ready", count + {n}  # Checked.\n' for n in range(15))
EDITED = CODE.replace("count + 1 ", "total + 1 ").replace(
    '"ready", count + 12', '"<b>\u202eon</b>", count + 12'
)
CHECK = '[[checks]]\nname = "tests"\ncommand = "echo 12 passed"'


def file_row(page, name):
    return page.locator(".file-name", has_text=name).first


async def edited(web, *more, **params):
    """Gives a session whose two turns have each changed one hunk of app.py, and the file."""
    web.box.configure(f'server.listen = "127.0.0.1:0"\n{CHECK}')
    repository(web.box.project, {"app.py": CODE})
    first = call("shell", command="sed -i 's/count + 1 /total + 1 /' app.py")
    second = call("shell", command="sed -i 's|ready\", count + 12|<b>\u202eon</b>\", count + 12|' app.py")
    session = await web.box.session(first, "1", second, "2", *more, mode="sandbox-edit", **params)
    await session.turn("first")
    await session.turn("second")
    return session, Path((await session.call("get"))["worktree"] or web.box.project) / "app.py"


async def test_comments_on_lines_outlive_a_reload_and_an_edit_and_go_as_one_message(web, size):
    session, app = await edited(web, "Will do.", worktree=True)
    page = await web.paired(size, at=f"worktree={session.id}", slow=True)
    await file_row(page, "app.py").click()
    await expect(page.locator(".added .word").first).to_have_text("total")
    await expect(page.locator(".added .syntax-keyword").first).to_have_text("return")
    await expect(page.locator(".added").last).to_contain_text(r"<b>\u202eon</b>")

    if size == "phone":
        await page.locator(".line", has_text="def step_1(").tap()
        await page.locator(".added").first.tap()
    else:
        await page.get_by_role("button", name="Take back hunk").first.focus()
        for key in "Tab", "ArrowDown", "ArrowDown", "Shift+ArrowDown", "Shift+ArrowDown", "Enter":
            await page.keyboard.press(key)
    await expect(page.get_by_role("textbox", name="Comment on lines 3-4")).to_be_focused()
    await page.keyboard.type("Keep `count`.")
    await assert_accessible(page)
    await page.keyboard.press("Escape")
    await expect(button(page, "Comment on added line 4")).to_be_focused()
    await button(page, "Comment on added line 26").click()
    await page.keyboard.type("No markup.")

    write(app.parent, {"app.py": "import os\n" + CODE.replace("count + 1 ", "total + 1 ")})
    await page.reload()
    await page.get_by_role("link", name="Transcript").click()
    await page.go_back()
    await expect(page.get_by_role("group", name="Comment, lines 4-5")).to_contain_text("Keep `count`.")
    await expect(page.get_by_role("group", name="Comment, line 26")).to_contain_text(
        "These lines have changed"
    )
    await expect(page.get_by_role("region", name="Checks")).to_contain_text("Passed, then changed")
    await button(page, "Send 2 comments").click(click_count=3)
    await expect(page.get_by_text("Sent 2 comments as one message.")).to_be_focused()
    await session.stopped()
    (sent,) = web.links[page].sent("session/send")
    assert sent["text"].split("\n\n")[1:] == [
        "1. app.py, lines 4-5\n```diff\n def step_1(count):\n"
        '-    return "ready", count + 1  # Checked.\n+    return "ready", total + 1  # Checked.\n'
        "```\nKeep `count`.",
        "2. app.py, line 26 (these lines have changed since)\n```diff\n"
        '+    return "<b>\u202eon</b>", count + 12  # Checked.\n```\nNo markup.',
    ]
    assert "No markup." in str(web.box.messages())


@pytest.mark.parametrize(("size", "screen"), [("phone", "changes"), ("desktop", "worktree")])
async def test_a_hunk_and_a_file_are_taken_back_and_put_back_beside_the_checks(web, size, screen):
    session, app = await edited(web, worktree=screen == "worktree")
    page = await web.paired(size, at=f"{screen}={session.id}", slow=True)
    checks = page.get_by_role("region", name="Checks")
    await expect(checks).to_contain_text("Verified")
    await checks.get_by_text("tests").click()
    await expect(checks.get_by_label("Output of tests")).to_contain_text("12 passed")
    await file_row(page, "app.py").click()
    await button(page, "Take back hunk at line 1 of app.py").click(click_count=2)
    await expect(page.locator(".added")).to_have_count(1)
    assert app.read_text() == EDITED.replace("total", "count")
    await expect(checks).to_contain_text("1 file changed after the checks ran")
    await assert_accessible(page)
    await expect(button(page, "Put back")).to_be_enabled()
    await button(page, "Put back").press("Enter")
    await expect(page.locator(".added")).to_have_count(2)
    assert app.read_text() == EDITED

    take_back = button(page, "Take back file app.py")
    await expect(take_back).to_be_enabled()
    async with web.links[page].held():
        app.write_text(f"{EDITED}# Mine.\n")
        await take_back.click()
    await expect(page.get_by_role("alert")).to_contain_text("app.py has changed since its diff was shown")
    await page.reload()
    await file_row(page, "app.py").click()
    await take_back.click()
    await expect(page.locator(".file-name")).to_have_count(0)
    assert app.read_text() == (CODE if screen == "worktree" else f"{CODE}# Mine.\n")


async def test_a_lock_file_hides_none_of_three_hundred_files(web):
    lock = "".join(f"package-{n}: 1.0\n" for n in range(30_000))
    repository(web.box.project, {"a.lock": lock, "old": "moves\n", "tool": "run\n"})
    session = await web.box.session(worktree=True)
    tree = Path((await session.call("get"))["worktree"])
    write(tree, {f"src/module_{n:03}.py": CODE for n in range(296)})
    write(tree, {"a.lock": lock.replace("0: 1.0", "0: 2.0"), "logo.png": b"\0"})
    (tree / "old").rename(tree / "new")
    os.chmod(tree / "tool", 0o755)
    page = await web.paired("phone", "viewer", at=f"worktree={session.id}")
    await expect(page.locator(".file-name")).to_have_count(300)
    for text in (
        "a.lock +3,000 \u22123,000",
        "logo.png new binary",
        "old → new renamed",
        "tool mode 644 → 755",
    ):
        await expect(page.get_by_role("button", name=text)).to_have_count(1)
    await file_row(page, "a.lock").click()
    await expect(page.get_by_text("25,997 more lines")).to_be_visible()
    await expect(page.locator("main button:not(.file-name)")).to_have_text(["Show more"])
    await page.get_by_text("Show more").click()
    await expect(page.get_by_text("24,997 more lines")).to_be_visible()
    await page.locator("[data-line='900']").scroll_into_view_if_needed()
    await file_row(page, "a.lock").dispatch_event("click")
    await expect(file_row(page, "logo.png")).to_be_in_viewport()
    await file_row(page, "module_295.py").click()
    await expect(page.get_by_label("Diff of src/module_295.py").locator(".added")).to_have_count(30)
    await page.set_viewport_size({"width": 320, "height": 600})
    await assert_fits(page)


async def test_no_second_tap_accepts_a_worktree_or_undoes_another_turn(web, size):
    session, app = await edited(web, worktree=True)
    page = await web.paired(size, at=f"worktree={session.id}")
    await button(page, "Discard").click()
    await expect(button(page, "Keep")).to_be_enabled()
    keep = await button(page, "Keep").bounding_box()
    await button(page, "Keep").click()
    await expect(button(page, "Accept")).to_be_enabled()
    accept = await button(page, "Accept").bounding_box()
    assert accept["y"] + accept["height"] < keep["y"]

    await page.get_by_role("link", name="Changes", exact=True).click()
    await button(page, "Undo last turn").click()
    await expect(page.get_by_text("Undone:")).to_be_visible()
    await button(page, "Undo last turn").click()
    await expect(page.get_by_role("alertdialog")).to_contain_text("“first”")
    assert "total" in app.read_text()
    await button(page, "Undo this turn too").click()
    await expect(page.get_by_text("The files are as they were at the start.")).to_be_visible()
