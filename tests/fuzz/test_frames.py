"""Fuzzes JSON-RPC frame parsing, up to the point where a handler would be called."""

import json

from hypothesis import given
from hypothesis import strategies as st

from fuzz.inputs import ODD_VALUES, damage, damaged, rounds, soup
from harness_protocol.errors import HarnessError
from harness_protocol.limits import MAX_FRAME_OUT
from harness_protocol.methods import METHODS
from harness_server.api import jsonrpc
from harness_server.common.text import parse_json

PIECES = [
    *'{}[]:,"\\ \n\0é', '{"jsonrpc":"2.0","method":"daemon/status",', '"id":', '"params":', "null", "-", "1",
    "1e999", "9" * 30, "9" * 5000, "\\ud800", "\\udc00", "\\u", "\ufeff", "[" * 70, "]" * 70,
]  # fmt: skip
CREATE = {
    "folder": "/a",
    "limits": {"steps": 1, "cost": 0.5},
    "env": {"A": "b"},
    "checks": [{"name": "a", "command": "b", "paths": ["c"]}],
    "restrictions": {"deny": ["shell"]},
    "replies": [{"text": "a", "calls": [{"tool": "a", "arguments": {}}]}],
    "client_tools": [{"name": "a", "description": "b", "schema": {"type": "object"}}],
    "mcp_servers": {
        "a": {"command": "b", "args": ["c"]},
        "b": {"url": "http://a.test", "headers": {"a": "b"}},
    },
}
REQUESTS = [
    {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    for method, params in {
        "session/create": CREATE,
        "session/send": {"session_id": "a", "text": "b", "images": [{"data": "AAAA"}], "schema": {}},
        "usage/get": {"days": ["2026-03-29T00:00:00+01:00"]},
        "initialize": {"protocol": 1, "client": {"name": "a"}, "token": "b"},
    }.items()
]


def answers(frame):
    """Returns the reply to each of a frame's requests, as if every handler echoed its params."""
    parsed, replies = jsonrpc.parse(frame), []
    for each in parsed if isinstance(parsed, list) else [parsed]:
        try:
            if isinstance(each, jsonrpc.Rejected):
                raise each.error
            reply = jsonrpc.success(each.id, jsonrpc.params_of(each, jsonrpc.method_named(each.method)))
        except HarnessError as error:
            reply = jsonrpc.failure(each.id, error)
        replies.append((each.id, reply))
    whole = jsonrpc.batch(replies)
    assert len(whole) <= MAX_FRAME_OUT
    for reply in (decoded := json.loads(whole)):
        assert "result" in reply or reply["error"]["code"] in (-32700, -32600, -32601, -32602)
    return decoded


def test_the_undamaged_requests_are_valid():
    assert [reply.get("error") for reply in answers(json.dumps(REQUESTS))] == [None] * len(REQUESTS)


@rounds(60)
@given(soup(PIECES, 12))
def test_any_text_gets_a_reply(frame):
    assert answers(frame)


@rounds(60)
@given(damage)
def test_a_damaged_request_gets_one_reply_and_spares_the_rest_of_its_batch(changes):
    for request in REQUESTS:
        _, spared = answers(json.dumps([damaged(request, changes), REQUESTS[-1] | {"id": "last"}]))
        assert (spared["id"], "result" in spared) == ("last", True)


@rounds(5)
@given(st.lists(st.sampled_from([*ODD_VALUES, "a", "a", 1]), min_size=20, max_size=20))
def test_every_method_accepts_or_rejects_any_params(values):
    for name, method in METHODS.items():
        params = dict(zip(method.params.__struct_fields__, values, strict=False))
        [reply] = answers(json.dumps({"jsonrpc": "2.0", "id": name, "method": name, "params": params}))
        assert reply["id"] == name


@rounds(40)
@given(soup(["\\\\", "\\ud83d", "\\uDE00", "\\uD800", "\\u0041", "ud800", "\\n", "é"], 6))
def test_escapes_parse_as_in_python_except_lone_surrogates(text):
    halves = json.loads(f'"{text}"').encode("utf-16", "surrogatepass")
    assert parse_json(f'"{text}"') == halves.decode("utf-16", "replace")
