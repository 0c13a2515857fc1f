"""Checks a model that was refused as unknown against its provider's list, and offers those that exist."""

from difflib import SequenceMatcher

from harness_server.common.text import clip
from harness_server.providers import error_wordings
from harness_server.providers.conversation import ProviderError, UnavailableError
from harness_server.providers.endpoint import Endpoint
from harness_server.providers.failures import RefusedError
from harness_server.providers.model_info import find_listed, listing

MODELS_OFFERED = 6
MAX_NAME = 100


class UnknownModelError(UnavailableError):
    """The provider does not have the model. The same request should work with another."""

    kind = "bad_request"

    def __init__(self, cause: str, provider: str) -> None:
        super().__init__(
            f"{cause} Your message is kept: change the session's model, and go on.",
            cli_advice=f"`harness models {provider}` lists them. "
            "For new sessions, run `harness config set model NAME`.",
        )
        self.cause = cause


async def explain(refusal: RefusedError, endpoint: Endpoint, model_id: str) -> ProviderError:
    """Returns an `UnknownModelError` if a refusal and the list both blame the model, else the refusal."""
    provider = endpoint.provider
    if provider.deployments or not error_wordings.UNKNOWN_MODEL.search(refusal.clues):
        return refusal
    try:
        models = await listing(endpoint)
    except ProviderError:
        return refusal
    if not models or find_listed(models, model_id):
        return refusal

    def rank(name: str) -> tuple[bool, float]:
        likeness = SequenceMatcher(None, model_id[:MAX_NAME], name[:MAX_NAME]).quick_ratio()
        return name == provider.default_model, likeness

    best = sorted(models, key=rank, reverse=True)[:MODELS_OFFERED]
    offer = ", ".join(f"{provider.name}/{clip(name, MAX_NAME)}" for name in best)
    if more := len(models) - len(best):
        offer += f", and {more:,} more"
    return UnknownModelError(
        f"{refusal.cause} It does not list {clip(model_id, MAX_NAME)}, but has {offer}.", provider.name
    )
