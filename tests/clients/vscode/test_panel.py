"""The panel's message box and its links to files."""

import io
import json
import re
from pathlib import Path

import pytest
from PIL import Image
from playwright.async_api import expect

from support.model_server import call
from support.repos import repository

pytestmark = pytest.mark.timeout(240)

CALC = "".join(f"def f{number}(): return {number}\n" for number in range(1, 31))
PROSE = (
    "See calc.py:12, `my notes.txt:2` and [the sum](calc.py#L20). Not missing.py:3, "
    "[this](command:workbench.action.terminal.new) or [that](vscode://file/calc.py)."
)
PLANNED = call("plan", steps=["Tidy calc.py"])
FINDING = {"severity": "high", "path": "calc.py", "line": 3, "title": "Wrong", "detail": "It is 3."}
REVIEWED = json.dumps({"findings": [FINDING], "summary": "Not yet."})
COPY_IMAGE = """(_, bytes) => navigator.clipboard.write([
    new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})}),
])"""


async def enter(editor, text):
    await editor.panel.get_by_label("Message").fill(text)
    await editor.panel.get_by_label("Message").press("Enter")


async def open_session(editor, title, theme):
    await editor.open(theme=theme)
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text=title).click()


async def test_paths_open_a_worktrees_files_and_commands_use_the_editor(editor, own_box):
    repository(own_box.project, {"calc.py": CALC, "my notes.txt": "one\ntwo\n"})
    edit = call("edit_file", path="calc.py", old_string="return 7\n", new_string="return 77\n")
    trace = call("shell", command="printf '  File \"%s.py\", line 25\\n' calc")
    steps = call("read_file", path="calc.py"), edit, trace, PROSE
    session = await own_box.session(*steps, mode="full-access", worktree=True)
    await session.turn("change it")
    info = await (await own_box.rpc()).call("session/get", session_id=session.id)
    calc = Path(info["worktree"], "calc.py")
    await open_session(editor, "change it", "Default Light Modern")
    panel, position = editor.panel, editor.page.locator('[id="status.editor.selection"]')

    links = panel.locator(".reply").get_by_role("link")
    await expect(links).to_have_text(["calc.py:12", "my notes.txt:2", "the sum"])
    await panel.locator("summary", has_text="printf").locator("strong").click()
    places = [
        (links.nth(0), 12),
        (links.nth(1), 2),
        (panel.locator(".diff .file").get_by_role("link"), 7),
        (panel.get_by_role("link", name="line 25"), 25),
        (panel.locator(".call:has(.diff) summary").get_by_role("link"), 7),
        (links.nth(2), 20),
    ]
    for link, line in places:
        await link.click()
        await expect(position).to_contain_text(f"Ln {line},")
    # Only the worktree's copy has this.
    await expect(editor.page.locator(".editor-instance")).to_contain_text("77")
    await panel.get_by_label("Message").fill("/re")
    await expect(panel.get_by_role("option", name="/review")).to_be_visible()
    await editor.screenshot("panel-links-light")

    await panel.get_by_label("Message").fill("")
    await editor.tab("calc.py").hover()
    await editor.page.mouse.down()
    await editor.page.keyboard.down("Shift")
    for y in (200, 300, 310):
        await editor.page.mouse.move(200, y, steps=5)
    await expect(panel.locator(".composer.dragging")).to_be_visible()
    await editor.page.mouse.up()
    await editor.page.keyboard.up("Shift")
    await expect(panel.get_by_label("Message")).to_have_value("@calc.py ")

    await enter(editor, "/diff")
    await expect(editor.tab("session's changes")).to_be_visible()
    await enter(editor, "/undo")
    await expect(editor.toasts).to_contain_text("calc.py")
    assert calc.read_text() == CALC
    await enter(editor, "/redo")
    await expect(panel.locator(".transcript > .notice")).to_have_count(2)
    assert "77" in calc.read_text()
    await enter(editor, "/rewind")
    await expect(editor.choices.filter(has_text="change it")).to_be_visible()


async def test_attachments_outlast_a_hidden_panel_and_the_chats_features_work(editor, own_box, tmp_path):
    repository(own_box.project, {"calc.py": CALC, "my notes.txt": "buy milk\n"})
    session = await own_box.session("Hello.", "Seen.", PLANNED, "Carried out.", REVIEWED)
    await session.turn("first")
    await open_session(editor, "first", "Default Dark Modern")
    panel, keyboard = editor.panel, editor.page.keyboard
    box = panel.get_by_label("Message")

    Image.new("RGB", (40, 40), "orange").save(picture := io.BytesIO(), "PNG")
    (tmp_path / "shot.png").write_bytes(picture.getvalue())
    async with editor.page.expect_file_chooser() as chooser:
        await panel.get_by_role("button", name="Attach").click()
    await (await chooser.value).set_files([tmp_path / "shot.png"])
    await editor.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await box.click()
    await box.evaluate(COPY_IMAGE, list(picture.getvalue()))
    await keyboard.press("Control+V")
    await expect(panel.locator(".chips img")).to_have_count(2)
    await keyboard.type("look at @myno")
    await expect(panel.get_by_role("option")).to_have_text(["my notes.txt"])
    await editor.screenshot("panel-mention-dark")
    await keyboard.press("Enter")
    await expect(box).to_have_value('look at @"my notes.txt" ')
    await editor.command("View: Show Explorer")
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text="first").click()
    await expect(panel.locator(".chips img")).to_have_count(2)
    await box.press("Enter")
    await editor.shows("Seen.")
    await expect(panel.get_by_alt_text("Attached image")).to_have_count(2)
    assert "buy milk" in json.dumps(own_box.conversation(1))

    await panel.get_by_role("button", name="Change the mode:").click()
    await expect(panel.get_by_role("option")).to_have_count(5)
    await editor.screenshot("panel-modes-dark")
    await keyboard.press("Escape")
    await enter(editor, "/plan tidy up")
    accept = panel.get_by_role("button", name="carry it out in sandbox-edit")
    await panel.locator(".approval h2").scroll_into_view_if_needed()
    await expect(accept).to_be_enabled()
    await editor.screenshot("panel-plan-dark")
    await accept.click()
    await editor.shows("Carried out.")
    await expect(panel.get_by_role("button", name="Change the mode:")).to_have_text("sandbox-edit")

    own_box.write("calc.py", CALC.replace("return 3\n", "return 4\n"))
    await enter(editor, "/review")
    await expect(panel.locator(".reply").get_by_role("link", name="calc.py:3")).to_be_visible()
    await enter(editor, "/check echo calc.py:$((4 + 5))")
    await expect(panel.locator(".command-output")).to_contain_text("is now the check")
    (library := tmp_path / "a library").mkdir()
    await enter(editor, f'/add-dir "{library}"')
    await editor.shows("a library")

    own_box.model.script(call("write_file", path="new.py", content="pass\n"), "Written.", "A summary.")
    await enter(editor, "add a file")
    await editor.shows("the checks passed")
    await panel.locator(".call summary", has_text="echo").locator("strong").click()
    await panel.get_by_role("link", name="calc.py:9").click()
    await expect(editor.page.locator('[id="status.editor.selection"]')).to_contain_text("Ln 9,")
    await enter(editor, "/compact")
    await editor.shows(re.compile("compacted: ", re.I))
