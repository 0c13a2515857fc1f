"""Escapes text for editors, which render Markdown, so that it cannot become a link or an image."""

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
    """Formats a notice from Harness as a block quote, to set it apart from the model's text."""
    quoted = "\n".join(f"> {line}" for line in escape_markdown(text).split("\n"))
    return f"\n\n{quoted}\n\n"
