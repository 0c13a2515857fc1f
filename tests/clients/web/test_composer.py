import io
import json
import threading

import pytest
from PIL import Image
from playwright.async_api import expect

from harness_cli.chat.commands import COMMANDS
from support.model_server import Reply, call

pytestmark = pytest.mark.asyncio(loop_scope="session")

DROP = """(files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, type, bytes] of files) {
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name, {type}));
    }
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
PASTE = """(box, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    box.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
    document.execCommand("insertText", false, text);
}"""
UNKNOWN_COMMANDS = """async (names) => {
    const { findCommand, whereToUse } = await import("./commands/table.js");
    return names.filter((name) => !findCommand(`/${name}`) && !whereToUse(`/${name}`));
}"""
REFERENCES = """async (text) => (await import("./references.js")).findReferences(text).map(
    ({ path, line, column }) => [path, line, column].filter(Boolean).join(" ")
)"""


async def test_the_message_box_has_the_chats_habits(web):
    web.box.write("my notes.txt", "buy milk")
    web.box.write("logged.txt", "not asked for")
    steps = call("write_file", path="a", content="x"), "One.", Reply("Two.", hold=threading.Event())
    session = await web.box.session(*steps, "Three.", mode="read-only")
    page = await web.paired("desktop", at=f"session={session.id}", slow=True)
    box, keys, alert = page.get_by_label("Message"), page.keyboard, page.get_by_role("alert")
    chips, sent = page.locator(".chips span"), page.locator(".message .text")

    async def enter(text):
        await box.fill(text)
        await keys.press("Enter")

    assert await page.evaluate(UNKNOWN_COMMANDS, [*COMMANDS, "nonsense"]) == ["nonsense"]
    output = 'In a.py. (../b/é.c:3:4) c.ts(5,6) at 10:30, File "d e.py", line 7 Makefile:8'
    found = ["a.py", "../b/é.c 3 4", "c.ts 5 6", "d e.py 7", "Makefile 8"]
    assert await page.evaluate(REFERENCES, output) == found

    await page.get_by_role("button", name="Change the mode:").click()
    await expect(page.get_by_role("listbox").get_by_role("option", selected=True)).to_contain_text(
        "read-only"
    )
    for key in ("ArrowUp", "ArrowUp", "Enter"):
        await keys.press(key)
    await expect(page.locator(".options .mode")).to_have_text("sandbox-edit")

    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    files = [
        ("shot.png", "image/png", list(picture.getvalue())),
        ("broken.png", "image/png", [1]),
        ("log.txt", "text/plain", list(b"disk full")),
        ("vast.png", "image/png", 20_000_000),
        ("long.txt", "", 100_000),
        ("a.out", "", [0]),
    ]
    await page.evaluate(DROP, files)
    for words in ("20 MB of images", "100 kB of text files", "a.out was not attached"):
        await expect(alert).to_contain_text(words)
    await box.evaluate(PASTE, "@logged.txt" + "\n." * 9)
    await keys.insert_text(" @myno")
    await page.get_by_role("option", name="my notes.txt").click()
    typed = await box.input_value()
    await keys.press("Enter")
    await expect(alert).to_contain_text("Image 2 cannot be used")
    await expect(box).to_have_value(typed)
    await page.get_by_label("Remove broken.png").click()
    await expect(chips).to_have_text(["shot.png", "log.txt"])

    web.links[page].hold()
    await box.press("Enter")
    await keys.press("Enter")
    await keys.insert_text("second")
    await box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    await keys.insert_text(" one")
    await keys.press("Enter")
    await keys.insert_text("third")
    web.links[page].release()
    await expect(page.locator(".reply").last).to_contain_text("Tw")
    await expect(sent).to_have_text([typed, "second one"])
    await expect(box).to_have_value("third")
    first = json.dumps(web.box.messages(0))
    assert all(words in first for words in ("buy milk", "disk full", "image/png"))
    attached = page.locator(".message .path")
    await expect(attached).to_have_text(["Attached: log.txt", "Attached: my notes.txt"])

    await expect(page.get_by_text("Working…")).to_be_visible()
    await keys.press("Escape")
    await expect(page.locator(".facts")).to_contain_text("Cancelled")
    await box.fill("")
    await keys.press("ArrowUp")
    await expect(box).to_have_value("second one")
    await enter("/undo")
    await expect(page.get_by_text("Undone:")).to_be_visible()
    assert not (web.box.project / "a").exists()
    await enter("/undo")
    await expect(page.get_by_text("There is nothing to take back")).to_be_visible()

    # What follows a refused message waits, and neither is lost.
    web.links[page].hold()
    await enter("/export")
    await enter("fourth")
    web.links[page].release()
    await expect(alert).to_contain_text(["harness attach", "The one before it was not sent"])
    await alert.get_by_role("button", name="Edit").last.click()
    await expect(box).to_have_value("fourth")
    await alert.get_by_role("button", name="Discard").click()

    async with web.links[page].held("replies"):
        await box.press("Enter")
        await session.rpc.until(lambda: len(session.all("user_message")) == 3)
        async with web.links[page].down():
            await expect(page.locator(".outbox")).to_contain_text("connection was lost")
    await page.locator(".outbox").get_by_role("button", name="Retry").click()
    await expect(page.locator(".outbox")).to_have_count(0)
    await expect(page.locator(".reply").last).to_have_text("Three.")
    await expect(sent).to_have_text([typed, "second one", "fourth"])
