"""How much of a model's window is used, and how long a reply may be."""

from harness_server.agent.context.window import ContextUsage
from harness_server.state.history import History
from support.model_server import Reply

TIERED = {"prompt": "0.000002", "completion": "0.00001", "overrides": [{"min_prompt_tokens": 200_000}]}
COPILOT = {"context_window": 200_000, "capabilities": {"limits": {"max_prompt_tokens": 128_000}}}


async def test_compaction_comes_before_an_input_cap_or_a_higher_price(bench, server):
    server.models = [
        {"id": "openai/gpt-9", "context_length": 1_050_000},
        {"id": "other/large", "context_length": 1_050_000},
        {"id": "other/tiered", "context_length": 1_000_000, "pricing": TIERED},
        {"id": "capped", **COPILOT},
    ]
    for name, settings, window, compacts_at, note in [
        ("openai/gpt-6.2-sol", {}, 272_000, 240_000, "above 272,000 tokens. To use up to 922,000"),
        ("azure/gpt-6.2-sol", {}, 272_000, 240_000, "[providers.azure]"),
        ("openai/gpt-5.4-mini", {}, 272_000, 240_000, "capped at 272,000 of its 400,000"),
        ("gemini/gemini-pro-latest", {}, 200_000, 168_000, "price rises"),
        ("openrouter/openai/gpt-9", {}, 922_000, 890_000, "capped"),
        ("openrouter/other/tiered:nitro", {}, 200_000, 168_000, "price rises"),
        ("openrouter/other/large", {}, 1_050_000, 1_018_000, None),
        ("mine/capped", {}, 128_000, 102_400, None),
        ("openai/gpt-6.2-sol", {"context_window": 900_000}, 900_000, 868_000, None),
        # A long reply has room above the tier, and so takes none from the conversation.
        ("openai/gpt-6.2-sol", {"max_output_tokens": 128_000}, 272_000, 240_000, "price rises"),
        ("anthropic/claude-sonnet-5-6", {"max_output_tokens": 128_000}, 1_000_000, 872_000, None),
    ]:
        bench.use(name, **settings)
        model = await bench.open()
        assert (model.window, ContextUsage.read(History(), 0, model).limit) == (window, compacts_at), name
        assert note in model.window_note if note else model.window_note is None


async def test_the_higher_price_is_announced_once(bench):
    bench.use("openai/gpt-6.2-sol", context_window=900_000)
    replies = [await bench.step(Reply("ok", usage=(size, 1))) for size in (272_000, 272_001, 300_000)]
    assert [len(reply.warnings) for reply in replies] == [0, 1, 0]
    assert "272,000 tokens, above which gpt-6.2-sol costs more" in replies[1].warnings[0]


async def test_a_high_effort_gets_room_to_think(bench, server):
    server.models = [
        {"id": "large", "max_input_tokens": 1_000_000, "max_tokens": 128_000},
        {"id": "small", "max_input_tokens": 200_000, "max_tokens": 64_000},
    ]
    for name, effort, limit in [
        ("large", None, 32_000),
        ("large", "high", 64_000),
        ("large", "max", 128_000),
        ("small", "max", 50_000),
        ("unlisted", "max", 64_000),
    ]:
        bench.use(f"anthropic/{name}", effort=effort)
        await bench.step("ok")
        assert bench.body["max_tokens"] == limit
