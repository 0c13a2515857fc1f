import asyncio

import pytest
from playwright.async_api import expect

from support.accessibility import assert_accessible
from support.model_server import call
from support.pages import button
from support.terminal import Terminal

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_paired_device_allows_and_denies_and_the_terminal_shows_it(web, size):
    box = web.box
    target = box.write("notes.txt", "old\n")
    box.model.script(
        call("read_file", path="notes.txt"),
        call("edit_file", path="notes.txt", old_string="old", new_string="new"),
        call("shell", command="touch made\u202e\u200b"),
        "finished",
    )
    box.start()
    with Terminal(box, "run", "tidy the notes") as terminal:
        page = await web.paired(size, "approver")
        assert page.url == web.url
        card = page.get_by_role("article", name="Change notes.txt, for tidy the notes")
        await expect(card.locator(".added")).to_have_text("1+new")
        await expect(card).to_contain_text(str(box.project))
        await asyncio.to_thread(terminal.expect, "Allow?")
        await button(card, "Allow").click()
        await asyncio.to_thread(terminal.expect, "allowed by my phone")

        await expect(page.get_by_role("article").locator("pre")).to_have_text(r"touch made\u202e\u200b")
        await button(page, "Deny…").click()
        await page.keyboard.type("use make")
        await page.keyboard.press("Enter")
        assert await asyncio.to_thread(terminal.status) == 0
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert [path.name for path in box.project.iterdir()] == ["notes.txt"]
    assert target.read_text() == "new\n"
    assert "use make" in box.messages()[-1]["content"]


# Taps Allow in the very moment that the card above it leaves.
TAP_AS_THE_LIST_SHIFTS = """() => new MutationObserver((_, observer) => {
    if (document.querySelectorAll("article").length !== 1) return;
    observer.disconnect();
    document.querySelector("article .primary").click();
}).observe(document.body, {childList: true, subtree: true})"""


async def test_a_card_that_has_just_moved_takes_no_tap_and_a_scope_shows_its_rule(web):
    first = await web.box.session(call("shell", command="mkdir one"))
    await first.turn("first")
    second = await web.box.session(call("shell", command="mkdir two"), "ok", "ok")
    await second.turn("second")
    page = await web.paired("phone")
    card = page.get_by_role("article", name="for second")
    await expect(button(card, "Allow")).to_be_enabled()

    await page.evaluate(TAP_AS_THE_LIST_SHIFTS)
    await first.answer("deny")
    await expect(page.get_by_role("region", name="Just answered")).to_contain_text("Denied by")
    await card.get_by_text("Allow, and stop asking").click()
    await button(card, "Allow for this session shell(mkdir *)").click()
    assert (await second.next("approval_resolved"))["scope"] == "session"


async def test_an_edit_is_coloured_on_its_card_and_in_the_transcript(web):
    web.box.write("a.py", "return count + 1\n")
    edit = call("edit_file", path="a.py", old_string="count", new_string="total")
    session = await web.box.session(call("read_file", path="a.py"), edit, "Done.")
    await session.turn()
    page = await web.paired("phone", at=f"session={session.id}")
    await expect(page.locator(".approval .added .word")).to_have_text("total")
    await assert_accessible(page)
    await session.answer("allow")
    await expect(page.locator(".call .added .syntax-keyword")).to_have_text("return")


async def test_a_preview_too_large_for_a_frame_is_shown_whole(web):
    content = "".join(f"{number} {'word ' * 1000}\n" for number in range(230)) + "the very end\n"
    session = await web.box.session(call("write_file", path="big.txt", content=content))
    await session.turn()
    assert session.all("approval_requested")[0]["whole_blob_id"]
    page = await web.paired("desktop")
    await expect(page.locator(".added").last).to_have_text("231+the very end")


async def test_roles_hide_what_they_may_not_do_and_a_revoked_device_is_cut_off(web, size):
    session = await web.box.session(call("shell", command="mkdir one"))
    await session.turn()
    page = await web.paired(size, "viewer", at=f"session={session.id}")
    await expect(page.get_by_role("region", name="Transcript").get_by_role("article")).to_be_visible()
    await expect(page.locator("button, textarea, a[href='#new'], a[href^='#settings']")).to_have_count(0)

    devices = (await session.rpc.call("device/list"))["devices"]
    [viewer] = [device for device in devices if device["role"] == "viewer"]
    await session.rpc.call("device/revoke", device_id=viewer["device_id"])
    await expect(page.get_by_role("alert")).to_contain_text("revoked")
    await expect(page.get_by_text("mkdir one")).to_have_count(0)
    assert await page.evaluate("localStorage.length") == 0
    assert (await session.rpc.call("device/list"))["devices"] == []

    await page.get_by_label("Pairing code").fill("AAAA-AAAA-AAAA")
    await button(page, "Pair").click()
    await expect(page.get_by_role("alert")).to_contain_text("code")
    await page.get_by_label("Pairing code").fill((await web.pairing("approver"))["code"].lower())
    await button(page, "Pair").click()
    await expect(page.get_by_role("button")).to_have_text(["Cancel turn", "Deny…", "Allow"])
    await expect(page.locator("textarea").or_(page.get_by_text("stop asking"))).to_have_count(0)
    await button(page, "Cancel turn").click()
    assert (await session.next("turn_ended"))["stop_reason"] == "cancelled"

    await page.get_by_role("link", name="Device").click()
    await button(page, "Sign out…").click()
    await button(page, "Sign out").click()
    await expect(page.get_by_label("Pairing code")).to_be_visible()
    await page.wait_for_function("() => localStorage.length === 0")


async def test_a_subagent_is_answered_on_its_parents_page_and_opened_from_it(web):
    page = await web.paired("phone")
    write = call("write_file", path="made.txt", content="made")
    parent = await web.box.session(call("delegate", task="make it"), write, "the report", "all done")
    await page.goto(f"{web.url}#session={parent.id}")
    await parent.send()

    await expect(page.get_by_role("article")).to_contain_text("make it")
    await page.get_by_role("button", name="Allow", exact=True).click()
    await expect(page.get_by_role("region", name="Transcript")).to_contain_text("all done")
    await page.get_by_role("link", name="Open the subagent").click()
    await expect(page.get_by_role("heading", name="make it")).to_be_visible()
    await page.get_by_role("link", name="Open its parent").click()
    await expect(page.get_by_role("heading", name="go", exact=True)).to_be_visible()
