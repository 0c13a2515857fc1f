import pytest

from harness_server.providers.profiles import choose_profile

NAMES = {
    "tiny": "granite-4.0-350m qwen3:0.6b SmolLM2-135M-Instruct qwen2.5-coder-1_5b Llama-3.2-1B-Q4_K_M.gguf",
    "small": "qwen2.5-7b-instruct-1m llama3.1:8b gemma3n:e4b meta-llama/llama-3.2-3b-instruct:free",
    "capable": "claude-haiku-5-5 gpt-6.2-sol qwen3-30b-a3b mixtral-8x7b gpt-oss:120b minimax-m2 sonnet[1m] "
    "qwen3-coder model-4bit ft:gpt-5:a1b2 llama-4-scout-17b-16e qwen3.5-397b-a17b",
}


@pytest.mark.parametrize("profile", NAMES)
def test_a_name_gives_the_profile(profile):
    names = NAMES[profile].split()
    assert {name: choose_profile(name, None) for name in names} == dict.fromkeys(names, profile)


async def test_the_server_decides_unless_a_setting_does(box):
    box.model.models = [{"id": name, "meta": {"n_params": 350_000_000}} for name in ("named-70b", "set")]
    box.model.pages["/api/tags"] = {
        "models": [{"name": "pulled:latest", "details": {"parameter_size": "8.2B"}}]
    }
    provider = (await (await box.session()).call("get"))["model"].partition("/")[0]
    box.configure(f'[providers.{provider}.models.set]\nprofile = "capable"')
    found = {}
    for name in "named-70b", "pulled", "set":
        await (await box.session("ok", model=f"{provider}/{name}")).turn()
        body = box.model.requests[-1].body
        found[name] = len(body["tools"]) > 3, body["messages"][0]["content"]
    assert not found["named-70b"][0]
    assert "whole new content" in found["named-70b"][1]
    assert found["pulled"][0]
    assert "First read" in found["pulled"][1]
    assert found["set"][0]
    assert "independent calls together" in found["set"][1]
