"""Formats the list of skill names and descriptions for the model, within a byte budget."""

from collections.abc import Mapping

from harness_server.common.text import clip, lines_within
from harness_server.skills.skill import MAX_DESCRIPTION

# A description cut shorter than this says nothing.
_MIN_DESCRIPTION = 30


def format_lines(descriptions: Mapping[str, str], max_bytes: int) -> list[str]:
    """Formats a line per skill. To fit, it shortens descriptions, then drops them, then drops skills."""
    length = MAX_DESCRIPTION
    while length >= _MIN_DESCRIPTION:
        lines = [f"- {name}: {clip(text, length)}" for name, text in descriptions.items()]
        if sum(len(line.encode()) + 1 for line in lines) <= max_bytes:
            return lines
        length = length * 4 // 5
    return lines_within((f"- {name}" for name in descriptions), max_bytes)
