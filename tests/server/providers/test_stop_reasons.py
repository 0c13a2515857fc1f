"""Which endings make a reply no answer, in each format."""

from harness_protocol.values import Usage
from support.model_bench import chunk, fragment
from support.model_server import Reply, sse

CALL = {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "a", "name": "t"}}
REFUSAL = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}


def chat(reason, **choice):
    return sse(chunk(content="hi"), {"choices": [{"finish_reason": reason, **choice}]}, "[DONE]")


def anthropic(reason, *events):
    return sse(*events, {"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"})


def responses(status, **fields):
    return sse({"type": f"response.{status}", "response": fields})


ENDINGS = {
    "chat": [
        *((chat(reason), None) for reason in ("eos", "eos_token", "end_turn", "STOP", "stop_sequence")),
        (chat("stop", native_finish_reason="its_own_name"), None),
        (chat("MAX_TOKENS"), "cut"),
        (chat("model_context_window_exceeded"), "window"),
        (chat("function_call_filter: MALFORMED_FUNCTION_CALL"), "malformed"),
        (chat("stop", native_finish_reason="UNEXPECTED_TOOL_CALL"), "malformed"),
        (chat("RECITATION"), "refusal"),
        (sse(fragment("{}", "t"), chunk("content_filter")), "refusal"),
        (sse(chunk(refusal="No."), "[DONE]"), "refusal"),
    ],
    "responses": [
        (responses("completed", output=[REFUSAL]), "refusal"),
        (responses("incomplete", incomplete_details={"reason": "content_filter"}), "refusal"),
        (responses("incomplete"), "cut"),
    ],
    "anthropic": [
        (anthropic("refusal", CALL), "refusal"),
        (anthropic("schema_enforcement_failed", CALL), "malformed"),
        (anthropic("model_context_window_exceeded"), "window"),
    ],
}


async def test_only_a_whole_reply_is_an_answer(bench, api):
    common = [(Reply(thinking="hm", cut=True), "cut"), (Reply("ha", cut=True), "cut"), (Reply(), "empty")]
    for stream, kind in [*common, *ENDINGS[api]]:
        reply = await bench.step(stream)
        assert (reply.shortfall and reply.shortfall.kind, reply.message.calls) == (kind, ()), stream


async def test_a_reply_that_the_server_gives_up_is_retried_and_its_tokens_are_counted(bench):
    usage = {"usage": {"prompt_tokens": 30, "completion_tokens": 7}}
    reply = await bench.step(sse(chunk(content="so"), chunk("insufficient_system_resource"), usage), "ok")
    assert (reply.message.text, bench.discarded) == ("ok", Usage(30, 7))


async def test_an_unknown_ending_is_no_success(bench):
    bench.use(retries=1)
    error = await bench.failure(chat("SOMETHING_NEW"), chat("incomplete"))
    assert (error.kind, "SOMETHING_NEW" in bench.retries[0]) == ("bad_stream", True)
