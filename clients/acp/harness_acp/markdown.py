"""Editors draw what they are sent as Markdown. These keep text from becoming a link or an image."""

import re

from harness.words import in_short, safe


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    body = safe(text).rstrip("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def code(text: str) -> str:
    line = in_short(text)
    ticks = "`" * (_longest_backticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def prose(text: str) -> str:
    return re.sub(r"[\\\[<]", r"\\\g<0>", safe(text))


def aside(text: str) -> str:
    """Harness's own words, set off from the model's."""
    quoted = "\n".join(f"> {line}" for line in prose(text).split("\n"))
    return f"\n\n{quoted}\n\n"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
