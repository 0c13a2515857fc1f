"""What is sent: history, images, reasoning and each provider's quirks."""

import gc
import re
import weakref

import msgspec
import pytest

from harness_protocol.values import Image
from harness_server.providers.conversation import (
    AssistantMessage,
    Call,
    CallResult,
    Message,
    Prompt,
    UserMessage,
)
from support import model_server as script
from support.model_bench import KEY, chunk, fragment
from support.model_server import Reply, call, sse

PICTURE = Image("image/png", "blob")
THOUGHTFUL = Reply("so", [call("read_file", path="a")], thinking="pondering")


def ids(request, *fields):
    return re.findall(f'"(?:{"|".join(fields)})":"([^"]*)"', request.raw.decode())


async def test_requests_only_grow(bench, api, server):
    await bench.step(THOUGHTFUL)
    await bench.step(Reply(calls=[script.Call("t", {}, id="c0")] * 2))
    await bench.failure(script.Fail(400))
    bench.history.append(UserMessage("one"))
    await bench.step(Reply())
    bench.history.append(UserMessage("two"))
    await bench.step("end")
    for before, after in zip(server.requests, server.requests[1:], strict=False):
        assert after.raw.startswith(before.raw.removesuffix(b"]}"))


async def test_a_history_loaded_again_gives_the_same_bytes(bench, api, server):
    for _ in range(20):
        await bench.step(Reply(calls=[script.Call("t", {"b": 1.0, "a": 2}, id="c0")], thinking="hm"))
    stored = msgspec.json.encode(bench.history)
    await bench.step("end")
    bench.history = msgspec.json.decode(stored, type=list[Message])
    await bench.step("end")
    assert server.requests[-1].raw == server.requests[-2].raw


async def test_a_message_is_encoded_once(bench):
    bench.history, bench.images = [UserMessage("see", (PICTURE,))], {"blob": b"PNG"}
    await bench.step(call("t"))
    bench.images = {}
    await bench.step("ok")
    assert bench.sent[0]["content"][1]["image_url"]["url"] == "data:image/png;base64,UE5H"


async def test_nothing_of_an_unloaded_history_is_kept(bench):
    await bench.step(call("t"))
    await bench.step("ok")
    messages = [weakref.ref(message) for message in bench.history]
    bench.history = []
    gc.collect()
    assert not any(message() for message in messages)


async def test_a_history_that_branches_is_not_taken_for_the_old_one(bench):
    await bench.step(call("t"))
    await bench.step("ok")
    bench.history[1:] = [UserMessage(text) for text in "abc"]
    await bench.step("ok")
    assert [message["content"] for message in bench.sent] == ["Hello", "a", "b", "c"]


async def test_reasoning_goes_back_only_to_the_model_that_wrote_it(bench, api, server):
    await bench.step(THOUGHTFUL)
    other_api = "responses" if api == "chat" else "chat"
    for model, speaks, expected in [
        ("mine/n", api, False),
        ("mine/m", other_api, False),
        ("mine/m", api, True),
    ]:
        bench.use(model, api=speaks)
        await bench.step("ok")
        assert (b"pondering" in server.requests[-1].raw) == expected
        assert b'"so"' in server.requests[-1].raw


async def test_signed_thinking_goes_back_unchanged(bench):
    bench.use(api="anthropic")
    await bench.step(THOUGHTFUL)
    await bench.step("ok")
    assert bench.sent[1]["content"] == [
        {"type": "thinking", "thinking": "pondering", "signature": "signed-1"},
        {"type": "text", "text": "so"},
        {"type": "tool_use", "id": "toolu_1_0", "name": "read_file", "input": {"path": "a"}},
    ]


async def test_the_phase_of_a_message_goes_back(bench):
    bench.use(api="responses")
    item = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "so"}]}
    await bench.step(sse({"type": "response.completed", "response": {"output": [item]}}))
    await bench.step("ok")
    assert bench.sent[1] == item


async def test_repeated_and_foreign_ids_are_made_valid_and_unique(bench, api, server):
    given = ["c0", "c0", "call00001", "odd id/" + "x" * 90]
    for batch in (given, given[:1]):
        bench.history.append(AssistantMessage("", tuple(Call(each, "a tool!", {}) for each in batch)))
        bench.history += (CallResult(each, "done") for each in batch)
    await bench.step("ok")
    expected = ["c0", "call00001", "call00002", "call00003", "call00004"]
    found = ids(server.requests[0], "id", "call_id", "tool_call_id", "tool_use_id")
    assert found == expected[:4] * 2 + expected[4:] * 2
    assert set(ids(server.requests[0], "name")) == {"read_file", "a_tool_"}


@pytest.mark.parametrize("empty", [Reply(), Reply(" \n"), Reply(thinking="hm")])
async def test_an_empty_reply_is_no_answer_and_is_not_sent_again(bench, api, empty):
    assert (await bench.step(empty)).shortfall.kind == "empty"
    bench.history.append(UserMessage(" "))
    await bench.step("ok")
    assert [item["role"] for item in bench.sent] == ["user", "user"]
    assert "[No text.]" in str(bench.sent[1])


async def test_a_prompt_without_tools_sends_no_list(bench, api):
    bench.prompt = Prompt("Summarise.", ())
    await bench.step("ok")
    assert "tools" not in bench.body


async def test_chat_sends_a_batch_its_images_after_its_last_result(bench):
    calls = (Call("a", "t", {}), Call("b", "t", {}))
    bench.history += [
        AssistantMessage("", calls),
        CallResult("a", "", images=(PICTURE,)),
        CallResult("b", "x"),
    ]
    bench.images = {"blob": b"PNG"}
    await bench.step("ok")
    assert [item["role"] for item in bench.sent] == ["user", "assistant", "tool", "tool", "user"]
    assert bench.sent[-1]["content"][1]["type"] == "image_url"


@pytest.mark.parametrize(("images", "note"), [(False, "takes no images"), (None, "no longer stored")])
async def test_an_image_that_cannot_be_sent_becomes_a_note(bench, api, images, note):
    bench.use(api=api, images=images)
    bench.history = [UserMessage("see", (PICTURE,))]
    await bench.step("ok")
    assert note in str(bench.sent)
    assert "base64" not in str(bench.sent)


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("model", "api", "effort", "expected"),
    [
        ("mine/m", "chat", None, {"reasoning_effort": None, "max_tokens": 9000, "prompt_cache_key": None}),
        ("mine/m", "chat", "low", {"reasoning_effort": "low"}),
        ("openai/m", "chat", None, {"max_completion_tokens": 9000, "prompt_cache_key": "s1"}),
        ("openrouter/m", "chat", "low", {"reasoning": {"effort": "low"}, "cache_control": None}),
        ("openrouter/anthropic/m", "chat", None, {"cache_control": {"type": "ephemeral"}}),
        ("mine/m", "responses", "low", {"reasoning": {"effort": "low", "summary": "auto"}, "store": False}),
        ("openrouter/~anthropic/m", "chat", None, {"cache_control": {"type": "ephemeral"}}),
        ("openrouter/openrouter/auto", "responses", None, {"cache_control": {"type": "ephemeral"}}),
        ("mistral/mistral-medium-latest", None, "low", {"reasoning_effort": "high", "stream_options": None}),
        (
            "groq/openai/gpt-oss-120b",
            None,
            "max",
            {"reasoning_effort": "high", "max_completion_tokens": 9000},
        ),
        ("xai/grok-4.7", None, "none", {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("openai/m", "responses", None, {"reasoning": {"summary": "auto"}}),
        ("openai/gpt-4.1", "responses", "low", {"reasoning": None, "include": None}),
        ("mine/m", "anthropic", None, {"thinking": None, "output_config": None, "max_tokens": 9000}),
        ("mine/m", "anthropic", "none", {"thinking": {"type": "disabled"}, "output_config": None}),
        ("mine/m", "anthropic", "minimal", {"thinking": ADAPTIVE, "output_config": {"effort": "low"}}),
    ],
)
async def test_effort_limits_and_caching(bench, model, api, effort, expected):
    bench.use(model, api=api, effort=effort, max_output_tokens=9000)
    await bench.step("ok")
    assert {name: bench.body.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("kinds", "levels", "effort", "thinking", "config"),
    [
        (["adaptive"], ["low", "high"], None, ADAPTIVE, None),
        (["adaptive"], ["low", "high"], "max", ADAPTIVE, {"effort": "high"}),
        (["adaptive"], ["low", "high"], "none", None, {"effort": "low"}),
        (["enabled"], [], "max", {"type": "enabled", "budget_tokens": 6000}, None),
        (["enabled"], [], None, None, None),
        ([], [], "high", None, None),
    ],
)
async def test_anthropic_is_asked_only_for_what_the_model_has(bench, kinds, levels, effort, thinking, config):
    types, efforts = ({name: {"supported": True} for name in names} for names in (kinds, levels))
    capabilities = {"thinking": {"types": types}, "effort": efforts}
    bench.server.models = [{"id": "m-20251001", "max_tokens": 8000, "capabilities": capabilities}]
    bench.use(api="anthropic", effort=effort)
    await bench.step("ok")
    assert (bench.body.get("thinking"), bench.body.get("output_config")) == (thinking, config)
    assert bench.body["max_tokens"] == 8000


async def test_openrouter_gets_its_reasoning_details_back_whole(bench):
    piece = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz"}
    details = [{**piece, "text": "a"}, {**piece, "text": "b"}, {**piece, "signature": "s"}, sealed]
    events = [chunk(reasoning=each.get("text"), reasoning_details=[each]) for each in details]
    assert (await bench.step(sse(*events, chunk("stop", content="so")))).thinking == "ab"
    await bench.step("ok")
    assert bench.sent[1]["reasoning_details"] == [{**piece, "text": "ab", "signature": "s"}, sealed]


async def test_mistral_s_thinking_is_shown_and_sent_back(bench):
    def thought(text, **more):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}], **more}

    bench.use("mistral/m")
    parts = [thought("a"), thought("b", signature="s"), {"type": "text", "text": "so"}]
    await bench.step(sse(*(chunk(content=[part]) for part in parts), chunk("stop", content="!")))
    assert bench.deltas == [("thinking", "a"), ("thinking", "b"), ("text", "so"), ("text", "!")]
    await bench.step("ok")
    assert bench.sent[1]["content"] == [thought("ab", signature="s"), {"type": "text", "text": "so!"}]


async def test_mistral_gets_its_own_kind_of_call_id_and_no_user_message_after_a_result(bench):
    await bench.step(sse(fragment("{}", "t", id="call_from_elsewhere"), chunk("stop")))
    bench.history.append(UserMessage("Also"))
    bench.use("mistral/m")
    await bench.step("ok")
    assert [item["role"] for item in bench.sent] == ["user", "assistant", "tool", "assistant", "user"]
    assert bench.sent[1]["tool_calls"][0]["id"] == bench.sent[2]["tool_call_id"] == "call00000"


async def test_gemini_gets_back_a_signature_on_a_whole_message(bench):
    signed = {"google": {"thought_signature": "abc"}}
    await bench.step(sse(chunk("stop", content="so", extra_content=signed)))
    await bench.step("ok")
    assert bench.sent[1]["extra_content"] == signed


async def test_deepseek_gets_reasoning_even_where_there_was_none(bench):
    bench.use("deepseek/m")
    await bench.step(call("t"))
    await bench.step("ok")
    assert bench.sent[1]["reasoning_content"] == ""


async def test_gemini_gets_a_signature_on_its_own_calls_and_on_foreign_ones(bench):
    await bench.step(call("t"))
    bench.use("gemini/m")
    signed = {"google": {"thought_signature": "abc"}}
    await bench.step(sse(fragment("{}", "t", extra_content=signed), chunk("stop")))
    await bench.step("ok")
    foreign, own = (item["tool_calls"][0]["extra_content"] for item in bench.sent if "tool_calls" in item)
    assert own == signed
    assert foreign["google"]["thought_signature"]


async def test_the_key_is_a_bearer_token_and_is_optional(bench, api, server):
    await bench.step("ok")
    bench.key = None
    await bench.step("ok")
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {KEY}", None]
    assert server.requests[0].headers["x-api-key"] == (KEY if api == "anthropic" else None)
