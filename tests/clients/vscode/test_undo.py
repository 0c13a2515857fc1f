import pytest
from playwright.async_api import expect

from support.model_server import call

pytestmark = pytest.mark.timeout(240)

# The command does not name its file, so in `full-access` anyone may have written that.
UNCERTAIN = call("shell", command="echo guess > $(echo c).txt")


async def test_rewind_asks_about_uncertain_changes_and_returns_the_message(editor, own_box):
    steps = [call("write_file", path="a.txt", content="a\n"), "Wrote a."]
    steps += [call("write_file", path="b.txt", content="b\n"), UNCERTAIN]
    session = await own_box.session(*steps, "Wrote b and c.", mode="full-access")
    await session.turn("first")
    await session.turn("second $(bug)")

    def files():
        return "".join(sorted(path.stem for path in own_box.project.iterdir()))

    await editor.open()
    await editor.command("Harness: Open Session")
    await editor.choices.filter(has_text="first").click()
    await editor.panel.get_by_label("Message").fill("my draft")
    # Hiding the panel destroys its page, so the message has to wait for the next one.
    await editor.command("View: Show Explorer")
    await editor.command("Harness: Rewind")
    second = editor.choices.filter(has_text="second $ (bug)")
    await expect(second).to_contain_text("2 files: b.txt, c.txt")
    await editor.screenshot("rewind")
    await second.click()
    await editor.choices.filter(has_text="Files and conversation").click()
    await expect(editor.page.locator(".editor-instance")).to_contain_text("+guess")
    await expect(editor.toasts).to_contain_text("c.txt: Someone else")
    await editor.screenshot("uncertain")
    assert files() == "abc"
    await editor.toasts.get_by_role("button", name="Take These Back Too").click()
    await expect(editor.panel.get_by_label("Message")).to_have_value("second $(bug)\n\nmy draft")
    await expect(editor.tab("Uncertain changes")).to_have_count(0)
    await editor.screenshot("rewound")
    assert files() == "a"

    await editor.command("Harness: Take Back Last Undo")
    await editor.shows("Wrote b and c.")
    await editor.command("Harness: Undo Last Turn")
    await editor.toasts.get_by_role("button", name="Only the Rest").click()
    await editor.shows("left c.txt")
    assert files() == "ac"

    await editor.panel.get_by_role("link", name="Changes").click()
    await editor.panel.locator("summary", has_text="first").click()
    await editor.panel.locator(".call").get_by_role("button", name="Open diff").click()
    await editor.button("Undo This File").dblclick()
    await expect(editor.toasts).to_contain_text("turn 1, “first” · removed a.txt")
    await expect(editor.toasts).not_to_contain_text("no changes to undo")
    assert files() == "c"
