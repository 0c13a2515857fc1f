"""Retries, and the user's error message when they do not help."""

import json
import socket

import pytest

from harness_protocol.errors import InvalidParams
from support.model_bench import KEY, chunk, fragment
from support.model_server import Fail, HangUp, Raw, Reply, call, sse

CALL_ITEM = {"type": "function_call", "call_id": "c", "name": "t"}
HALF_A_CALL = {
    "chat": [chunk(content="so"), fragment('{"a": ', "t", id="c")],
    "responses": [
        {"type": "response.output_text.delta", "delta": "so"},
        {"type": "response.output_item.added", "item": CALL_ITEM},
        {"type": "response.function_call_arguments.delta", "delta": '{"a": '},
    ],
    "anthropic": [
        {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "c", "name": "t"}},
        {"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": '{"a": '}},
    ],
}
ENDINGS = {
    "the end": lambda *events: sse(*events),
    "a broken connection": lambda *events: sse(*events, drop=True),
    "[DONE]": lambda *events: sse(*events, "[DONE]"),
    "half an event": lambda *events: sse(*events, b'data: {"cho'),
    "a nested error": lambda *events: sse(*events, {"error": {"type": "overloaded_error"}}, "[DONE]"),
    "a flat error": lambda *events: sse(*events, {"type": "error", "code": 502, "message": "oops"}),
    "an error in plain text": lambda *events: sse(*events, b"event: error\ndata: oops\n\n"),
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
async def test_half_a_call_is_dropped_and_the_request_repeated(bench, api, server, ending):
    reply = await bench.step(ending(b": ping\n\n", *HALF_A_CALL[api]), "ok")
    assert (reply.message.text, reply.message.calls, len(bench.retries)) == ("ok", (), 1)
    assert bench.deltas == [("text", "o"), ("text", "k")]
    assert server.requests[0].raw == server.requests[1].raw


async def test_keep_alives_are_not_content(bench, api):
    bench.use(api=api, idle_timeout=0.1, retries=1)
    pings = sse(repeat=sse(b": ping\n\n", {"type": "ping"}, chunk(content="")).data)
    error = await bench.failure(pings, pings)
    assert bench.retries == ["mine sent no content for 0.1 s."]
    assert error.kind == "unreachable"
    assert "idle_timeout" in error.message


async def test_retries_back_off_and_run_out(bench, server):
    server.respond = lambda _: Fail(503, "busy")
    error = await bench.failure()
    assert (error.kind, len(server.requests)) == ("unreachable", 5)
    assert bench.retries == ["mine failed (503: busy)."] * 4
    assert bench.waits == sorted(set(bench.waits))


@pytest.mark.parametrize(
    ("failure", "wait"),
    [
        (Fail(429, headers={"retry-after": "7"}), 7),
        (Fail(529, headers={"retry-after-ms": "1500", "retry-after": "2"}), 1.5),
        (Fail(429, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}), 0),
        (Fail(400, headers={"retry-after": "1", "x-should-retry": "true"}), 1),
        (Fail(408, headers={"retry-after": "nan"}), pytest.approx(0.45, abs=0.06)),
    ],
)
async def test_retry_after_sets_the_wait(bench, failure, wait):
    await bench.step(failure, "ok")
    assert bench.waits == [wait]


async def test_a_closing_keep_alive_connection_is_retried_silently(bench):
    assert (await bench.step(HangUp(), "ok")).message.text == "ok"
    assert bench.retries == []


GEMINI_BAD_KEY = json.dumps([{"error": {"code": 400, "message": "API key not valid."}}]).encode()
OVERFLOW = {"code": "context_length_exceeded"}
SPENT = {"details": {"error_code": "enforced_spend_limit_reached"}}


@pytest.mark.parametrize(
    ("failure", "kind", "words"),
    [
        (Fail(401, f"Incorrect key {KEY}"), "unauthorized", "harness login"),
        (Raw(GEMINI_BAD_KEY, "application/json", 400), "unauthorized", "API key not valid"),
        (Fail(404, "no model m"), "bad_request", "model's name"),
        (Fail(308, headers={"location": "/elsewhere"}), "bad_request", "base_url"),
        (Raw(b"<h1>Bad\xff</h1>" * 9000, "text/html", 400), "bad_request", "Bad"),
        (Fail(500, "image input is not supported"), "bad_request", "images = false"),
        (Fail(500, headers={"x-should-retry": "false"}), "bad_request", "500"),
        (Fail(400, "prompt is too long: 9 > 8"), "context_overflow", "too long"),
        (Fail(500, error={"type": "exceed_context_size_error"}), "context_overflow", "too long"),
        (Fail(413), "context_overflow", "too long"),
        (sse({"type": "response.failed", "response": {"error": OVERFLOW}}), "context_overflow", "too long"),
        (Raw(b'{"error": {"code": 401}}', "application/json"), "unauthorized", "401"),
        (Fail(429, error={"code": "insufficient_quota"}), "rate_limited", "credit"),
        (Fail(429, error=SPENT), "rate_limited", "spending limit"),
        (Fail(429, headers={"retry-after": "3600"}), "rate_limited", "60 minutes"),
    ],
)
async def test_what_a_retry_cannot_fix_fails_at_once(bench, failure, kind, words):
    error = await bench.failure(failure)
    assert (error.kind, bench.retries) == (kind, [])
    assert words in error.message
    assert KEY not in error.message
    assert len(error.message) < 600


async def test_a_web_page_is_not_a_reply(bench, api):
    bench.use(api=api, retries=0)
    error = await bench.failure(Raw(b"<html>Welcome</html>", "text/html"))
    assert error.kind == "bad_stream"
    assert "base_url" in error.message


async def test_a_dead_server_is_named_without_its_password(bench):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}/v1"
        bench.use(base_url=f"http://me:secret@{address}", retries=1)
        error = await bench.failure()
    assert (error.kind, len(bench.retries)) == ("unreachable", 1)
    assert f"http://{address}" in error.message


@pytest.mark.parametrize("key", [None, " ", "sk-two\nlines", "sk-“quoted”"])
async def test_a_missing_or_mangled_key_is_never_sent(bench, server, key):
    bench.use(api_key_env="MY_KEY")
    bench.key = key
    error = await bench.failure()
    assert (error.kind, server.requests, server.lookups) == ("no_credentials", [], [])
    assert "harness login" in error.message
    assert "sk-" not in error.message


async def test_a_model_needs_its_provider(bench):
    bench.model = "qwen3"
    with pytest.raises(InvalidParams, match="provider/model"):
        await bench.open()


async def test_reasoning_that_the_server_no_longer_accepts_is_left_out_from_then_on(bench, server):
    bench.use(api="anthropic")
    await bench.step(Reply(calls=[call("t")], thinking="old"))
    stale = Fail(400, "Invalid `signature` in `thinking` block")
    await bench.step(stale, Reply(calls=[call("t")], thinking="new"))
    await bench.step("ok")
    assert b'"old"' not in server.requests[-1].raw
    assert b'"new"' in server.requests[-1].raw
    assert (await bench.failure(stale, stale)).kind == "bad_request"


async def test_loopback_ignores_the_proxy_variables(bench, server, monkeypatch):
    # Through a proxy, the path would be a whole URL, which the server answers with a 404.
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, server.url.removesuffix("/v1"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert (await bench.step("ok")).message.text == "ok"
