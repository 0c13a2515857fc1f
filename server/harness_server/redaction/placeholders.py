"""What stands in for a secret, and how to know it when a model hands it back."""

import re

EXACT = re.compile(r"\[REDACTED:[\w-]{1,80}\]", re.ASCII)
# A model may change the case, the brackets or the spacing, or escape them. A bare "[REDACTED]" is not
# among these, since programs that mask their own logs are full of it.
_LOOKALIKE = re.compile(
    r"[\[<{(] ?(?i:redacted) ?: ?[\w-]{1,80} ?\\?[\]>})]"
    r"|[\[<] ?REDACTED[ _=-][\w-]{1,80} ?\\?[\]>]"
    r"|REDACTED(?:\\?:|%3[Aa])[\w-]{1,80}"
)


def for_name(name: str) -> str:
    return f"[REDACTED:{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:80]}]"


def find_all(text: str) -> list[str]:
    # By line, since one search through a large file would hold the interpreter's lock.
    return [found for line in lines_mentioning(text) for found in _LOOKALIKE.findall(line)]


def find_first(text: str) -> str | None:
    """The first placeholder, even if it is lightly altered."""
    return next(iter(find_all(text)), None)


def lines_mentioning(text: str) -> list[str]:
    """The lines that hold the placeholder's word in any form."""
    if "redacted" not in text.lower():
        return []
    return [line.strip() for line in text.split("\n") if "redacted" in line.lower()]
