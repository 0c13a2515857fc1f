from harness_server.providers.model_families import uses_patches

PATCHING = """openai/gpt-5
    openai/gpt-5.4-mini openai/gpt-6.2-sol openai/gpt-10 openai/gpt-4.1-nano azure/prod-gpt-4-1
    azure/GPT5 openrouter/openai/gpt-5.1-codex openrouter/~openai/gpt-5 openai/codex-mini-latest"""
OTHERS = """openai/gpt-4o openai/gpt-4-1106-preview azure/gpt-35-turbo groq/openai/gpt-oss-120b ollama/gpt-20b
    anthropic/claude-sonnet-5 codex/llama-4 ollama/minigpt-5 openai/o3"""


def test_only_openai_s_models_that_are_trained_on_patches_use_them():
    assert [name for name in f"{PATCHING} {OTHERS}".split() if uses_patches(name)] == PATCHING.split()
