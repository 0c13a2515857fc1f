"""Reading replies, from well-behaved servers and from odd ones."""

import asyncio
import json
import threading

import msgspec
import pytest

from harness_protocol.values import Usage
from harness_server.providers.conversation import Call, UserMessage
from support import model_server as script
from support.model_bench import chunk, fragment
from support.model_server import Raw, Reply, call, sse

STOP = chunk("stop")


def made(reply):
    return [(each.tool, each.arguments) for each in reply.message.calls]


def anthropic_end(reason, **delta):
    return {"type": "message_delta", "delta": {"stop_reason": reason, **delta}}, {"type": "message_stop"}


def anthropic_block(**block):
    return {"type": "content_block_start", "index": 0, "content_block": block}


async def test_a_reply_streams_and_comes_back_whole(bench, api):
    reply = await bench.step(Reply("abcd", [call("a", x=1), call("b")], thinking="hm", usage=(30, 7)))
    assert bench.deltas == [("thinking", "h"), ("thinking", "m"), ("text", "ab"), ("text", "cd")]
    assert (reply.message.text, reply.thinking, reply.usage) == ("abcd", "hm", Usage(30, 7))
    assert made(reply) == [("a", {"x": 1}), ("b", {})]
    assert (reply.cost, reply.more, reply.warnings) == (None, False, ())


async def test_cancelling_closes_the_response(bench, api, server):
    received = asyncio.Event()
    bench.delta = lambda kind, text: received.set()
    step = asyncio.create_task(bench.step(Reply("abcd", hold=threading.Event())))
    await received.wait()
    step.cancel()
    await asyncio.wait([step])
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 20)
    assert (await bench.step("again")).message.text == "again"


A, B = '{"n": 1}', '{"n": 2}'
TWO_CALLS = {
    "both at index 0": [fragment(A, "t", index=0, id="a"), fragment(B, "t", index=0, id="b")],
    "no ids": [fragment(A, "t", index=0), fragment(B, "t", index=1)],
    "no index": [fragment(A, "t", id="a"), fragment(B, "t", id="b")],
    "no ids and no index": [fragment(A, "t"), fragment(B, "t")],
    "one id for both": [fragment(A, "t", index=0, id="a"), fragment(B, "t", index=1, id="a")],
    "objects for arguments": [fragment({"n": 1}, "t", index=0), fragment({"n": 2}, "t", index=1)],
    "a finish after each": [fragment(A, "t", index=0), chunk("tool_calls"), fragment(B, "t", index=1)],
    "interleaved": [
        fragment(A[:3], "t", index=0, id="a"),
        fragment(B[:3], "t", index=1, id="b"),
        fragment(A[3:], index=0),
        fragment(B[3:], index=1),
    ],
    "the header repeated": [
        *(fragment(part, "t", index=0, id="a") for part in (A[:3], A[3:], "")),
        fragment(B, "t", index=1, id="b"),
    ],
    "a new id on every fragment": [
        fragment(A[:3], "t", index=0, id="a"),
        fragment(A[3:], index=0, id="a2"),
        fragment(B, "t", index=1, id="b"),
    ],
}


@pytest.mark.parametrize("events", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_two_calls_are_separated_and_run_despite_a_plain_stop(bench, events):
    reply = await bench.step(sse(*events, STOP, "[DONE]"))
    assert made(reply) == [("t", {"n": 1}), ("t", {"n": 2})]
    assert all(each.wire_id and not each.fault for each in reply.message.calls)


HI = chunk(content="hi")
HARMLESS = {
    "no [DONE]": sse(HI, STOP),
    "no finish_reason": sse(HI, "[DONE]"),
    "no blank line at the end": sse(HI, b"data: " + json.dumps(STOP).encode()),
    "the wrong content type": sse(HI, STOP, content_type="text/plain"),
    "a byte order mark": sse(b"\xef\xbb\xbf", HI, STOP),
    "keep-alives": sse(b": ping\r\n\r\n", "ping", {"choices": []}, {"error": None}, HI, STOP),
    "nulls and wrong types": sse({"choices": [7], "usage": []}, chunk(content=5, tool_calls="x"), HI, STOP),
    "content in parts": sse(chunk(content=[{"type": "text", "text": "hi"}]), STOP),
    "a break after the finish": sse(HI, STOP, drop=True),
    "never closed": sse(HI, STOP, "[DONE]", repeat=b": ping\n\n"),
}


@pytest.mark.parametrize("stream", HARMLESS.values(), ids=HARMLESS)
async def test_a_harmless_oddity_is_tolerated(bench, stream):
    assert (await bench.step(stream)).message.text == "hi"
    assert bench.retries == []


async def test_a_server_may_ignore_the_request_to_stream(bench, api):
    message = {"type": "message", "content": [{"type": "text", "text": "hi"}]}
    whole = {
        "chat": {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]},
        "responses": {"object": "response", "status": "completed", "output": [message]},
        "anthropic": {**message, "stop_reason": "end_turn"},
    }
    reply = await bench.step(Raw(json.dumps(whole[api]).encode(), "application/json"))
    assert reply.message.text == "hi"


async def test_responses_items_may_come_only_when_done(bench):
    bench.use(api="responses")
    items = [
        {"type": "message", "content": [{"type": "output_text", "text": "hi"}]},
        {"type": "function_call", "call_id": "c", "name": "t", "arguments": A},
    ]
    events = [{"type": "response.output_item.done", "item": item} for item in items]
    reply = await bench.step(sse(*events, {"type": "response.completed", "response": {"output": []}}))
    assert (bench.deltas, reply.message.calls) == ([("text", "hi")], (Call("c", "t", {"n": 1}),))


async def test_missing_usage_is_estimated_and_marked(bench):
    bench.history = [UserMessage("word " * 800)]
    usage = (await bench.step(sse(chunk(content="x" * 400), STOP, {"choices": []}, "[DONE]"))).usage
    assert usage.estimated
    assert 1000 < usage.input_tokens < 1100
    assert usage.output_tokens == 100


async def test_cached_tokens_count_as_input(bench, api):
    details = {"cached_tokens": 70, "cache_write_tokens": 20}
    chat = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": details}
    responses = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": details}
    anthropic = {"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
    streams = {
        "chat": sse(STOP, {"choices": [], "usage": chat}),
        "responses": sse({"type": "response.completed", "response": {"usage": responses}}),
        "anthropic": sse(
            {"type": "message_start", "message": {"usage": {**anthropic, "output_tokens": 1}}},
            {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 5}},
            {"type": "message_stop"},
        ),
    }
    assert (await bench.step(streams[api])).usage == Usage(100, 5, 70, 20)


async def test_a_server_that_cuts_the_prompt_is_reported_once(bench, api):
    bench.history = [UserMessage("abc " * 9000)]
    (warning,) = (await bench.step(Reply("hi", usage=(2000, 1)))).warnings
    assert "cut the prompt" in warning
    assert "context_window" in warning
    assert (await bench.step(Reply("hi", usage=(2000, 1)))).warnings == ()


@pytest.mark.parametrize("reported", [10, 6000, 12_000])
async def test_a_placeholder_count_or_another_tokenizer_is_not_reported_as_truncation(bench, reported):
    bench.history = [UserMessage("abc " * 9000)]
    assert (await bench.step(Reply("hi", usage=(reported, 1)))).warnings == ()


@pytest.mark.parametrize("last", ['{"path": "a', '{"path": "a"}', ""])
async def test_the_call_that_the_output_limit_cut_is_never_run(bench, api, last):
    reply = await bench.step(Reply(calls=[call("a", x=1), script.Call("b", last)], cut=True))
    whole, cut = reply.message.calls
    assert (whole.fault, cut.arguments) == (None, {})
    assert "length limit" in cut.fault
    assert "max_output_tokens" in reply.warnings[0]


async def test_a_reply_that_used_up_the_limit_was_cut_whatever_the_server_says(bench):
    bench.use(api="responses", max_output_tokens=14)
    reply = await bench.step(Reply(calls=[script.Call("t", "")], usage=(30, 14)))
    assert "length limit" in reply.message.calls[0].fault


async def test_a_paused_turn_asks_for_more(bench):
    bench.use(api="anthropic")
    stream = sse(anthropic_block(type="text", text="so"), {"type": "novel"}, *anthropic_end("pause_turn"))
    assert (await bench.step(stream)).more


async def test_any_text_can_be_stored_and_sent_again(bench, api):
    odd, stored = "a\0\ud800\u2028\x85é😀", "a\0\ufffd\u2028\x85é😀"
    reply = await bench.step(Reply(odd, [script.Call(odd, {odd: odd}, id=odd)], thinking=odd))
    assert (reply.message.text, reply.thinking) == (stored, stored)
    assert made(reply) == [(stored, {stored: stored})]
    assert msgspec.json.decode(msgspec.json.encode(reply), type=type(reply)) == reply
    bench.history.append(UserMessage(odd))
    await bench.step("fine")


async def test_unreadable_arguments_are_a_fault_and_go_back_as_an_empty_object(bench, api):
    reply = await bench.step(
        Reply(calls=[script.Call("t", '{"a": NaN'), script.Call("", "{}")], thinking="x")
    )
    assert all(each.fault for each in reply.message.calls)
    await bench.step("fine")
    assert b"NaN" not in bench.server.requests[-1].raw


async def test_endless_output_is_given_up(bench):
    error = await bench.failure(sse(repeat=sse(chunk(content="x" * 2_000_000)).data))
    assert (error.kind, bench.retries) == ("bad_stream", [])
