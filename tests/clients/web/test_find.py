import json
import sqlite3
from contextlib import closing

import pytest
from playwright.async_api import expect

from support.accessibility import assert_accessible
from support.model_server import call
from support.pages import button, press, tab_to
from support.repos import repository

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARKED = "[...CSS.highlights.get('match')].map(String)"


async def lengthen(box, session, count):
    """Adds old replies to a session's log, far faster than turns could."""
    last = (await session.call("get"))["last_seq"]
    reply = session.all("assistant_message")[0] | {"time": "2021-03-04T12:00:00.000Z"}
    events = (reply | {"seq": last + n, "text": f"filler {n}"} for n in range(1, count + 1))
    rows = [(session.id, each["seq"], each["type"], json.dumps(each).encode()) for each in events]
    with closing(sqlite3.connect(box.state / "harness.db")) as db, db:
        db.executemany("INSERT INTO events (session_id, seq, type, body) VALUES (?, ?, ?, ?)", rows)
        info = (await session.call("get")) | {"last_seq": last + count}
        db.execute("UPDATE sessions SET info = ? WHERE id = ?", (json.dumps(info).encode(), session.id))


async def test_a_match_opens_far_back_in_a_folded_row_of_a_rewound_turn(web, size):
    box = web.box
    box.write("cafe_pelican.txt", "line\n" * 200 + "the Café_Pelican was to blame\n")
    session = await box.session("Hello.", call("read_file", path="cafe_pelican.txt"), "Read.")
    await session.turn("first words")
    await session.turn("look")
    await session.call("rewind", turn=2, restore="conversation")
    await lengthen(box, session, 5000)
    page = await web.paired(size, "viewer", at="sessions", slow=True)
    link, search = web.links[page], page.get_by_label("Search all sessions")

    await search.fill("filler")
    await expect(page.get_by_text("And 4,997 more")).to_be_visible()
    await expect(page.locator(".found").first).to_contain_text("2021")
    await search.fill("cafe_pel")
    await expect(page.locator(".found mark")).to_have_text(["Café_Pel", "cafe_pel"])
    await assert_accessible(page)
    await page.locator("main .found").first.press("Enter")
    output = page.locator(".rewound .call .output").last
    await expect(output).to_be_in_viewport()
    assert (await page.evaluate(MARKED))[-1] == "Café_Pel"
    assert await output.evaluate("box => box.scrollTop") > 0
    assert len(link.sent("session/events")) == 4
    await expect(button(page, "More actions")).to_have_count(0)

    rows = await page.get_by_role("region", name="Transcript").bounding_box()
    assert (await button(page, "↓ Latest").bounding_box())["y"] >= rows["y"] + rows["height"] - 1
    await button(page, "↓ Latest").press("Enter")
    await expect(page.get_by_text("filler 5000")).to_be_in_viewport()
    await button(page, "Go to the beginning").dblclick()
    await expect(page.locator(".message").first).to_be_in_viewport()
    await assert_accessible(page)
    await button(page, "Show later").dblclick()
    middle = page.get_by_text("filler 250", exact=True)
    await middle.scroll_into_view_if_needed()
    await page.get_by_role("link", name="Timeline").click()
    await page.go_back()
    await expect(middle).to_be_in_viewport()
    await expect(middle).to_have_count(1)
    await page.go_back()
    await expect(search).to_have_value("cafe_pel")
    await page.reload()
    await expect(search).to_have_value("cafe_pel")
    await expect(page.locator(".found mark")).to_have_count(2)


async def test_the_list_filters_pages_and_keeps_its_place(web, size):
    box = web.box
    asking = await box.session(call("write_file", path="a", content="b"))
    await asking.turn("an old request")
    for number in range(55):
        made = await asking.rpc.call("session/create")
        await asking.rpc.call("session/configure", **made, title=f"Task {number}")
    page = await web.paired(size, at="sessions", slow=True)
    link, rows = web.links[page], page.locator("main .list strong")
    await expect(rows).to_have_count(50)
    await expect(rows.first).to_have_text("an old request")
    await page.get_by_label("Status").select_option("Done")
    await expect(rows.first).to_have_text("Task 54")
    await button(page, "Older sessions").dblclick()
    await expect(rows).to_have_count(55)
    await rows.last.click()
    await expect(page.get_by_role("heading", name="Task 0")).to_be_visible()
    await page.go_back()
    await expect(rows.last).to_be_in_viewport()
    await expect(page.get_by_label("Status")).to_have_value("done")

    await button(page, "Clear").click()
    await page.get_by_label("Project").select_option(box.project.name)
    await expect(rows).to_have_text(["an old request"])
    await button(page, "Clear").click()
    async with link.held("replies"):
        for query in ("task", "task 54"):
            await page.get_by_label("Search all sessions").fill(query)
            await page.keyboard.press("Enter")
        await expect(page.get_by_text("Searching…")).to_be_visible()
    await expect(rows).to_have_text(["Task 54"])
    async with link.down():
        await page.get_by_label("Search all sessions").fill("request")
        await expect(page.get_by_text("Cannot reach the daemon.")).to_be_visible()
    await expect(rows).to_have_text(["an old request"])


async def test_the_keyboard_alone_finds_a_match_forks_and_deletes(web):
    session = await web.box.session("The walrus did it.")
    await session.turn("who")
    page = await web.paired("desktop")
    await press(page, page.get_by_role("link", name="Sessions", exact=True))
    await expect(page.get_by_role("heading", name="Sessions")).to_be_focused()
    await tab_to(page, page.get_by_label("Search all sessions"))
    await page.keyboard.type("walr")
    await tab_to(page, page.get_by_label("Status"))
    await page.keyboard.press("End")
    await expect(page.get_by_text("1 session.")).to_be_visible()
    await press(page, page.locator(".found"))
    await expect(page.locator(".match + .reply")).to_be_in_viewport()

    await press(page, button(page, "More actions"))
    await press(page, button(page.locator(".manage"), "Fork"))
    await expect(page.get_by_text("2 sessions.")).to_be_visible()
    await expect(page.locator(".manage")).to_have_count(0)
    await press(page, button(page, "More actions"))
    await press(page, button(page, "Delete…"))
    await expect(button(page, "Keep")).to_be_focused()
    await press(page, button(page, "Delete for good"))
    await expect(page.get_by_role("heading", name="This session was deleted.")).to_be_focused()
    assert [each["session_id"] for each in (await session.rpc.call("session/list"))["sessions"]] == [
        session.id
    ]


async def test_fork_compact_and_delete(web, size):
    box = web.box
    repository(box.project, {"a": "one\n"})
    steps = "One.", call("write_file", path="b", content="two\n"), "Two.", "A summary."
    session = await box.session(*steps, worktree=True, mode="sandbox-edit")
    await session.turn("first")
    await session.turn("second")
    page = await web.paired(size, at=f"session={session.id}", slow=True)
    link = web.links[page]

    await button(page, "Fork").last.dblclick()
    await expect(page.get_by_label("Message")).to_have_value("second")
    await expect(page.locator(".message .text, .markdown")).to_have_text(["first", "One."])
    await button(page, "More actions").click()
    await button(page, "Delete…").dblclick()
    await expect(page.get_by_role("alertdialog")).to_contain_text("This deletes “first” on every device")
    await assert_accessible(page)
    assert (len(link.sent("session/fork")), link.sent("session/delete")) == (1, [])
    await button(page, "Delete for good").dblclick()
    await expect(page.get_by_text("This session was deleted.")).to_be_visible()

    await page.go_back()
    await button(page, "More actions").click()
    await button(page, "Compact").click()
    await session.next("compaction_started")
    await button(page, "Delete…").click()
    await button(page, "Delete for good").click()
    await page.get_by_role("link", name="Review the changes").click()
    await expect(button(page, "Discard")).to_be_visible()
    await page.get_by_role("link", name="Settings").click()
    await page.get_by_label("Title").fill("  ")
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("A title cannot be blank")
