"""Today's daemon opens the home that each release wrote, and goes on."""

import json

import pytest

import harness
from compat.homes import DEVICE_TOKEN, STORED, unpack
from harness_protocol import VERSION
from support.model_server import call

VERSIONS = sorted(path.parent.name for path in STORED.glob("*/home.json"))


def like(found, kept):
    """`found` without the fields that have been added since `kept` was written."""
    if isinstance(found, dict) and isinstance(kept, dict):
        return {name: like(found[name], kept[name]) for name in kept if name in found}
    if isinstance(found, list) and isinstance(kept, list) and len(found) == len(kept):
        return [like(*pair) for pair in zip(found, kept, strict=True)]
    return found


def added(box, kept):
    """What the last request has beyond the last one of the release, which it must repeat."""
    old, new = kept["request"], box.model.requests[-1].body
    history = "input" if "input" in old else "messages"
    for part in ("model", "tools", "system", "instructions"):
        assert new.get(part) == old.get(part)
    assert new[history][: len(old[history])] == old[history]
    return new[history][len(old[history]) :]


async def attach(rpc, kept):
    return await rpc.attach(kept["info"]["session_id"], after=kept["info"]["last_seq"])


@pytest.fixture(params=VERSIONS)
def home(request, own_box):
    return unpack(request.param, own_box)


def test_this_version_has_left_a_home():
    assert VERSION in VERSIONS, "run `make stored-home`"


async def test_all_that_was_stored_is_found_whole(own_box, home):
    rpc, folder = await own_box.rpc(), str(own_box.project)
    listed = {info["session_id"]: info for info in (await rpc.call("session/list"))["sessions"]}
    assert len(listed) == len(home["sessions"])
    async with harness.connect(home=own_box.home) as client:
        for kept in home["sessions"].values():
            session_id = kept["info"]["session_id"]
            assert like(listed[session_id], kept["info"]) == kept["info"]
            events = (await rpc.call("session/events", session_id=session_id, after=0))["events"]
            assert like(events, kept["events"]) == kept["events"]
            # The API passes over what it cannot read.
            assert len(await (await client.session(session_id)).events(after=0)) == len(events)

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
    [approval] = (await rpc.call("approval/list"))["approvals"]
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
