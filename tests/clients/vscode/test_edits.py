import pytest
from playwright.async_api import expect

from support.model_server import Reply, call
from support.tmux import Tmux

pytestmark = pytest.mark.timeout(240)

BUGGY = '''"""Figures for the weekly report."""


def mean(values):
    return sum(values) / len(values) - 1


def spread(values):
    return max(values) - min(values)
'''
FIXED = BUGGY.replace(" - 1", "")
FIX = call("edit_file", path="stats.py", old_string="len(values) - 1", new_string="len(values)")


async def test_a_selection_becomes_an_edit_that_a_terminal_sees_too(editor, own_box):
    box, keys = own_box, editor.page.keyboard
    path = box.write("stats.py", BUGGY)
    box.model.script(Reply("The stray `- 1` lowers every mean.", [FIX]), "It is **fixed**.", "Glad to help.")
    await editor.page.set_viewport_size({"width": 1600, "height": 760})
    await editor.open("stats.py")
    await expect(editor.status).to_have_text("Harness: offline")
    assert not box.running

    for key in ["ArrowDown"] * 3 + ["Shift+ArrowDown"] * 2:
        await keys.press(key)
    await editor.command("Harness: Send Selection")
    await editor.answer("What should Harness do", "Why is the mean too low?")
    await expect(editor.tab("stats.py (proposed edit)")).to_be_visible()
    await expect(editor.diff.locator(".editor.original")).to_contain_text("len(values) - 1")
    await expect(editor.diff.locator(".editor.modified")).to_contain_text("len(values)def spread")
    await expect(editor.status).to_have_text("Harness: 1 waiting")
    assert (
        'too low?\n\n<harness>The user has selected lines 4-5 of "stats.py"' in box.messages()[-1]["content"]
    )
    assert path.read_text() == BUGGY

    (session,) = box.json("sessions")
    with Tmux(box) as tmux:
        terminal = tmux.open("attach", session["session_id"], ready="no, and say why")
        await editor.widen_panel(400)
        await expect(editor.panel.get_by_role("button", name="Allow", exact=True)).to_be_enabled()
        await editor.tab("proposed edit").click()
        await expect(editor.button("Allow Edit")).to_be_enabled()
        await editor.screenshot("waiting")
        await editor.button("Allow Edit").click()
        await editor.shows("It is fixed.")
        assert path.read_text() == FIXED
        await expect(editor.tab("proposed edit")).to_have_count(0)
        await expect(editor.page.locator(".editor-instance")).to_contain_text("len(values)def spread")
        await expect(editor.status).to_have_text("Harness")
        terminal.expect_gone("no, and say why")
        terminal.expect("It is fixed.")
        terminal.send("thanks from the terminal")
        await editor.shows("thanks from the terminal")
        await editor.shows("Glad to help.")

    await editor.command("Harness: Show Last Turn's Changes")
    await expect(editor.tab("turn's changes")).to_be_visible()
    await expect(editor.diff.locator(".editor.original")).to_contain_text("len(values) - 1")
    box.model.script("That is the new text.")
    await editor.diff.locator(".editor.modified .view-line").get_by_text("spread").click()
    await keys.press("Control+a")
    await editor.command("Harness: Send Selection")
    await editor.answer("What should Harness do", "And this?")
    await editor.shows("That is the new text.")
    assert 'has selected "stats.py" in their editor' in box.messages()[-1]["content"]
    await editor.command("Harness: Undo Last Turn")
    await expect(editor.toasts).to_contain_text("Undone: turn 1")
    assert path.read_text() == BUGGY


async def test_a_problem_is_sent_and_its_edit_denied(editor, own_box):
    broken = '{"a": 1 "b": 2}\n'
    path = own_box.write("data.json", broken)
    own_box.model.script(call("write_file", path="data.json", content="{}\n"), "I will keep them.", "Again.")
    await editor.open("data.json", theme="Default Light Modern")
    await expect(editor.page.locator(".squiggly-error")).to_be_visible()
    await editor.command("Harness: Fix This Problem")
    await editor.tab("proposed edit").click()
    await editor.button("Deny Edit").click()
    sent = own_box.messages()[-1]["content"]
    assert "<problems>\nError at line 1, column 9: Expected comma (json 514)\n</problems>" in sent
    await editor.answer("A reason for the model", "keep both keys")
    await editor.shows("I will keep them.")
    assert "keep both keys" in own_box.messages()[-1]["content"]
    assert path.read_text() == broken

    await editor.page.locator(".editor-instance .view-line").get_by_text('"b"').click()
    await expect(editor.page.locator(".lightBulbWidget").first).to_be_visible()
    await editor.page.keyboard.press("Control+.")
    await expect(editor.page.locator(".action-widget").first).to_contain_text("Fix with Harness")
    await editor.page.keyboard.press("Enter")
    await editor.shows("Again.")
    assert "Expected comma" in own_box.messages()[-1]["content"]


async def test_the_panel_opens_a_turn_of_several_files_and_undoes_it(editor, own_box):
    script = "echo first > a.txt; printf 'a\\0b' > b.bin"
    session = await own_box.session(call("shell", command=script), "Made.", mode="full-access")
    await session.turn("make two files")
    await editor.open()
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text="make two files").click()
    await editor.panel.get_by_role("link", name="Settings").click()
    await editor.panel.get_by_label("Title").fill("Two files")
    await editor.panel.get_by_role("button", name="Save").click()
    await editor.shows("Title: Two files")

    await editor.panel.get_by_role("link", name="Changes").click()
    await editor.panel.get_by_role("button", name="Open diff").click()
    both = editor.page.locator(".multiDiffEditor")
    await expect(both).to_contain_text("first")
    await expect(both).to_contain_text("(Binary, or too large")
    await editor.screenshot("changes")
    await editor.panel.get_by_role("button", name="Undo last turn").click()
    await expect(editor.panel.get_by_text("Undone:")).to_be_visible()
    assert list(own_box.project.iterdir()) == []

    own_box.write("large.txt", "first\n" + "line\n" * 100_000)
    own_box.model.script(call("edit_file", path="large.txt", old_string="first", new_string="1st"))
    await session.rpc.call("session/configure", session_id=session.id, mode="ask")
    await editor.panel.get_by_role("link", name="Transcript").click()
    await editor.say("edit the large one")
    await editor.panel.get_by_role("button", name="Open diff").click()
    await expect(editor.toasts).to_contain_text("too large to show here. See the Harness panel.")


async def test_allow_warns_of_a_change_that_the_diff_view_does_not_mark(editor, own_box):
    path = own_box.write("notes.txt", "one\ntwo\n")
    own_box.model.script(
        call("read_file", path="notes.txt"),
        call("edit_file", path="notes.txt", old_string="two", new_string="    two"),
        "Done.",
    )
    await editor.open("notes.txt")
    await editor.command("Harness: New Session")
    await editor.say("indent it")
    await editor.tab(f"notes.txt (proposed edit) in {own_box.project.name}").click()
    await editor.button("Allow Edit").click()
    await expect(editor.dialog).to_contain_text("whitespace that the diff view does not mark")
    assert path.read_text() == "one\ntwo\n"
    await editor.dialog.get_by_role("button", name="Allow Anyway").click()
    await editor.shows("Done.")


async def test_a_patch_opens_all_of_its_files_and_is_allowed_once(editor, own_box):
    box, config = own_box, own_box.home / "config.toml"
    config.write_text(config.read_text().replace("test/m", "test/gpt-5"))
    path = box.write("stats.py", BUGGY)
    fix = "-    return sum(values) / len(values) - 1\n+    return sum(values) / len(values)"
    patch = f"*** Begin Patch\n*** Update File: stats.py\n{fix}\n*** Add File: NOTES\n+Mended\n*** End Patch"
    box.model.script(call("apply_patch", patch=patch), "It is fixed.")
    await editor.open("stats.py")
    await editor.page.keyboard.press("Control+a")
    await editor.command("Harness: Send Selection")
    await editor.answer("What should Harness do", "Fix it")
    await editor.panel.get_by_role("button", name="Open diff").click()
    await expect(editor.page.locator(".multiDiffEditor")).to_contain_text("Mended")
    await editor.screenshot("patch")
    await editor.panel.get_by_role("button", name="Allow", exact=True).click()
    await editor.shows("It is fixed.")
    await expect(editor.tab("Proposed patch")).to_have_count(0)
    assert path.read_text() == FIXED
