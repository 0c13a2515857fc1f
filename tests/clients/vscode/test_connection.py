import json

import pytest
from playwright.async_api import expect

from support.box import HARNESS
from support.model_server import call
from support.notes import Notes

pytestmark = pytest.mark.timeout(240)


async def test_it_outlasts_a_crash_and_a_hidden_panel(editor, own_box):
    box, name = own_box, "[x](command:workbench.action.quit)"
    markup = f"<b>bold</b> {name}"
    box.model.script(markup, call("write_file", path=name, content="x\n"), "Written.")
    await editor.open()
    await editor.page.locator(".activitybar").get_by_role("tab", name="Harness").click()
    await editor.panel.get_by_role("button", name="New session").click()
    await editor.say("hello")
    await editor.shows("<b>bold</b> x (command:workbench.action.quit)")

    box.kill()
    await expect(editor.status).to_have_text("Harness: offline")
    await expect(editor.status).to_have_text("Harness")
    await editor.panel.get_by_label("Message").fill("a draft")
    await editor.command("View: Show Explorer")
    box.cli("run", "--session", box.json("sessions")[0]["session_id"], "write it", status=3)
    await expect(editor.toasts).to_contain_text("Harness is waiting for you: Change [x] (command:")
    await editor.toasts.get_by_role("button", name="Review").click()
    await expect(editor.tab("proposed file")).to_be_visible()
    await expect(editor.panel.get_by_label("Message")).to_have_value("a draft")

    box.cli("approve", box.json("approvals")[0]["approval_id"])
    await editor.shows("Written.")
    await expect(editor.tab("proposed file")).to_have_count(0)


async def test_only_the_machine_names_the_program(editor, own_box):
    theirs = {"harness.path": HARNESS, "harness.url": "not an address"}
    own_box.write(".vscode/settings.json", json.dumps(theirs))
    editor.set_for_machine({"harness.path": "/nowhere/harness"})
    await editor.open()
    await editor.command("Harness: New Session")
    await expect(editor.toasts).to_contain_text('Cannot run "/nowhere/harness". Install Harness, or')
    assert not own_box.running


async def test_it_pairs_answers_from_the_inbox_and_is_revoked(editor, own_box):
    box = own_box
    box.configure('server.listen = "127.0.0.1:0"')
    session = await box.session(call("write_file", path="a", content="x"), "Done.")
    await session.turn()
    pairing = await session.rpc.call("device/pair", name="laptop", role="approver")
    await editor.open()
    for link, error in (
        ("box:7420", "is not a daemon's address"),
        (f"{box.address['url']}#code=wrong", "code"),
    ):
        await editor.command("Harness: Pair with a Remote Daemon")
        await editor.answer("The link", link)
        await expect(editor.toasts).to_contain_text(error)
    await editor.command("Harness: Pair with a Remote Daemon")
    await editor.answer("The link", pairing["url"])
    await expect(editor.toasts).to_contain_text("Paired with")
    await expect(editor.toasts).to_contain_text("not this window's unsaved changes")

    await editor.status.get_by_text("1 waiting").click()
    await editor.panel.get_by_role("button", name="Allow", exact=True).click()
    await expect(editor.panel.get_by_label("Just answered")).to_contain_text("Allowed by laptop (vscode)")

    (device,) = (await session.rpc.call("device/list"))["devices"]
    await session.rpc.call("device/revoke", device_id=device["device_id"])
    await expect(editor.panel.get_by_role("alert")).to_contain_text("The daemon has revoked this editor.")


async def test_a_note_that_changed_meanwhile_can_still_be_saved(editor, own_box):
    notes, panel = await Notes.of(own_box, style="Old"), editor.panel
    await editor.open()
    await editor.page.locator(".activitybar").get_by_role("tab", name="Harness").click()
    await panel.get_by_role("button", name="New session").click()
    await panel.get_by_role("link", name="Memory").click()
    await panel.locator("summary", has_text="style").click()
    await panel.get_by_role("button", name="Edit").click()
    await panel.get_by_label("Text").fill("Mine")
    await notes.replace("style", "Theirs")
    await panel.get_by_role("button", name="Save").click()
    await expect(panel.locator("pre")).to_have_text("Theirs")
    await panel.get_by_role("button", name="Save").click()
    await expect(panel.locator(".markdown")).to_have_text("Mine")
