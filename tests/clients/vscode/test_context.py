import asyncio

import pytest
from playwright.async_api import expect

from support.model_server import Fail, call

pytestmark = pytest.mark.timeout(240)

CALC = "import math\n\n\ndef area(a, b):\n    return a * b\n\n\nTAU = 2 * math.pi\n"
AREA = "<selection>\ndef area(a, b):\n    return a * b\n\n</selection>"


async def press(editor, *keys):
    for key in keys:
        await editor.page.keyboard.press(key)


async def select_area(editor):
    await press(editor, "Control+Home", *["ArrowDown"] * 3, *["Shift+ArrowDown"] * 2)


def chips(editor):
    return editor.panel.get_by_role("list", name="Attached").locator("li > span")


async def ask(editor, box, text):
    """Sends a message from the panel, and returns what the model gets after the user's words."""
    box.model.script(f"Reply to {text}")
    await editor.say(text)
    await editor.shows(f"Reply to {text}")
    return box.messages()[-1]["content"].rpartition(text)[2]


async def test_the_chip_follows_the_editor_and_goes_with_a_message(editor, own_box):
    box, panel = own_box, editor.panel
    box.write("calc.py", CALC)
    settings = box.write(".vscode/settings.json", "{}")
    box.write(".env", "GREETING=good-morning\n")
    await editor.open("calc.py")
    await select_area(editor)
    await press(editor, "Control+k", "'")
    await expect(panel.get_by_label("Message")).to_be_focused()
    await expect(chips(editor)).to_have_text(["calc.py:4-5"])
    await editor.widen_panel(400)
    sent = await ask(editor, box, "Explain the selected function")
    assert 'lines 4-5 of "calc.py"' in sent
    assert sent.endswith(AREA)
    await editor.shows("Attached: calc.py:4-5")
    await editor.screenshot("selection")

    # A selection goes once, unless it is attached again.
    attach = panel.get_by_role("button", name="Attach calc.py:4-5")
    await expect(attach).to_be_visible()
    assert await ask(editor, box, "Go on") == ""
    await attach.click()
    await panel.get_by_role("button", name="Remove calc.py:4-5").click()
    await expect(attach).to_be_focused()
    await editor.screenshot("selection_removed")
    assert await ask(editor, box, "Without it") == ""
    await attach.press("Enter")
    await expect(panel.get_by_role("button", name="Remove calc.py:4-5")).to_be_visible()

    # To the editor and back by key, with a selection that stays while the cursor moves on.
    await press(editor, "Control+'")
    await expect(editor.page.locator(".editor-instance .monaco-editor.focused")).to_be_visible()
    await press(editor, "Control+Shift+'")
    await expect(panel.get_by_label("Message")).to_be_focused()
    await press(editor, "Control+k", "h")
    await expect(editor.page.locator(".editor-instance .monaco-editor.focused")).to_be_visible()
    await press(editor, "Control+Home", "Control+'")
    await expect(panel.get_by_label("Message")).to_be_focused()
    await expect(chips(editor)).to_have_text(["calc.py:4-5", "calc.py"])
    sent = await ask(editor, box, "Both")
    assert AREA in sent
    assert "with the cursor on line 1" in sent
    assert "import math" not in sent
    await expect(chips(editor)).to_have_text(["calc.py"])

    await editor.page.locator(".command-center-center").click()
    await editor.page.locator(".quick-input-box input").fill(str(settings))
    await editor.choices.filter(has_text="settings.json").first.click()
    await expect(editor.tab("settings.json")).to_be_visible()
    await expect(chips(editor)).to_have_count(0)

    await editor.command("View: Show Explorer")
    await editor.page.get_by_role("treeitem", name=".env").dblclick()
    await editor.page.locator(".editor-instance .view-line").get_by_text("morning").click()
    await press(editor, "Control+a", "Control+'")
    await expect(chips(editor)).to_have_text([".env:1"])
    assert "morning" not in await ask(editor, box, "And this")
    await editor.shows(".env:1 (text not sent: it may hold secrets)")


async def test_another_projects_session_gets_a_selection_only_if_the_user_agrees(editor, own_box):
    box = own_box
    box.write("calc.py", CALC)
    (other := box.project.with_name(f"{box.project.name}-other")).mkdir()
    session = await box.session("Hello.", folder=str(other))
    await session.turn("elsewhere")
    await editor.open("calc.py")
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text="elsewhere").click()
    assert await ask(editor, box, "No selection") == ""

    await editor.page.locator(".editor-instance .view-line").first.click()
    await select_area(editor)
    await expect(chips(editor)).to_have_text(["calc.py:4-5"])
    await editor.say("Not yet")
    await editor.dialog.get_by_role("button", name="Cancel").click()
    await expect(editor.panel.get_by_label("Message")).to_have_value("Not yet")
    for choice, agreed in (("Send Only the Message", False), ("Send It There", True)):
        asking = asyncio.create_task(ask(editor, box, choice))
        await expect(editor.dialog).to_contain_text("Send text from calc.py to another project's session?")
        await editor.screenshot("another_project")
        await editor.dialog.get_by_role("button", name=choice).click()
        assert (AREA in await asking) == agreed
        await editor.panel.get_by_role("button", name="Attach calc.py:4-5").click()
        await expect(editor.panel.get_by_role("button", name="Remove calc.py:4-5")).to_be_visible()

    box.model.script("From a new one.")
    for choice in ("Cancel", "Start a New Session"):
        await editor.command("Harness: Send Selection")
        await editor.answer("What should Harness do", "Explain")
        await editor.dialog.get_by_role("button", name=choice).click()
    await editor.shows("From a new one.")
    await expect(editor.panel.get_by_role("button", name="Attach calc.py:4-5")).to_be_visible()
    assert box.messages()[-1]["content"].endswith(AREA)
    titles = {each["folder"]: each["title"] for each in (await session.rpc.call("session/list"))["sessions"]}
    assert titles == {str(other): "elsewhere", str(box.project): "Explain"}
    assert len((await session.call("turns"))["turns"]) == 4


async def test_the_status_bar_and_keys_run_a_session_whose_panel_is_hidden(editor, own_box):
    box, jobs = own_box, editor.page.locator('[id="harness.harness.jobs"]')
    path = box.write("index.html", "<h1>The site</h1>")
    server = "python -u -m http.server 8124 --bind 127.0.0.1"
    session = await box.session(call("shell", command=server, background=True), "Up.", mode="sandbox-edit")
    await session.turn("serve")
    await editor.open()
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text="serve").click()
    await editor.shows("Up.")
    await editor.command("View: Show Explorer")
    await expect(editor.status).to_have_text("Harness: done")
    await expect(jobs).to_have_text("1 job :8124")
    await jobs.click()
    await expect(editor.choices).to_have_count(2)
    await editor.screenshot("jobs_from_the_status_bar")
    async with editor.page.context.expect_page() as opening:
        await editor.choices.filter(has_text="Open port 8124").click()
    site = await opening.value
    await expect(site.get_by_role("heading")).to_have_text("The site")
    await site.close()

    box.model.script(call("shell", command="sleep 200"))
    await session.send("wait")
    await expect(editor.status).to_have_text("Harness: working")
    await editor.status.click()
    await expect(editor.panel.get_by_label("Message")).to_be_focused()
    await press(editor, "Control+k", "q")
    assert (await session.stopped())["stop_reason"] == "cancelled"
    await expect(editor.panel.get_by_label("Message")).to_have_value("")

    await session.call("configure", mode="ask")
    await editor.command("View: Show Explorer")
    box.model.script(Fail(400, "refused"))
    await session.turn("fail")
    await expect(editor.status).to_have_text("Harness: failed")
    box.model.script(*([call("read_file", path="missing"), call("list_files")] * 5)[:9])
    await session.turn("pause")
    await expect(editor.status).to_have_text("Harness: paused")
    await session.call("cancel")
    box.model.script(*(call("write_file", path=name, content="x") for name in ("a.txt", "b.txt")), "Over.")
    await session.send("write")
    await expect(editor.status).to_have_text("Harness: 1 waiting")
    await editor.status.click()
    for name, key in (("a.txt", "a"), ("b.txt", "x")):
        await expect(editor.panel.get_by_role("heading", name=f"Change {name}")).to_be_visible()
        await editor.panel.get_by_role("button", name="Open diff").click()
        await expect(editor.tab(name)).to_be_visible()
        await expect(editor.button("Allow Edit")).to_be_enabled()
        await expect(chips(editor)).to_have_count(0)
        await press(editor, "Control+k", key)
    await editor.answer("A reason for the model", "")
    await editor.shows("Over.")
    assert [each.name for each in path.parent.glob("*.txt")] == ["a.txt"]

    await jobs.click()
    await editor.choices.filter(has_text="Show jobs").click()
    await editor.panel.get_by_role("region", name="Job 1").get_by_role("button", name="Stop").click()
    await expect(jobs).to_have_count(0)
