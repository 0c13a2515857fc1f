"""Formats the `[REDACTED:name]` placeholder, and recognises it when a model writes it back."""

import re

from harness_server.common.regex import lazy_regex

EXACT = lazy_regex(r"\[REDACTED:[\w-]{1,80}\]", re.ASCII)
# A model may change the case, the brackets or the spacing, or escape them. A bare "[REDACTED]" is not
# among these, since programs that mask their own logs are full of it.
_LOOKALIKE = lazy_regex(
    r"[\[<{(] ?(?i:redacted) ?: ?[\w-]{1,80} ?\\?[\]>})]"
    r"|[\[<] ?REDACTED[ _=-][\w-]{1,80} ?\\?[\]>]"
    r"|REDACTED(?:\\?:|%3[Aa])[\w-]{1,80}"
)


def for_name(name: str) -> str:
    return f"[REDACTED:{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:80]}]"


def find_all(text: str) -> list[str]:
    # Search line by line, since one search through a large file would hold the GIL.
    return [found for line in lines_mentioning(text) for found in _LOOKALIKE.findall(line)]


def find_first(text: str) -> str | None:
    """Returns the first redaction placeholder in the text, even if it is slightly altered."""
    return next(iter(find_all(text)), None)


def lines_mentioning(text: str) -> list[str]:
    """Returns the lines that contain the word "redacted", in any case."""
    if "redacted" not in text.lower():
        return []
    return [line.strip() for line in text.split("\n") if "redacted" in line.lower()]
