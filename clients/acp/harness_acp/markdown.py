"""Editors draw what they are sent as Markdown. These keep text from becoming a link or an image."""

import re

from harness.formatting import code_block, escape_controls, longest_backticks, shorten


def fenced(text: str, language: str = "") -> str:
    return code_block(escape_controls(text), language)


def inline_code(text: str) -> str:
    line = shorten(text)
    ticks = "`" * (longest_backticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\\[<]", r"\\\g<0>", escape_controls(text))


def blockquote(text: str) -> str:
    """Harness's own words, set off from the model's."""
    quoted = "\n".join(f"> {line}" for line in escape_markdown(text).split("\n"))
    return f"\n\n{quoted}\n\n"
