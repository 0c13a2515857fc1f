"""Formats durations, costs and token counts to fit a table's narrow columns."""

from harness.formatting import format_cost
from harness_protocol.values import Usage


def format_ms(milliseconds: int) -> str:
    seconds = round(milliseconds / 1000)
    if milliseconds < 1000:
        return f"{milliseconds}ms"
    if seconds < 60:
        return f"{milliseconds / 1000:.1f}s"
    if seconds < 3600:
        return f"{seconds // 60}m{seconds % 60:02}s"
    return f"{seconds // 3600}h{seconds // 60 % 60:02}m"


def cost_cell(cost: float | None) -> str:
    return "?" if cost is None else format_cost(cost)


def token_cells(usage: Usage) -> tuple[str, str, str]:
    """Formats usage as three cells: input tokens, the share of them that was cached, and output tokens."""
    about = "~" if usage.estimated else ""
    cached = f"{usage.cache_read_tokens * 100 // usage.input_tokens}%" if usage.input_tokens else ""
    return about + _rounded(usage.input_tokens), cached, about + _rounded(usage.output_tokens)


def legend(usage: Usage, cost: float | None) -> str:
    estimate = "~ is an estimate." if usage.estimated else ""
    return f"{estimate} ? is an unknown price.".lstrip() if cost is None else estimate


def _rounded(number: int) -> str:
    if number < 10_000:
        return str(number)
    if number < 999_500:
        return f"{number / 1000:.{1 if number < 99_950 else 0}f}k"
    return f"{number / 1e6:.{1 if number < 99_950_000 else 0}f}M"
