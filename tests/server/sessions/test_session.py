import asyncio
import base64
import json
import threading

import pytest
from websockets.exceptions import ConnectionClosed

from support.model_server import Reply, call, sse

MIB = 1024 * 1024


async def test_subscribers_that_join_at_any_moment_see_no_gap_or_repeat(box):
    session = await box.session(*[call("list_files")] * 60, "done")
    clients = [await box.rpc() for _ in range(12)]
    await session.send()
    joined = []
    for client in clients:
        after = len(session.events) // 2
        joined.append((after, await client.attach(session.id, after)))
        await session.next("tool_result")
    await session.stopped()
    for after, watcher in joined:
        await watcher.stopped()
        assert watcher.events == session.events[after:]


async def test_a_late_subscriber_gets_the_text_in_flight(box):
    hold = threading.Event()
    session = await box.session(Reply("héllo 🙂 wörld, again", hold=hold))
    await session.send()
    await session.rpc.until(lambda: session.deltas("text"))
    late = await (await box.rpc()).attach(session.id)
    await late.rpc.until(lambda: late.deltas("text"))
    hold.set()
    await late.stopped()
    text = ""
    for delta in late.deltas("text"):
        assert delta["offset"] == len(text)
        text += delta["text"]
    assert text == "héllo 🙂 wörld, again"


async def test_unsubscribing_stops_the_events(box):
    session = await box.session("ok")
    other = await (await box.rpc()).attach(session.id, 2)
    await other.call("unsubscribe")
    await session.turn()
    await other.call("get")
    assert other.rpc.notifications == []


async def test_a_client_that_never_reads_is_dropped_and_can_resume(box):
    session = await box.session(*["x" * 500_000] * 12)
    stuck = await (await box.rpc(max_queue=1)).attach(session.id)
    stuck.rpc.socket.transport.pause_reading()
    clients = (await session.rpc.call("daemon/status"))["clients"]
    for _ in range(12):
        assert (await session.turn())["stop_reason"] == "done"
    async with asyncio.timeout(30):
        while (await session.rpc.call("daemon/status"))["clients"] >= clients:
            await asyncio.sleep(0.05)
    stuck.rpc.socket.transport.resume_reading()
    with pytest.raises(ConnectionClosed) as closed:
        await stuck.rpc.until(lambda: False)
    assert "after" in closed.value.rcvd.reason
    resumed = await (await box.rpc()).attach(session.id, stuck.events[-1]["seq"])
    await resumed.rpc.until(lambda: resumed.events[-1:] == session.events[-1:])
    assert stuck.events + resumed.events == session.events


async def test_paging_gives_the_tail_first_and_older_pages_on_demand(box):
    session = await box.session(*[call("list_files")] * 5, "done")
    await session.turn()

    async def seqs(**params):
        return [event["seq"] for event in (await session.call("events", **params))["events"]]

    assert await seqs(limit=3) == [26, 27, 28]
    assert await seqs(before=24, limit=3) == [21, 22, 23]
    assert await seqs(after=0, limit=2) == [1, 2]
    assert await seqs(after=3, before=6) == [4, 5]
    assert await seqs(after=28) == await seqs(before=1) == []
    assert (await session.call("events"))["events"] == session.events


async def test_an_event_too_large_for_a_frame_is_a_blob(box):
    text = "\x01é" * MIB
    session = await box.session(text)
    await session.turn()
    (short,) = session.all("assistant_message")
    whole, size = b"", 1
    while len(whole) < size:
        part = await session.rpc.call(
            "blob/read", session_id=session.id, blob_id=short["whole_blob_id"], offset=len(whole)
        )
        whole, size = whole + base64.b64decode(part["data"]), part["size"]
    assert json.loads(whole)["text"] == "".join(delta["text"] for delta in session.deltas("text")) == text


async def test_any_text_is_stored_sent_and_resumed(own_box):
    odd = "nul\0 esc\x1b[2J \u2028 \uffff \U0010ffff '\"; DROP TABLE events; -- {folder} %s"
    (own_box.project / "caf\udce9.txt").write_bytes(b"\xff\xfe\x00\xd8 \xed\xa0\x80")
    arguments = '{"path": "\\ud800\\u0000", "n": ' + "9" * 400 + ', "deep": ' + "[" * 500 + "]" * 500 + "}"
    function = {"name": "\ud83d", "arguments": arguments}
    delta = {"content": odd + "\ud83d", "tool_calls": [{"index": 0, "id": "\0", "function": function}]}
    raw = sse(
        json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]}), "[DONE]"
    )
    reads = [
        call("list_files"),
        call("search", pattern="."),
        call("shell", command="cat caf*; ls; printf '\\0'"),
    ]
    session = await own_box.session(raw, Reply(calls=reads), "ok", "still fine", mode="full-access")
    assert (await session.turn(odd + "\udc00"))["stop_reason"] == "done"
    assert session.all("user_message")[0]["text"] == odd + "\ufffd"
    again = await own_box.restart(session)
    assert (await again.turn())["stop_reason"] == "done"
    assert again.events[: len(session.events)] == session.events


async def test_a_repeated_key_stores_nothing_even_after_a_restart(own_box):
    session = await own_box.session("ok", key="create-1")
    first = await session.send("once", key="send-1")
    await session.stopped()
    session = await own_box.restart(session)
    assert await session.rpc.call("session/create", key="create-1") == {"session_id": session.id}
    assert await session.send("once", key="send-1") == first
    assert len((await session.call("events"))["events"]) == 8
    assert len((await session.rpc.call("session/list"))["sessions"]) == 1


async def test_the_same_key_from_many_clients_at_once_stores_one(box):
    box.model.script("ok")
    clients = [await box.rpc() for _ in range(8)]
    (session_id,) = {
        r["session_id"] for r in await asyncio.gather(*(c.call("session/create", key="k") for c in clients))
    }
    sent = await asyncio.gather(
        *(c.call("session/send", session_id=session_id, text="hi", key="k") for c in clients)
    )
    assert len({each["message_id"] for each in sent}) == 1


async def test_listing_pages_filters_and_notifies(box):
    rpc = await box.rpc()
    assert await rpc.call("session/list") == {"sessions": [], "cursor": None}
    folders = [str(box.project), None, str(box.project)]
    ids = [(await rpc.call("session/create", folder=folder))["session_id"] for folder in folders]
    first = await rpc.call("session/list", limit=2)
    rest = await rpc.call("session/list", cursor=first["cursor"])
    assert [info["session_id"] for info in first["sessions"] + rest["sessions"]] == ids[::-1]
    here = await rpc.call("session/list", folder=f"{box.project}/")
    assert [info["session_id"] for info in here["sessions"]] == [ids[2], ids[0]]
    await rpc.call("session/configure", session_id=ids[0], title="Mine")
    assert rpc.received("session/changed")[-1]["title"] == "Mine"


@pytest.mark.parametrize("api", ["chat", "anthropic"])
async def test_a_fork_from_any_event_is_idle_runs_nothing_and_goes_on(box, api):
    box.configure(api=api)
    batch = Reply("hm", [call("list_files"), call("shell", command="echo ran >> effects")], thinking="deep")
    session = await box.session(batch, "done")
    await session.turn()
    await session.answer("allow")
    await session.stopped()
    box.model.respond = lambda request: "forked"
    for seq in range(1, len(session.events) + 1):
        copy = await session.rpc.attach((await session.call("fork", seq=seq))["session_id"])
        await copy.next("session_forked")
        assert [e | {"session_id": session.id} for e in copy.events[:seq]] == session.events[:seq]
        assert (await copy.call("get"))["status"] == "idle"
        assert (await copy.turn("on"))["stop_reason"] == "done"
        sent = box.model.requests[-1].raw
        calls, results = (
            (b'"tool_use"', b'"tool_result"') if api == "anthropic" else (b'"arguments"', b'"tool_call_id"')
        )
        assert sent.count(calls) == sent.count(results) == len(copy.all("tool_call"))
    assert (box.project / "effects").read_text() == "ran\n"
    assert (await session.rpc.call("approval/list"))["approvals"] == []
    assert (await session.rpc.error("session/fork", session_id=session.id, seq=999)).code == -32602


async def test_delete_removes_a_waiting_session_and_spares_its_fork(box):
    session = await box.session(call("shell", command="touch x"), "ok")
    await session.turn()
    copy = await session.rpc.attach((await session.call("fork"))["session_id"])
    await session.rpc.call("approval/subscribe")
    await session.call("delete")
    assert session.rpc.received("approval/changed")[-1]["decision"] == "cancelled"
    assert session.rpc.received("session/changed")[-1]["deleted"]
    for method in ("get", "events", "cancel", "delete", "subscribe", "fork"):
        assert (await session.rpc.error(f"session/{method}", session_id=session.id)).code == -32004
    await copy.next("session_forked")
    assert (await copy.turn())["stop_reason"] == "done"
