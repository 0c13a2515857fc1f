"""A request that is refused for one part is sent again without it."""

import json

from harness_protocol.values import Image
from harness_server.providers.conversation import Prompt, ToolSpec, UserMessage
from support.model_bench import SCHEMA
from support.model_server import Fail, Raw, Reply, call

RESPONSES, ANTHROPIC, HIGH = {"api": "responses"}, {"api": "anthropic"}, {"effort": "high"}
LIMIT = {"max_output_tokens": 30_000}
PYDANTIC = {
    "message": {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]}
}
TOO_LARGE = "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 14000, please"
# The settings, the refusal, what the refused request has, and what takes its place.
CASES = [
    (
        RESPONSES | HIGH,
        "Your organization must be verified to generate reasoning summaries.",
        '"summary"',
        '"high"',
    ),
    (RESPONSES, "Your organization must be verified to stream this model.", '"stream"', ""),
    (RESPONSES, "Encrypted content is not supported with this model.", '"include"', ""),
    (RESPONSES, "Unknown parameter: 'prompt_cache_key'.", "prompt_cache_key", ""),
    (RESPONSES | HIGH, "Unsupported parameter: 'reasoning.effort' is not supported.", '"effort"', ""),
    (RESPONSES | LIMIT, "Unsupported parameter: max_output_tokens", "max_output_tokens", ""),
    ({"effort": "max"}, "reasoning_effort does not support 'max'. Use 'low' or 'high'.", '"max"', '"high"'),
    (HIGH, '"qwen" does not support thinking', "reasoning_effort", ""),
    ({}, Raw(json.dumps(PYDANTIC).encode(), "application/json", 422), "stream_options", '"stream"'),
    (
        LIMIT,
        "'max_tokens' is not supported. Use 'max_completion_tokens'.",
        '"max_tokens"',
        'tion_tokens":30000',
    ),
    (LIMIT, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", ":30000", ":8192"),
    (LIMIT, "This model's maximum context length is 32768 tokens. You requested 33000", ":30000", ":8192"),
    (LIMIT, "max_tokens=30000 cannot be greater than max_model_len=max_total_tokens=8192", ":30000", ":2048"),
    (LIMIT, Fail(413, TOO_LARGE), ":30000", ":1500"),
    (ANTHROPIC, "max_tokens: 32000 > 4096, the most output tokens for c-3-20240307", ":32000", ":4096"),
    (ANTHROPIC, "cache_control: Extra inputs are not permitted", '"cache_control":{"type":"ephemeral"},', ""),
    (ANTHROPIC | HIGH, "adaptive thinking is not supported on this model", '"thinking"', '"effort"'),
    (ANTHROPIC | HIGH, "This model does not support the effort parameter.", '"effort"', '"thinking"'),
]


async def test_a_refused_part_is_adapted_with_one_warning_and_stays_so(bench, server):
    for number, (settings, refusal, old, new) in enumerate(CASES):
        bench.use(f"mine/m{number}", **settings)
        bench.retries.clear()
        await bench.step(Fail(400, refusal) if isinstance(refusal, str) else refusal, "ok")
        await bench.step("again")
        bodies = [request.raw.decode() for request in server.requests[-3:]]
        assert [old in body for body in bodies] == [True, False, False], refusal
        assert (new in bodies[-1], len(bench.retries)) == (True, 1), refusal


async def test_a_freeform_tool_and_its_earlier_calls_become_a_function_where_they_are_refused(bench, server):
    bench.prompt = Prompt("", (ToolSpec("apply_patch", "Patches.", SCHEMA, "start: /.+/"),))
    await bench.step(call("apply_patch", patch="x"))
    bench.use("mine/gpt-6.2-sol", api="responses")
    await bench.step(Fail(400, "'type' of tool must be 'function'"), "ok")
    assert [request.raw.count(b'"custom') for request in server.requests[1:]] == [3, 0]


async def test_a_change_that_did_not_help_is_forgotten(bench):
    refusal = Fail(400, "Unknown field stream_options")
    assert (await bench.failure(refusal, refusal)).kind == "bad_request"
    await bench.step("ok")
    assert "stream_options" in bench.body


async def test_a_fault_in_one_conversation_costs_later_requests_no_option(bench):
    bench.use(api="anthropic", effort="high")
    await bench.step(Fail(400, "messages.1.content.0.type: Invalid. Expected `thinking`, not `text`"), "ok")
    assert "thinking" not in bench.body
    await bench.step("ok")
    assert "thinking" in bench.body

    bench.use(api="responses")
    for refusal in (
        "Invalid item 'rs_0123456789' of type 'reasoning': provided without its required following item.",
        "Invalid id 'rs_0123456789'. Items are not persisted when `store` is set to false.",
    ):
        await bench.step(Reply("a", thinking="hm"))
        await bench.step(Fail(400, refusal), "ok")
        assert (bench.body["store"], "reasoning" in bench.body) == (False, True)


async def test_a_text_only_model_gets_no_more_images_but_one_bad_image_does_not_bar_the_next(bench, server):
    bench.images = {"b": b"pixels"}
    for number, (refusal, sent_later) in enumerate(
        [
            (Fail(500, "image input is not supported - hint: provide the mmproj"), 0),
            (Fail(404, "No endpoints found that support image input"), 0),
            (Fail(400, "Invalid content type. image_url is only supported by certain models."), 0),
            (Fail(400, "messages[1]: unknown variant `image_url`, expected `text`"), 0),
            (Fail(400, "Unexpected item type in content."), 1),
            (Fail(400, "Could not process image"), 1),
            (Fail(400, "This model does not support image format image/webp"), 1),
            (Fail(400, "Animated images are not supported"), 1),
            (Fail(413, "Request Entity Too Large"), 1),
        ]
    ):
        bench.use(f"mine/m{number}")
        bench.history = [UserMessage("Look", (Image("image/png", "b"),))]
        await bench.step(refusal, "ok")
        assert "An image is left out" in str(bench.sent)
        bench.history.append(UserMessage("And this", (Image("image/png", "b"),)))
        await bench.step("ok")
        assert server.requests[-1].raw.count(b"data:image") == sent_later, refusal


async def test_reasoning_is_not_sent_back_to_a_server_that_refuses_the_field(bench, server):
    await bench.step(Reply("a", thinking="hm"))
    await bench.step(Fail(400, "property 'reasoning_content' is unsupported"), Reply("b", thinking="hm"))
    await bench.step("c")
    assert b"reasoning_content" not in server.requests[-1].raw


async def test_a_request_above_a_minutes_allowance_is_compacted_if_that_can_help(bench, server):
    server.respond = lambda _: Fail(413, TOO_LARGE)
    assert (await bench.failure()).kind == "context_overflow"
    assert ((await bench.open()).window, bench.waits) == (6000, [])
    bench.prompt = Prompt("word " * 6000, ())
    error = await bench.failure()
    assert (error.kind, "Raise the account's limits" in error.message) == ("rate_limited", True)
