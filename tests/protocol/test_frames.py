import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

MIB = 1024 * 1024


def request(method="daemon/status", id=1, **more):
    return {"jsonrpc": "2.0", "id": id, "method": method, **more}


@pytest.mark.parametrize(
    ("frame", "code", "id", "words"),
    [
        ("{", -32700, None, "truncated"),
        ("", -32700, None, "JSON"),
        ('{"id": NaN}', -32700, None, "malformed"),
        ('{"jsonrpc": "2.0", "id": 1e999, "method": "x"}', -32700, None, "range"),
        (b"{}", -32600, None, "text frames"),
        ("3", -32600, None, "object"),
        ("[]", -32600, None, "batch"),
        (json.dumps([request()] * 101), -32600, None, "100"),
        ({"id": 7, "method": "daemon/status"}, -32600, 7, "jsonrpc"),
        ({"jsonrpc": "2.0", "method": 1}, -32600, None, "method"),
        (request(id=True), -32600, None, "id"),
        (request(id={}), -32600, None, "id"),
        (request(id="x" * 5000), -32600, None, "id"),
        (request(params="x"), -32600, 1, "params"),
        (request(params=[]), -32602, 1, "by name"),
        (request("session/lst", id="a"), -32601, "a", "session/list"),
        (request("x" * 2 * MIB), -32601, 1, "rpc.discover"),
        (request("session/get", params={}), -32602, 1, "session_id"),
        (request("session/get", params={"session_id": "a", "extra": None}), -32602, 1, "extra"),
        (request("session/get", params={"session_id": "a", "": 1}), -32602, 1, "not a param"),
        (request("session/get", params={"session_id": 1}), -32602, 1, "session_id"),
        (request("session/get", params={"session_id": "\ud800"}), -32004, 1, "no session"),
        (request("session/create", params={"mode": "yolo"}), -32602, 1, "full-access"),
        (request("session/create", params={"limits": {"step": 1}}), -32602, 1, "step"),
        (request("session/create", params={"folder": "relative"}), -32602, 1, "absolute"),
        (request("session/create", params={"folder": "/no/such"}), -32602, 1, "/no/such"),
        (request("session/create", params={"model": "bare"}), -32602, 1, "provider/model"),
        (request("session/create", params={"model": "who/m"}), -32602, 1, "who"),
        (request("session/create", params={"tools": ["rm"]}), -32602, 1, "read_file"),
        (request("session/create", params={"env": {"A=B": ""}}), -32602, 1, "A=B"),
        (request("session/list", params={"cursor": "x"}), -32602, 1, "cursor"),
        (request("session/events", params={"session_id": "a", "after": 2**70}), -32602, 1, "after"),
        (request(params={"a": json.loads("[" * 63 + "]" * 63)}), -32600, 1, "nesting"),
        ("[" * 200_000, -32600, None, "nesting"),
    ],
    ids=lambda value: repr(value)[:40],
)
async def test_a_bad_frame_gets_one_clear_error_and_the_connection_lives(box, frame, code, id, words):
    rpc = await box.rpc()
    reply = await rpc.exchange(frame)
    assert (reply["jsonrpc"], reply["id"], reply["error"]["code"]) == ("2.0", id, code)
    assert words in reply["error"]["message"]
    assert reply["error"]["data"]["kind"]
    assert (await rpc.call("daemon/status"))["pid"] == box.address["pid"]


async def test_a_batch_answers_its_requests_in_order_and_not_its_notifications(box):
    rpc = await box.rpc()
    create = {"jsonrpc": "2.0", "method": "session/create"}
    replies = await rpc.exchange([create, request("session/list", 1), 5, request("nope", None)])
    assert [(each["id"], each.get("error", {}).get("code")) for each in replies] == [
        (1, None),
        (None, -32600),
        (None, -32601),
    ]
    assert len(replies[0]["result"]["sessions"]) == 1
    await rpc.socket.send(json.dumps([create, {"jsonrpc": "2.0", "method": "nope"}]))
    assert len((await rpc.call("session/list"))["sessions"]) == 2


async def test_a_batch_of_large_results_still_fits_a_frame(box):
    session = await box.session("ok")
    await session.turn("x" * 600_000)
    page = request("session/events", params={"session_id": session.id})
    replies = await session.rpc.exchange([page, page | {"id": 2}])
    assert sorted(each.get("error", {}).get("data", {}).get("kind", "") for each in replies) == [
        "",
        "result_too_large",
    ]


async def test_null_stands_for_an_optional_param_left_out(box):
    session = await box.session("ok")
    assert (await session.turn(delivery=None, images=None, key=None))["stop_reason"] == "done"


async def test_nothing_works_before_a_valid_initialize(box):
    rpc = await box.socket()
    hello = {"protocol": 1, "client": {"name": "t"}}
    assert (await rpc.error("session/list")).code == -32002
    assert (await rpc.error("rpc.discover")).code == -32002
    for token in ({}, {"token": ""}, {"token": "é"}, {"token": box.token[:-1]}):
        assert (await rpc.error("initialize", **hello, **token)).code == -32002
    assert (
        await rpc.error("initialize", **hello | {"protocol": 2}, token=box.token)
    ).kind == "unsupported_protocol"
    assert (await rpc.error("session/list")).code == -32002
    greeting = await rpc.call("initialize", **hello, token=box.token)
    assert (greeting["protocol"], greeting["role"], greeting["version"]) == (
        1,
        "owner",
        box.address["version"],
    )
    assert (await rpc.error("initialize", **hello, token=box.token)).code == -32005


async def closing(rpc):
    with pytest.raises(ConnectionClosed) as closed:
        await rpc.socket.recv()
    return closed.value.rcvd


async def test_a_connection_that_never_initializes_is_closed(box):
    rpc, silent = await box.rpc(), await box.socket()
    assert "initialize within 5 s" in (await closing(silent)).reason
    assert await rpc.call("daemon/status")


async def test_a_foreign_origin_is_refused_at_the_handshake(box):
    with pytest.raises(InvalidStatus) as refused:
        await box.socket(origin="https://evil.example")
    assert (refused.value.response.status_code, b"Origin" in refused.value.response.body) == (403, True)
