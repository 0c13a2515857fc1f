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
    server.respond = lambda _: Fail(500, "oops")
    error = await bench.failure()
    assert (error.kind, len(server.requests)) == ("unreachable", 5)
    assert bench.retries == ["mine failed (500: oops)."] * 4
    assert bench.waits == sorted(set(bench.waits))


async def test_a_closing_keep_alive_connection_is_retried_silently(bench):
    assert (await bench.step(HangUp(), "ok")).message.text == "ok"
    assert bench.retries == []


GEMINI_BAD_KEY = json.dumps([{"error": {"code": 400, "message": "API key not valid."}}]).encode()
SPENT = {"details": {"error_code": "enforced_spend_limit_reached"}}


def bad(message, status=400, **fields):
    return Fail(status, message, error=fields)


def in_stream(code, message=""):
    return sse({"type": "response.failed", "response": {"error": {"code": code, "message": message}}})


DAY = {"details": [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}, {"retryDelay": "9s"}]}
# By the error's kind, and words that its message must have.
FINAL = {
    ("unauthorized", "harness login"): [
        Fail(401, f"Incorrect key {KEY}"),
        Raw(GEMINI_BAD_KEY, "application/json", 400),
        Raw(b'{"error": {"code": 401}}', "application/json"),
    ],
    ("unauthorized", "this region"): [bad("User location is not supported for the API use.")],
    ("unauthorized", "may not use this model"): [bad("Project p does not have access to model m", 403)],
    ("bad_request", "model's name"): [Fail(404, "no model m"), bad("Model Not Exist")],
    ("bad_request", "base_url"): [Fail(308, headers={"location": "/elsewhere"})],
    ("bad_request", "Bad"): [Raw(b"<h1>Bad\xff</h1>" * 9000, "text/html", 400)],
    ("bad_request", "needs tool calls"): [bad("library/gemma:2b does not support tools")],
    ("bad_request", "refused the request"): [
        Fail(500, headers={"x-should-retry": "false"}),
        in_stream("invalid_image_url"),
        bad("tools: the number of tools exceeds the limit of 128"),
        bad("Invalid 'tools[0].name': string too long"),
        bad("Daily token limit exceeded for this key"),
        bad("[{'type': 'string_type', 'msg': 'No string', 'input': 'fix the prompt too long error'}]"),
    ],
    ("context_overflow", "too long"): [
        Fail(413),
        bad("", 500, type="exceed_context_size_error"),
        in_stream("context_length_exceeded"),
        Raw(b'{"error": "prompt too long; exceeded max context length by 9"}', "application/json", 400),
        bad("prompt is too long: 9 > 8"),
        bad("the input length exceeds the context length", 500),
        bad("The number of tokens to keep from the initial prompt is greater than the context length"),
        bad("Trying to keep the first 9000 tokens when context the overflows. It has a context length of 8"),
        bad("Please reduce the length of the messages or completion."),
        bad("The input (9 tokens) is longer than the model's context length (8 tokens)."),
        bad("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193", 422),
        bad("Invalid request: Your request exceeded model token limit: 8 (requested: 9)"),
        bad("InternalError.Algo.InvalidParameter: Range of input length should be [1, 8]"),
        bad("invalid params, context window exceeds limit (2013)"),
        sse({"base_resp": {"status_code": 2013, "status_msg": "context window exceeds limit"}}),
        bad("Prompt exceeds max length", code="1261"),
        bad("prompt token count of 9 exceeds the limit of 8"),
        bad("litellm.ContextWindowExceededError: litellm.BadRequestError"),
        bad("Requested token count exceeds the model's maximum context length of 8 tokens"),
        bad("Input is too long for requested model."),
        bad("Input prompt (35247 tokens) is too long and exceeds limit of 1000"),
        bad("Upstream request failed: decoded body exceeds 50331648 bytes"),
        bad("Input tokens exceed the configured limit of 272000 tokens."),
        bad("Prompt contains 9 tokens, too large for model with 8 maximum context length"),
    ],
    ("rate_limited", "Add credit"): [
        bad("", 429, code="insufficient_quota"),
        Fail(429, error=SPENT),
        bad("Your credit balance is too low to access the API."),
        bad("You have reached your specified API usage limits."),
        bad("Your team has either used all available credits or reached its monthly spending limit.", 403),
        bad("Insufficient balance or no resource package.", 429),
        in_stream("insufficient_quota"),
    ],
    ("rate_limited", "no quota"): [bad("Quota exceeded for metric: x, limit: 0. Please retry in 9s.", 429)],
    ("rate_limited", "Today's quota"): [Fail(429, error=DAY)],
    ("rate_limited", "60 minutes"): [Fail(429, headers={"retry-after": "3600"})],
    ("refused", "content policy"): [
        in_stream("cyber_policy"),
        in_stream("invalid_prompt", "Your prompt was flagged as potentially violating our usage policy."),
        sse({"type": "error", "error": {"message": "Output blocked by content filtering policy"}}),
        bad("The response was filtered", code="content_filter"),
        bad("m requires moderation. Your input was flagged", 403),
    ],
}


async def test_what_a_retry_cannot_fix_fails_at_once_with_the_right_advice(bench):
    for (kind, words), failures in FINAL.items():
        for failure in failures:
            error = await bench.failure(failure)
            assert (error.kind, bench.retries) == (kind, []), failure
            assert words in error.message, failure
            assert KEY not in error.message
            assert len(error.message) < 600


async def test_words_of_a_full_window_in_another_error_cause_no_compaction(bench):
    for failure in [
        bad("""error parsing tool call: raw='{"text": "context length exceeded"', err=unexpected end""", 500),
        bad("Failed to parse input at pos 12: raise Error('prompt is too long')", 500),
        bad("Too many tokens, please wait before trying again."),
    ]:
        assert (await bench.step(failure, "ok")).message.text == "ok"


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
