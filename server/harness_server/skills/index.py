"""Skills' names and descriptions, within a budget."""

from collections.abc import Mapping

from harness_server.common.text import clip
from harness_server.skills.skill import MAX_DESCRIPTION

# A description cut shorter than this says nothing.
_LEAST = 30


def format_lines(descriptions: Mapping[str, str], most_bytes: int) -> list[str]:
    """One for each of the first skills. The longest descriptions give way first, then all, then names."""
    length = MAX_DESCRIPTION
    while length >= _LEAST:
        found = [f"- {name}: {clip(text, length)}" for name, text in descriptions.items()]
        if sum(len(line.encode()) + 1 for line in found) <= most_bytes:
            return found
        length = length * 4 // 5
    found = []
    for name in descriptions:
        if (most_bytes := most_bytes - len(name.encode()) - 3) < 0:
            break
        found.append(f"- {name}")
    return found
