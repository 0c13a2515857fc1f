"""Where a provider, a window and a price come from."""

import subprocess
import sys

import pytest

from harness_protocol.errors import InvalidParams
from harness_protocol.values import Image, ModelInfo, Usage
from harness_server.providers import catalog
from harness_server.providers.conversation import ProviderError, UserMessage
from harness_server.settings.schema import ModelSettings, Prices, ProviderSettings, Settings
from support.model_bench import KEY, Bench, chunk
from support.model_server import Fail, Raw, Reply, sse

MILLION_EACH = Reply("ok", usage=(1_000_000, 1_000_000))
LISTED = {"id": "m", "pricing": {"prompt": "0.000002", "completion": "0.000003"}}


def test_settings_add_to_the_built_in_providers():
    own = {
        "openai": ProviderSettings(api="chat", api_key_env=""),
        "mine": ProviderSettings(base_url="http://box/v1/", api_key_env="MY_KEY"),
    }
    settings = Settings(providers=own)
    openai = catalog.resolve("openai", settings)
    assert (openai.api, openai.base_url, openai.api_key_env) == ("chat", "https://api.openai.com/v1", None)
    assert catalog.resolve("mine", settings) == catalog.Provider("mine", "http://box/v1", "chat", "MY_KEY")
    assert catalog.names(settings) == [*catalog.BUILT_IN, "mine"]
    assert catalog.key_variables(settings) >= {"MY_KEY", "OPENAI_API_KEY"}


@pytest.mark.parametrize("url", [None, "http://box:99999/v1", "http://box:port", "http://[::1", "http://:80"])
@pytest.mark.parametrize("name", ["mine", "unknown"])
def test_a_provider_without_an_address_says_how_to_give_it_one(name, url):
    with pytest.raises(InvalidParams, match="base_url") as caught:
        catalog.resolve(name, Settings(providers={"mine": ProviderSettings(base_url=url)}))
    assert caught.value.kind == "bad_setting"


def test_a_provider_of_the_user_s_own_that_shares_a_preset_s_name_gets_neither_its_key_nor_its_format():
    def resolved(name, **own):
        return catalog.resolve(name, Settings(providers={name: ProviderSettings(**own)}))

    for name in ("azure", "mistral", "groq", "xai"):
        for url in ("http://box", "https://api.x.ai.example/v1", "https://notgroq.com/v1"):
            assert resolved(name, base_url=url) == catalog.Provider(name, url)
    azure = resolved("azure", base_url="https://r.openai.azure.com/openai/v1", api_key_env="TOKEN")
    assert (azure.api, azure.key_header, azure.price_table) == ("chat", None, "azure")
    assert resolved("mistral", base_url="http://gateway/v1", api_key_env="MISTRAL_API_KEY").call_id


def test_heavy_libraries_wait_for_their_first_use():
    code = (
        "import sys; from harness_server.providers.pool import ProviderPool; ProviderPool();"
        "sys.exit(bool({'httpx2', 'genai_prices'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("entry", "pages"),
    [
        ({"max_model_len": 4096}, {}),
        ({"context_length": 4096}, {}),
        ({"max_input_tokens": 4096}, {}),
        ({"max_context_length": 4096}, {}),
        (
            {},
            {
                "/api/v0/models": {
                    "data": [{"id": "m", "max_context_length": 9, "loaded_context_length": 4096}]
                }
            },
        ),
        ({"context_length": 99_999}, {"/props": {"default_generation_settings": {"n_ctx": 4096}}}),
        ({}, {"/api/ps": {"models": [{"name": "n"}, {"name": "m:latest", "context_length": 4096}]}}),
    ],
)
async def test_the_window_comes_from_the_endpoint_and_is_asked_for_once(bench, server, entry, pages):
    server.models, server.pages = [{"id": "m", **entry}], pages
    assert [(await bench.open()).window for _ in range(3)] == [4096] * 3
    assert server.lookups.count("/v1/models") == 1


async def test_a_setting_comes_first_and_a_model_s_before_its_provider_s(bench, server):
    server.models = [{"id": name, "context_length": 1} for name in "mn"]
    for model, window in [("mine/m", 3), ("mine/n", 2)]:
        bench.use(model, context_window=2, models={"m": ModelSettings(context_window=3)})
        assert (await bench.open()).window == window


async def test_llama_cpp_says_whether_the_model_takes_images(bench, server):
    server.pages["/props"] = {"modalities": {"vision": False}}
    bench.history = [UserMessage("see", (Image("image/png", "blob"),))]
    await bench.step("ok")
    assert "takes no images" in bench.sent[0]["content"]


@pytest.mark.parametrize(
    "page", [Fail(500), Raw(b"<html>"), Raw(b"[" * 9999), {"data": [1, {"id": "m", "context_length": -1}]}]
)
async def test_a_failed_lookup_costs_nothing(bench, server, page):
    server.pages["/v1/models"] = page
    assert (await bench.open()).window is None
    assert (await bench.step("ok")).message.text == "ok"


async def test_a_lookup_that_hangs_is_not_waited_for(server):
    server.pages["/v1/models"] = Raw(b"", repeat=b" ")
    bench = Bench(server, lookup_wait=0.01)
    assert (await bench.step("ok")).message.text == "ok"
    await bench.providers.close()


async def test_the_price_table_is_the_last_resort(bench):
    bench.use("anthropic/claude-haiku-4-5")
    model = await bench.open()
    assert (model.window, model.reply_room) == (200_000, 32_000)
    assert (await bench.step(MILLION_EACH)).cost == 6


async def test_every_default_model_has_a_price(bench):
    for provider in catalog.BUILT_IN.values():
        # A router's price depends on the model that it picks, and comes with each reply.
        if provider.default_model and not provider.reports_cost:
            bench.use(f"{provider.name}/{provider.default_model}")
            assert (await bench.step(MILLION_EACH)).cost, provider.name


async def test_tokens_that_are_both_read_and_written_count_once(bench):
    bench.use(prices=Prices(input=1, output=0, cache_read=0.1, cache_write=2))
    for read, written, expected in [(900, 900, (0, 900)), (600, 300, (600, 300))]:
        details = {"cached_tokens": read, "cache_write_tokens": written}
        usage = {"prompt_tokens": 1000, "completion_tokens": 1, "prompt_tokens_details": details}
        reply = await bench.step(sse(chunk("stop", content="ok"), {"usage": usage}))
        assert reply.usage == Usage(1000, 1, *expected)
        assert reply.cost == pytest.approx((100 + expected[0] * 0.1 + expected[1] * 2) / 1e6)


async def test_azure_needs_an_address_and_takes_its_key_in_a_header_of_its_own(bench, server):
    with pytest.raises(InvalidParams, match=r"RESOURCE\.openai\.azure\.com"):
        catalog.resolve("azure", Settings())
    bare = Settings(providers={"azure": ProviderSettings(base_url="https://mine.azure.com/?api-version=v1")})
    url = catalog.resolve("azure", bare).url("/responses")
    assert url == "https://mine.azure.com/openai/v1/responses?api-version=v1"
    bench.use("azure/deployed")
    await bench.step("ok")
    request = server.requests[0]
    assert request.path == "/v1/responses"
    assert (request.headers["api-key"], request.headers["authorization"]) == (KEY, None)


@pytest.mark.parametrize("model", ["mine/claude-haiku-4-5", "anthropic/unheard-of", "mine/m"])
async def test_an_unknown_price_is_not_zero(bench, server, model):
    server.models = [{"id": "m", "pricing": {"prompt": "-1", "completion": "-1"}}]
    bench.use(model)
    assert (await bench.step(MILLION_EACH)).cost is None


async def test_a_set_price_beats_a_stated_cost_which_beats_a_listed_price(bench, server):
    server.models = [LISTED]
    assert (await bench.step(MILLION_EACH)).cost == pytest.approx(5)
    usage = {"prompt_tokens": 3_000_000, "completion_tokens": 1_000_000, "cost": 0.25}
    usage["prompt_tokens_details"] = {"cached_tokens": 1_000_000, "cache_write_tokens": 1_000_000}
    stated = sse(chunk("stop", content="ok"), {"usage": usage})
    assert (await bench.step(stated)).cost == 0.25
    bench.use(prices=Prices(input=10, output=100, cache_read=1))
    assert (await bench.step(stated)).cost == 10 + 1 + 10 + 100


async def test_models_are_listed_or_the_failure_is_reported(bench, server):
    bench.use(models={"b": ModelSettings(context_window=7)})
    provider = catalog.resolve("mine", bench.settings)
    server.models = [{"id": "a", "max_model_len": 5}, "b", "c"]
    expected = [ModelInfo("mine/a", 5), ModelInfo("mine/b", 7), ModelInfo("mine/c")]
    assert await bench.providers.list_models(provider, bench.settings, KEY, {}) == expected
    server.pages["/v1/models"] = Fail(401)
    with pytest.raises(ProviderError) as caught:
        await bench.providers.list_models(provider, bench.settings, KEY, {})
    assert caught.value.kind == "unauthorized"
