"""Buffers and the disk, and the errors that the editor's language servers find."""

import asyncio
import json
import re
import threading

import pytest
from playwright.async_api import expect

from support.box import eventually
from support.editor import SETTINGS
from support.model_server import Reply, call

pytestmark = pytest.mark.timeout(240)

CALC = "def multiply(a, b):\n    return a * b\n\n\n# notes\n"
SWAP = call("edit_file", path="calc.py", old_string="a * b", new_string="b * a")
# To the editor, a write that its save overwrote in the same instant is one that never reached the disk.
OVERWRITTEN_AT_ONCE = """
import time
from harness_server.tools.files import change
def lose(path, *rest, **options):
    path.with_name("started").touch()
    while not path.with_name("go").exists():
        time.sleep(0.02)
change.replace_contents = lose
"""


def shown(editor):
    return editor.page.locator(".editor-instance .view-lines")


def dirty(editor):
    return editor.page.locator(".tabs-container .tab.dirty")


async def open_attached(editor, file):
    await editor.open(file)
    await expect(editor.status).not_to_contain_text("offline")


async def type_at_end(editor, text):
    await editor.page.keyboard.press("Control+End")
    await editor.page.keyboard.insert_text(text)
    # Another tab may be dirty too, if the agent's edit was merged into it before the editor reloaded it.
    await expect(editor.page.locator(".tabs-container .tab.active.dirty")).to_have_count(1)


async def save(editor):
    await editor.page.keyboard.press("Control+s")
    await expect(dirty(editor)).to_have_count(0)


async def start_command(session, box, script):
    """Starts a turn whose command runs `script` once the returned file exists."""
    started, go = box.project / "started", box.project / "go"
    waiting = f"touch started; until [ -e go ]; do sleep 0.05; done; rm started go; {script}"
    box.model.script(call("shell", command=waiting), "Ran.")
    await session.send("run it")
    await eventually(started.exists)
    return go


async def test_unsaved_changes_are_saved_before_a_read_an_edit_an_undo_and_a_command(editor, own_box):
    box = own_box
    path = box.write("calc.py", CALC)
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": ["first_cell"]}
    box.write("book.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 2}))
    # The editor knows the file by another name than the daemon does.
    (box.project / "link.py").symlink_to(path)
    await editor.open("link.py")
    # The daemon starts after the window, and the panel stays hidden.
    session = await box.session(call("read_file", path="calc.py"), "Read.", mode="full-access")
    await expect(editor.status).not_to_contain_text("offline")
    await type_at_end(editor, "# one\n")
    await session.turn("read it")
    assert "# one" in box.messages()[-1]["content"]

    await type_at_end(editor, "# two\n")
    box.model.script(call("read_file", path="calc.py"), SWAP, "Swapped.")
    await session.turn("swap them")
    await expect(shown(editor)).to_contain_text("b * a")
    await save(editor)
    assert path.read_text() == CALC.replace("a * b", "b * a") + "# one\n# two\n"

    await type_at_end(editor, "# three\n")
    await session.rpc.call("session/undo", session_id=session.id)
    await expect(shown(editor)).to_contain_text("a * b")
    await save(editor)
    assert path.read_text() == CALC + "# one\n# two\n# three\n"

    session = await box.restart(session)
    await expect(editor.status).not_to_contain_text("offline")
    await type_at_end(editor, "# four\n")

    async def command_sees_it():
        box.model.script(call("shell", command="cat calc.py"), "Ran.")
        await session.turn("show it")
        return "# four" in box.messages()[-1]["content"]

    # The status bar may not have shown the restart yet.
    while not await command_sees_it():
        pass
    await expect(dirty(editor)).to_have_count(0)

    await editor.page.get_by_role("treeitem", name="book.ipynb").dblclick()
    await editor.page.locator(".notebookOverlay .view-line", has_text="first_cell").click()
    await type_at_end(editor, " + 12345")
    box.model.script(call("shell", command="cat book.ipynb"), "Ran.")
    await session.turn("show the notebook")
    assert "first_cell + 12345" in box.messages()[-1]["content"]


async def test_what_is_typed_during_a_command_is_merged_with_its_changes(editor, own_box):
    box, keys = own_box, editor.page.keyboard
    path = box.write("calc.py", CALC)
    session = await box.session(mode="full-access")
    await open_attached(editor, "calc.py")

    # The editor's own check misses a change of the same length, and refuses to save over any other.
    expected = CALC
    for old, new in (("a * b", "b * a"), ("b * a", "b * a * 1")):
        go = await start_command(session, box, f"sed -i 's/{old.replace('*', '[*]')}/{new}/' calc.py")
        await type_at_end(editor, "# typed")
        go.touch()
        await session.stopped()
        await expect(shown(editor)).to_contain_text(new)
        await keys.insert_text(" on\n")
        await save(editor)
        expected = expected.replace(old, new) + "# typed on\n"
        assert path.read_text() == expected
        assert path.stat().st_mtime > 0

    # Nothing tells the editor what a job writes, and the save comes at once.
    await type_at_end(editor, "# last\n")
    path.write_text(expected.replace("multiply", "multiple"))
    await save(editor)
    assert path.read_text() == expected.replace("multiply", "multiple") + "# last\n"

    go = await start_command(session, box, "echo '# theirs' >> calc.py")
    await type_at_end(editor, "# mine\n")
    go.touch()
    await session.stopped()
    await expect(editor.toasts).to_contain_text("calc.py changed on disk in lines that you were editing")
    await editor.screenshot("conflict")
    box.model.script(call("write_file", path="calc.py", content="pass\n"), "I will wait.")
    await session.turn("replace it")
    assert "Nothing was written" in box.messages()[-1]["content"]
    await save(editor)
    assert path.read_text().endswith(
        "<<<<<<< Your unsaved changes\n# mine\n=======\n# theirs\n>>>>>>> Changed on disk\n"
    )


async def test_a_write_that_a_save_overwrites_unseen_is_put_back_or_reported(editor, own_box):
    box = own_box
    path, started, go = box.write("calc.py", CALC), box.project / "started", box.project / "go"
    box.start(patch=OVERWRITTEN_AT_ONCE)
    session = await box.session(call("read_file", path="calc.py"), SWAP, "Swapped.", mode="full-access")
    await open_attached(editor, "calc.py")
    await session.send("swap them")
    await eventually(started.exists)
    await type_at_end(editor, "# typed\n")
    await save(editor)
    started.rename(go)
    await session.stopped()
    expected = CALC.replace("a * b", "b * a") + "# typed\n"
    await eventually(lambda: path.read_text() == expected)
    await expect(shown(editor)).to_contain_text("b * a")
    await session.rpc.call("session/undo", session_id=session.id)
    assert path.read_text() == CALC + "# typed\n"
    await expect(shown(editor)).to_contain_text("a * b")
    await save(editor)
    await expect(editor.toasts).to_have_count(0)

    # The extension cannot read this version, and the editor's own check misses one of the same length.
    go.unlink()
    script = r"sed -i 's/notes/\xffotes/' calc.py; touch started; until [ -e go ]; do sleep 0.05; done"
    go = await start_command(session, box, script)
    await type_at_end(editor, "# more\n")
    go.touch()
    await eventually(lambda: b"\xff" in path.read_bytes() and started.exists())
    await save(editor)
    go.touch()
    await session.stopped()
    await expect(editor.toasts).to_contain_text("the agent's change may be lost")


async def test_auto_save_keeps_every_keystroke_and_every_edit(editor, own_box, monkeypatch):
    monkeypatch.setitem(SETTINGS, "files.autoSave", "afterDelay")
    monkeypatch.setitem(SETTINGS, "files.autoSaveDelay", 100)
    box, edits, typed = own_box, 30, ""
    path = box.write("calc.txt", "".join(f"old {n:02}\n" for n in range(edits)) + "\n\nend ")
    session = await box.session(mode="full-access")
    await open_attached(editor, "calc.txt")
    await editor.page.keyboard.press("Control+End")

    async def edit_all():
        for n in range(edits):
            edit = call("edit_file", path="calc.txt", old_string=f"old {n:02}", new_string=f"new {n:02}")
            # An edit is refused if a save comes between it and the read.
            while True:
                box.model.script(call("read_file", path="calc.txt"), edit, "Done.")
                await session.turn("edit it")
                if session.all("tool_result")[-1]["status"] == "ok":
                    break

    editing = asyncio.create_task(edit_all())
    while not editing.done():
        typed += (digit := str(len(typed) % 10))
        await editor.page.keyboard.insert_text(digit)
        await asyncio.sleep(0.05 * (len(typed) % 7))
    await editing
    expected = "".join(f"new {n:02}\n" for n in range(edits)) + f"\n\nend {typed}"
    await eventually(lambda: path.read_text() == expected)


async def test_two_windows_unsaved_changes_to_one_file_are_both_saved(editor, own_box):
    box = own_box
    path = box.write("calc.py", CALC)
    (link := box.project.with_name("link")).symlink_to(box.project)
    session = await box.session(mode="full-access")
    await open_attached(editor, "calc.py")
    other = await editor.another_window()
    await other.open("calc.py", folder=link)
    await expect(other.status).not_to_contain_text("offline")
    expected = CALC
    for number in range(4):
        await type_at_end(editor, f"# end {number}\n")
        await other.page.keyboard.press("Control+Home")
        await other.page.keyboard.insert_text(f"# top {number}\n")
        await expect(dirty(other)).to_have_count(1)
        expected = f"# top {number}\n{expected}# end {number}\n"
        box.model.script(call("read_file", path="calc.py"), "Read.")
        await session.turn("read it")
        await eventually(lambda text=expected: path.read_text() == text)
        for window in (editor, other):
            await expect(shown(window)).to_contain_text(re.compile(rf"top\s{number}.*end\s{number}"))


async def test_typing_outlasts_an_approval_a_formatter_an_encoding_and_a_rename(editor, own_box, monkeypatch):
    monkeypatch.setitem(SETTINGS, "files.trimTrailingWhitespace", True)
    monkeypatch.setitem(SETTINGS, "files.insertFinalNewline", True)
    monkeypatch.setitem(SETTINGS, "files.encoding", "windows1252")
    box = own_box
    path = box.write("calc.py", CALC)
    read = call("read_file", path="calc.py")
    session = await box.session(read, SWAP, read, SWAP, "Swapped.")
    await open_attached(editor, "calc.py")
    await session.turn("swap them")
    await type_at_end(editor, "total = ")
    while "b * a" not in path.read_text():
        await session.answer("allow")
        await session.stopped()
    await expect(shown(editor)).to_contain_text("b * a")
    assert path.read_text() == CALC.replace("a * b", "b * a") + "total = "

    # The file is outside the workspace, and not UTF-8.
    session = await box.session(mode="full-access")
    (outside := box.project.with_name("menu.txt")).write_bytes(b"caf\xe9\r\ntea\r\nend\r\n")
    await editor.page.locator(".command-center-center").click()
    await editor.page.locator(".quick-input-box input").fill(str(outside))
    await editor.choices.filter(has_text="menu.txt").first.click()
    await shown(editor).get_by_text("café").click()
    go = await start_command(session, box, f"sed -i s/tea/cocoa/ {outside}")
    await type_at_end(editor, "crème")
    go.touch()
    await session.stopped()
    await expect(shown(editor)).to_contain_text("cocoa")
    box.model.script(call("read_file", path=str(outside)), "Read.")
    await session.turn("read it")
    await eventually(lambda: outside.read_bytes() == b"caf\xe9\r\ncocoa\r\nend\r\ncr\xe8me")
    assert outside.stat().st_mtime > 0

    await editor.tab("calc.py").click()
    await shown(editor).get_by_text("total").click()
    go = await start_command(session, box, "mv calc.py sums.py")
    await type_at_end(editor, "12345")
    go.touch()
    await session.stopped()
    await expect(editor.toasts).to_contain_text("calc.py was deleted or renamed on disk")
    box.model.script(call("shell", command="ls"), "Ran.")
    await session.turn("list them")
    assert not path.exists()
    await save(editor)
    assert path.read_text().endswith("total = 12345\n")


async def test_a_buffer_left_unsaved_in_a_closed_window_gets_the_edits_made_meanwhile(editor, own_box):
    path = own_box.write("calc.py", CALC.replace("\n", "\r\n"))
    session = await own_box.session(call("read_file", path="calc.py"), SWAP, "Done.", mode="full-access")
    await open_attached(editor, "calc.py")
    await type_at_end(editor, "# mine")
    # The workbench backs up a buffer, and stores an extension's state, only after a pause.
    await editor.page.wait_for_timeout(8000)
    url = editor.page.url
    await editor.page.goto("about:blank")
    await session.turn("swap them")
    own_box.stop()
    await editor.page.goto(url)
    await expect(shown(editor)).to_contain_text("b * a", timeout=60_000)
    await shown(editor).click()
    await save(editor)
    assert path.read_bytes().decode() == CALC.replace("a * b", "b * a").replace("\n", "\r\n") + "# mine"


async def test_the_model_is_sent_only_the_errors_that_it_caused(editor, own_box):
    box, problems = own_box, editor.page.locator('[id="status.problems"]')
    box.write("tsconfig.json", "{}")
    box.write("lib.ts", "export const size = 1;\n")
    box.write("main.ts", 'import { size } from "./lib";\nexport const n: number = size;\nold_mistake;\n')
    reported = threading.Event()
    session = await box.session(
        call("read_file", path="main.ts"),
        call("edit_file", path="main.ts", old_string="import", new_string="new_mistake;\nimport"),
        call("shell", command="""echo 'export const size = "big";' > lib.ts"""),
        # An error that comes too late for one request goes with the next.
        Reply("Let me look.", [call("read_file", path="lib.ts")], hold=reported),
        "Done.",
        mode="full-access",
    )
    await open_attached(editor, "main.ts")
    await expect(problems).to_have_text("1 0", timeout=90_000)
    await session.send("break it")
    await expect(problems).to_have_text("3 0", timeout=60_000)
    reported.set()
    await session.stopped()
    sent = json.dumps([each for each in box.messages() if "editor reports" in str(each["content"])])
    assert sent.count("main.ts:1: Cannot find name 'new_mistake'. (ts)") == 1
    assert sent.count("main.ts:3: Type 'string' is not assignable to type 'number'. (ts)") == 1
    assert "Cannot find name 'old_mistake'" not in sent
