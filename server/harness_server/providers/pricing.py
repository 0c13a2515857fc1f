"""Computes a reply's cost. The genai-prices table is the fallback for prices and context windows."""

from collections.abc import Callable

from msgspec import Struct

from harness_protocol.values import Usage
from harness_server.settings.schema import Prices


class TableRow(Struct, frozen=True):
    window: int | None = None
    cost: Callable[[Usage], float] | None = None
    # The size of request above which the price rises.
    price_tier: int | None = None


class ModelPricing(Struct, frozen=True):
    """Prices a reply from the first source that can: settings, the reply, `/models`, or the table."""

    configured: Prices | None
    listed: Prices | None
    table: TableRow

    def cost(self, usage: Usage, stated: float | None) -> float | None:
        if self.configured:
            return _cost_at(self.configured, usage)
        if stated is not None:
            return stated
        if self.listed:
            return _cost_at(self.listed, usage)
        return self.table.cost(usage) if self.table.cost else None


def _cost_at(prices: Prices, usage: Usage) -> float:
    fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    return (
        fresh * prices.input
        + usage.cache_read_tokens * (prices.input if prices.cache_read is None else prices.cache_read)
        + usage.cache_write_tokens * (prices.input if prices.cache_write is None else prices.cache_write)
        + usage.output_tokens * prices.output
    ) / 1e6


def load_row(provider_id: str, model_id: str) -> TableRow:
    import genai_prices

    def calculate(usage: Usage) -> genai_prices.types.PriceCalculation:
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        return genai_prices.calc_price(tokens, model_id, provider_id=provider_id)

    try:
        sample = calculate(Usage(1000, 1000))
    except LookupError:
        return TableRow()
    if not sample.total_price:
        # A row without token prices adds up to zero, which must not be reported as free.
        return TableRow(sample.model.context_window)
    price, tier = sample.model_price.input_mtok, None
    if isinstance(price, genai_prices.types.TieredPrices):
        tier = min((each.start for each in price.tiers if each.price > price.base), default=None)
    return TableRow(sample.model.context_window, lambda usage: float(calculate(usage).total_price), tier)
