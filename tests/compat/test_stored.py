"""Today's daemon opens the home that each release wrote, and goes on."""

import json
import os
import sqlite3
from contextlib import closing

import msgspec
import pytest

import harness
from compat.fill_home import LEDGER
from compat.homes import DATABASES, DEVICE_TOKEN, STORED, is_full, unpack
from harness_protocol import VERSION
from harness_protocol.events import EVENT_TYPES
from harness_server.store import metadata
from support.model_server import ModelServer, call
from support.repos import git
from support.subagents import outputs

HOMES = sorted(path.parent.name for path in STORED.glob("*/home.json"))
full_homes = pytest.mark.parametrize("name", list(filter(is_full, HOMES)))
# Version 0.1.0 had no rewind.
LATER_HOMES = [name for name in HOMES if name not in ("0.1.0", "0.1.0-full")]


def like(found, kept):
    """`found` without the fields that have been added since `kept` was written."""
    if isinstance(found, dict) and isinstance(kept, dict):
        return {name: like(found[name], kept[name]) for name in kept if name in found}
    if isinstance(found, list) and isinstance(kept, list) and len(found) == len(kept):
        return [like(*pair) for pair in zip(found, kept, strict=True)]
    return found


def added(box, kept):
    """The messages that the last request adds to the release's last request, which it must repeat."""
    old, new = kept["request"], box.model.requests[-1].body
    history = "input" if "input" in old else "messages"
    for part in ("model", "tools", "system", "instructions"):
        assert new.get(part) == old.get(part)
    assert new[history][: len(old[history])] == old[history]
    return new[history][len(old[history]) :]


async def attach(rpc, kept):
    return await rpc.attach(kept["info"]["session_id"], after=kept["info"]["last_seq"])


@pytest.fixture(params=HOMES)
def name(request):
    return request.param


@pytest.fixture
def side_model():
    with ModelServer() as server:
        server.script("Stirred.")
        yield server


@pytest.fixture
def home(name, side_model, own_box):
    return unpack(name, own_box, side_model)


def test_this_version_has_left_a_home():
    assert VERSION in HOMES, "run `make stored-home`"


async def test_all_that_was_stored_is_found_whole(own_box, home):
    rpc, folder = await own_box.rpc(), str(own_box.project)
    listed = {info["session_id"]: info for info in (await rpc.call("session/list"))["sessions"]}
    assert len(listed) == len(home["sessions"])
    async with harness.connect(home=own_box.home) as client:
        for kept in home["sessions"].values():
            session_id = kept["info"]["session_id"]
            # A turn that was running has moved on since the daemon started.
            if kept["info"]["status"] != "running":
                assert like(listed[session_id], kept["info"]) == kept["info"]
            events = (await rpc.log(session_id))[: len(kept["events"])]
            assert like(events, kept["events"]) == kept["events"]
            if title := kept["info"]["title"]:
                found = await client.search(title.rstrip("…"))
                assert session_id in [each.session.session_id for each in found]
            # The API skips what it cannot read.
            parsed = await (await client.session(session_id)).events(after=0)
            assert [each.seq for each in parsed[: len(events)]] == [each["seq"] for each in events]

    assert like((await rpc.call("grant/list"))["grants"], home["grants"]) == home["grants"]
    for subject, tool, action in (("menu.txt", "edit_file", "allow"), ("private/a", "read_file", "deny")):
        ruling = await rpc.call("permissions/explain", folder=folder, tool=tool, subject=subject)
        assert ruling["action"] == action
    assert (await rpc.call("trust/get", folder=folder))["trusted"]
    assert (await rpc.call("memory/get", folder=folder, name="oven"))["text"] == "The oven runs hot.\n"
    for word in ("oven", "potatoes"):
        assert (await rpc.call("memory/search", folder=folder, query=word))["hits"]
    phone = await own_box.socket()
    greeting = await phone.call("initialize", token=DEVICE_TOKEN, protocol=1, client={"name": "test"})
    assert greeting["role"] == "approver"


async def test_every_session_goes_on(own_box, home):
    box, rpc = own_box, await own_box.rpc()

    kept = home["sessions"]["waiting"]
    session = await attach(rpc, kept)
    [approval] = (await rpc.call("approval/list", session_id=session.id))["approvals"]
    box.model.script("It costs 5.")
    await rpc.call("approval/resolve", approval_id=approval["approval_id"], decision="allow")
    assert (await session.stopped())["stop_reason"] == "done"
    [result] = session.all("tool_result")
    assert result["status"] == "ok", result["output"]
    assert (box.project / "prices.txt").read_text() == "soup 5\n"
    thought, edit, result = added(box, kept)[:3]
    assert thought["encrypted_content"].startswith("sealed-")
    assert (edit["name"], edit["call_id"]) == ("edit_file", result["call_id"])

    kept = home["sessions"]["compacted"]
    session = await attach(rpc, kept)
    box.model.script("Yes.")
    assert (await session.turn("Any salt?"))["stop_reason"] == "done"
    answer, question = added(box, kept)
    assert (answer["content"], question["content"].endswith("Any salt?")) == ("An hour.", True)
    assert b"The soup takes leeks." in box.model.requests[-1].raw

    kept = home["sessions"]["finished"]
    session = await attach(rpc, kept)
    assert (await session.send("Translate the menu.", key="first"))["seq"] < kept["info"]["last_seq"]
    # It needs no approval under the grant, and no new read, since the file is as the model knew it.
    box.model.script(call("write_file", path="menu.txt", content="Zwiebelsuppe\n"), "Done.")
    assert (await session.turn("Now in German."))["stop_reason"] == "done"
    answer, question = map(json.dumps, added(box, kept)[:2])
    assert ("in French now" in answer, "Now in German." in question) == (True, True)
    for text in ("Zwiebelsuppe\n", "soupe à l'oignon\n"):
        assert (box.project / "menu.txt").read_text() == text
        await session.call("undo")
    assert (box.project / "menu.txt").read_text() == "soup\n"


@full_homes
async def test_an_interrupted_turn_ends_without_running_its_command_again(own_box, home, side_model):
    session = await attach(await own_box.rpc(), home["sessions"]["interrupted"])
    # Whether the daemon resumes it or pauses it depends on how long ago it stopped.
    if (stop := await session.stopped())["type"] == "turn_paused":
        await session.call("resume")
        stop = await session.stopped()
    assert stop["stop_reason"] == "done"
    assert session.all("assistant_message")[-1]["text"] == "Stirred."
    assert (own_box.project / "pot.txt").read_text() == "stirred\n"
    assert side_model.requests[-1].headers["Authorization"] == "Bearer made-up-key"


@full_homes
async def test_checkpoints_undo_and_redo_and_a_sessions_grant_holds(own_box, home):
    box, rpc = own_box, await own_box.rpc()
    session = await attach(rpc, home["sessions"]["changed"])

    def files():
        paths = (box.project / name for name in ("stock.txt", "pantry.txt", "orders.txt"))
        return {path.stem: path.read_text() for path in paths if path.exists()}

    for method, expected in (
        ("redo", {"pantry": "leeks\n", "orders": "salt\n"}),
        ("undo", {"pantry": "leeks\n"}),
        ("undo", {"stock": "leeks\n"}),
        ("undo", {}),
        ("redo", {"stock": "leeks\n"}),
    ):
        await session.call(method)
        assert files() == expected
    await session.call("rewind", turn=1)
    assert files() == {}
    await session.call("redo")

    move = call("shell", command="mv stock.txt pantry.txt")
    assert (await (await box.session(move, mode="ask")).turn())["stop_reason"] == "awaiting_human"
    box.model.script(move, "Moved again.")
    assert (await session.turn())["stop_reason"] == "done"
    assert files() == {"pantry": "leeks\n"}


@pytest.mark.parametrize("name", LATER_HOMES)
async def test_a_rewind_is_taken_back_and_a_large_file_is_restored(own_box, home):
    box = own_box
    session = await attach(await box.rpc(), home["sessions"]["rewound"])
    await session.call("redo")
    assert (box.project / "jar.txt").read_text() == "tips\n"
    box.model.script("Plenty.")
    await session.turn("How much?")
    assert b"Filled the jar." in box.model.requests[-1].raw
    assert (await session.rpc.error("session/undo", session_id=session.id)).kind == "uncertain"
    await session.call("rewind", turn=1, uncertain="restore")
    assert (box.project / "ledger.txt").read_text() == LEDGER


@full_homes
async def test_a_worktree_goes_on_and_is_merged(own_box, home):
    box, rpc = own_box, await own_box.rpc()
    session = await attach(rpc, home["sessions"]["worktree"])
    diff = await rpc.call("worktree/diff", session_id=session.id)
    assert (diff["paths"], diff["conflicts"]) == (["hours.txt", "open.sh"], {})
    assert "-Mon 9\n+Mon closed\n" in diff["diff"]

    box.model.script(call("shell", command="git diff hours.txt | grep Mon > note.txt"), "Noted.")
    assert (await session.turn())["stop_reason"] == "done"
    assert not (box.project / "note.txt").exists()

    await rpc.call("worktree/accept", session_id=session.id)
    assert (box.project / "hours.txt").read_text() == "Mon closed\nTue 9\nWed 10\nThu 9\nFri 8\n"
    assert (box.project / "note.txt").read_text() == "-Mon 9\n+Mon closed\n"
    assert os.access(box.project / "open.sh", os.X_OK)

    path = home["sessions"]["worktree"]["info"]["worktree"]
    assert path in git(box.project, "worktree", "list")
    await session.call("delete")
    assert path not in git(box.project, "worktree", "list")


@full_homes
async def test_a_waiting_subagent_is_answered_and_reports_to_its_parent(own_box, home):
    box, rpc = own_box, await own_box.rpc()
    parent = await attach(rpc, home["sessions"]["parent"])
    finished, waiting = (home["sessions"][f"{each}_child"]["info"] for each in ("finished", "waiting"))
    children = (await rpc.call("session/list", parent_id=parent.id))["sessions"]
    assert {each["session_id"] for each in children} == {finished["session_id"], waiting["session_id"]}

    [approval] = (await rpc.call("approval/list", session_id=waiting["session_id"]))["approvals"]
    box.model.script("The sign is made.", "The shop is ready.")
    await rpc.call("approval/resolve", approval_id=approval["approval_id"], decision="allow")
    assert (await parent.next("turn_ended"))["stop_reason"] == "done"
    assert (box.project / "sign.txt").read_text() == (box.project / "hours.txt").read_text()
    [(status, report)] = outputs(parent)
    assert (status, "The sign is made." in report) == ("ok", True)
    assert b"Soup costs 4." in box.model.requests[-1].raw


@full_homes
def test_a_recorded_case_replays(box, name):
    assert "the same" in box.cli("eval", "replay", str(STORED / name / "case.json")).stdout


def test_every_stored_metadata_field_belongs_to_its_events_type(own_box, home):
    with closing(sqlite3.connect(own_box.state / DATABASES[0])) as db:
        rows = db.execute("SELECT type, private FROM events WHERE private IS NOT NULL").fetchall()
    assert rows
    for tag, stored in rows:
        decoded = msgspec.json.decode(stored, type=metadata.TYPE_FOR[EVENT_TYPES[tag]])
        assert json.loads(msgspec.json.encode(decoded)) == json.loads(stored)
