"""Editors draw what they are sent as Markdown. These keep text from becoming a link or an image."""

import re

from harness.formatting import code_block, in_short, longest_backticks, safe


def fenced(text: str, language: str = "") -> str:
    return code_block(safe(text), language)


def code(text: str) -> str:
    line = in_short(text)
    ticks = "`" * (longest_backticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def prose(text: str) -> str:
    return re.sub(r"[\\\[<]", r"\\\g<0>", safe(text))


def aside(text: str) -> str:
    """Harness's own words, set off from the model's."""
    quoted = "\n".join(f"> {line}" for line in prose(text).split("\n"))
    return f"\n\n{quoted}\n\n"
