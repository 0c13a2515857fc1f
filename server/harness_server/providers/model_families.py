"""What a model's name says about the tools that it was trained to use."""

from harness_server.common.regex import lazy_regex

# Gateways put their own prefixes before the name, and an Azure deployment may have dashes for dots.
_PATCHING = lazy_regex(r"(?<![a-z0-9])(gpt-?(4[.-]?1(?!\d)|[5-9](?!\d)|[12]\d(?![\db]))|codex(?![a-z]))")
_FUNCTIONS_ONLY = lazy_regex(r"(?<![a-z0-9])(gpt-?([34]|oss)|o[134](?![a-z0-9])|codex-mini-latest|grok)")


def uses_patches(model: str) -> bool:
    """Whether `PROVIDER/MODEL` is one of OpenAI's models that are trained to edit with `apply_patch`."""
    return _PATCHING.search(model.split("/", 1)[-1].lower()) is not None


def takes_freeform_tools(model_id: str) -> bool:
    """Whether a model that is served in the Responses format accepts custom tools. They came with GPT-5."""
    return _FUNCTIONS_ONLY.search(model_id.lower()) is None
