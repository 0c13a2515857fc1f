"""Chooses how much help a model gets, from its number of parameters."""

from harness_protocol.values import Profile
from harness_server.common.regex import lazy_regex

TINY_BELOW = 2e9
SMALL_BELOW = 10e9

# A size such as "8b", "350M", "1_5b" or "8x7b". The active parameters in "30b-a3b" do not count, and a short
# "1m" is a context length.
_SIZE = lazy_regex(r"(?<![a-z\d])(?<!\d\.)e?(?:(\d+)x)?(?:(\d+(?:[._]\d+)?)b|(\d{3}(?:\.\d+)?)m)(?![a-z\d])")


def parameters_in(name: str) -> float | None:
    """Reads the number of parameters from a model's name, or from a size as Ollama reports it."""
    sizes = (
        int(experts or 1) * (float(billions.replace("_", ".")) * 1e9 if billions else float(millions) * 1e6)
        for experts, billions, millions in _SIZE.findall(name.lower()[:256])
    )
    return max(sizes, default=None)


def choose_profile(model_id: str, reported: float | None) -> Profile:
    """Goes by the size that the server reports, and otherwise by the name. An unknown size is capable."""
    size = reported or parameters_in(model_id) or SMALL_BELOW
    return "tiny" if size < TINY_BELOW else "small" if size < SMALL_BELOW else "capable"
