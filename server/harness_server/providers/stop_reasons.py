"""Reads why a model's reply ended, from the many names that servers have for it."""

import re
from typing import Literal

# `length` is the output limit, `window` the context window, `more` a pause by the server, `malformed` a tool
# call that the server could not parse, and `aborted` a reply that the server gave up on.
Stop = Literal["done", "length", "window", "refusal", "malformed", "more", "aborted"]

# The first match decides. Gemini may add a prefix, as in "function_call_filter: MALFORMED_FUNCTION_CALL".
_PATTERNS: dict[Stop, str] = {
    "window": r"context|model_length",
    "length": r"length|max_?(output_|new_)?tokens|token_limit",
    "malformed": r"malformed|(unexpected|invalid|too_many)_(tool|function)_(call|use)|schema_enforcement",
    "refusal": r"refus|filter|safety|prohibited|block|spii|recitation|sensitive|guardrail|policy|^language$",
    "more": r"^pause_turn$",
    "aborted": r"error|abort|cancel|fail|time_?out|insufficient_system|overload|missing_thought|^other$",
    "done": r"stop|(?<![a-z])end|eos|eot|(?<!in)complet|(?<!un)finish|done|success|normal|tool|function"
    r"|^(null|none|)$",
}


def read_stop(reason: str, unknown: Stop = "aborted") -> Stop:
    """Classifies a `finish_reason` or `stop_reason`. An unknown one is not trusted to be a whole reply."""
    name = reason[:200].lower()
    return next((stop for stop, pattern in _PATTERNS.items() if re.search(pattern, name)), unknown)
