import asyncio
import itertools
import string
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import expect

from support.box import eventually
from support.editor import SETTINGS
from support.model_server import call

pytestmark = pytest.mark.timeout(240)


def edit(old, new):
    return call("edit_file", path="calc.py", old_string=old, new_string=new)


async def open_session(editor, session, file):
    await session.call("configure", title="Review")
    await editor.open(file)
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text="Review").click()
    await expect(editor.panel.get_by_label("Message")).to_be_visible()


@asynccontextmanager
async def typing(editor, typed):
    """Types steadily, wherever the keyboard is, and adds each letter to `typed`."""
    done = asyncio.Event()

    async def press():
        letters = itertools.cycle(string.ascii_lowercase)
        while not done.is_set():
            typed.append(next(letters))
            await editor.page.keyboard.type(typed[-1], delay=40)

    task = asyncio.create_task(press())
    try:
        yield
    finally:
        done.set()
        await task


async def more_of(typed):
    count = len(typed)
    await eventually(lambda: len(typed) > count + 5)


@pytest.mark.parametrize("auto_save", ["off", "afterDelay"])
async def test_no_key_goes_astray_while_an_edit_comes_and_goes(editor, own_box, monkeypatch, auto_save):
    monkeypatch.setitem(SETTINGS, "files.autoSave", auto_save)
    monkeypatch.setitem(SETTINGS, "files.autoSaveDelay", 10)
    own_box.write("calc.py", "a * b\n")
    notes = own_box.write("notes.txt", "")
    session = await own_box.session(*[edit("a * b", "b * a"), "Left."] * 4)
    await open_session(editor, session, "notes.txt")
    keys, diff = editor.page.keyboard, editor.tab("proposed edit")

    async def type_across(shown):
        async with typing(editor, typed := []):
            await session.turn()
            await expect(shown).to_be_visible()
            await more_of(typed)
            await session.answer("deny")
            await session.stopped()
            await expect(diff).to_have_count(0)
            await more_of(typed)
        return "".join(typed)

    await editor.page.locator(".editor-instance .view-line").first.click()
    text = await type_across(diff)
    await keys.press("Control+s")
    await eventually(lambda: notes.read_text() == text)

    await editor.command("Terminal: Create New Terminal")
    await expect(editor.page.locator(".xterm-helper-textarea")).to_be_focused()
    await keys.type("touch ready; cat > typed.txt\n")
    await eventually((own_box.project / "ready").exists)
    in_terminal = await type_across(diff)
    await keys.press("Enter")
    await eventually(lambda: (own_box.project / "typed.txt").read_text() == f"{in_terminal}\n")

    # A diff that has the keyboard stays, or the next keys would go to the file behind it.
    await session.turn()
    await editor.diff.locator(".editor.modified .view-line").last.click()
    await session.answer("deny")
    await session.stopped()
    await expect(editor.panel.get_by_role("button", name="Allow", exact=True)).to_have_count(0)
    await expect(diff).to_be_visible()
    await editor.tab("notes.txt").click()
    await expect(diff).to_have_count(0)

    await editor.command("View: Show Explorer")
    await editor.page.locator(".editor-instance .view-line").first.click()
    await keys.press("Control+End")
    text += await type_across(editor.toasts.get_by_role("button", name="Review"))
    await keys.press("Control+s")
    await eventually(lambda: notes.read_text() == text)


async def test_allow_writes_what_the_user_made_of_the_edit(editor, own_box, monkeypatch):
    monkeypatch.setitem(SETTINGS, "files.trimTrailingWhitespace", True)
    monkeypatch.setitem(SETTINGS, "files.encoding", "windows1252")
    (path := own_box.project / "calc.py").write_bytes("# é \r\nx = 1\r\n".encode())
    patch = "*** Begin Patch\n*** Update File: calc.py\n+y = 1\n*** Add File: NOTES\n+Done\n*** End Patch"
    steps = [edit("1", "2"), edit("2", "3"), call("apply_patch", patch=patch), edit("3", "4"), "Done."]
    session = await own_box.session(*steps, tools=["edit_file", "apply_patch"])
    await open_session(editor, session, "calc.py")
    keys, allow = editor.page.keyboard, editor.panel.get_by_role("button", name="Allow", exact=True)

    async def add_to(line, text):
        await editor.page.locator(
            ".editor.modified .view-lines:not(.line-delete) .view-line", has_text=line
        ).click()
        await keys.press("End")
        await keys.type(text)
        await expect(editor.page.locator(".editor.modified", has_text=line + text)).to_be_visible()
        await expect(editor.page.locator(".tab.dirty")).to_have_count(0)

    await session.turn()
    await add_to("x = 2", "0")
    await editor.screenshot("edited")
    await editor.button("Allow Edit").click()
    await session.stopped()
    assert path.read_bytes() == "# é \r\nx = 20\r\n".encode()
    await editor.shows("Allowed with changes")

    # Closing the diff asks nothing, and loses nothing.
    await add_to("x = 30", "5")
    await editor.command("View: Close Editor")
    await expect(editor.tab("proposed edit")).to_have_count(0)
    await allow.click()
    await editor.dialog.get_by_role("button", name="Mine").click()
    await session.stopped()
    assert path.read_bytes() == "# é \r\nx = 305\r\n".encode()

    await editor.panel.get_by_label("Change 2 files").get_by_role("button", name="Open diff").click()
    await add_to("Done", "!")
    await expect(editor.button("Allow Edit")).to_be_visible()
    await editor.screenshot("edited-patch")
    await allow.click()
    await session.stopped()
    assert (own_box.project / "NOTES").read_text() == "Done!\n"
    await expect(editor.tab("Proposed patch")).to_have_count(0)

    await add_to("x = 405", "6")
    async with editor.page.expect_event("load"):
        await editor.command("Developer: Reload Window")
    await expect(editor.status).to_contain_text("waiting", timeout=60_000)
    await expect(editor.diff).to_contain_text("x = 4056")
    await session.answer("allow")
    await expect(editor.toasts).to_contain_text("Your changes to the edit of calc.py were not written")
    await expect(editor.tab("proposed edit")).to_be_visible()
    await editor.screenshot("unwritten")
    await editor.toasts.get_by_role("button", name="Open My Version").click()
    await expect(editor.tab("Untitled")).to_be_visible()
    await expect(editor.page.locator(".editor-group-container.active")).to_contain_text("x = 4056")


async def test_a_hunk_is_undone_in_the_turns_diff_and_redone(editor, own_box):
    before = "".join(f"line {number}\n" for number in range(1, 21))
    path = own_box.write("calc.py", before)
    steps = [
        edit("line 2\n", "two\nmore\n"),
        edit("line 18", "eighteen"),
        call("write_file", path="b", content="b\n"),
    ]
    session = await own_box.session(*steps, "Done.", mode="full-access")
    await session.turn()
    after = path.read_text()
    await open_session(editor, session, None)
    await editor.command("Harness: Show Last Turn's Changes")
    view = editor.page.locator(".multiDiffEditor")
    label = view.get_by_text("click to undo lines 2-3")
    await expect(label).to_be_visible()
    await editor.screenshot("hunks")
    await label.click(modifiers=["Control"])
    await expect(editor.toasts).to_contain_text("calc.py")
    assert path.read_text() == before.replace("line 18", "eighteen")
    await expect(view).not_to_contain_text("more")
    await expect(view.locator(".editor.original .view-overlays .line-delete")).to_have_count(2)
    await editor.screenshot("hunk-undone")
    await editor.toasts.get_by_role("button", name="Redo").click()
    await expect(label).to_be_visible()
    assert path.read_text() == after

    await view.get_by_text("eighteen").click()
    await editor.command("Harness: Undo This Change")
    await expect(view).not_to_contain_text("eighteen")
    assert path.read_text() == after.replace("eighteen", "line 18")
    # Another client's undo shows too, and the older Redo must not take that one back.
    await session.call("undo", path="b")
    await expect(view).to_contain_text("No changes are left")
    await editor.toasts.get_by_role("button", name="Redo").click()
    await expect(editor.toasts).to_contain_text("no longer the last undo")
    assert not (own_box.project / "b").exists()
