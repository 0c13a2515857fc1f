"""Suggests the closest match when an edit cannot find the text to replace."""

import difflib
import re
from collections import Counter

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip

_NUMBERED = lazy_regex(r"^ *\d+\t", re.MULTILINE)
_SHOWN_LINES = 25
_SHOWN_WIDTH = 280
# Bounds on the fuzzy comparison, which is slow.
_COMPARED_WIDTH = 200
_COMPARED_LINES = 20_000
_PLACES_PER_LINE = 1000
_PROBES = 3


def advice(text: str, old: str, new: str, new_name: str = "new_string") -> str:
    text = clean(text).replace("\r\n", "\n")
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    if _NUMBERED.match(old) and _NUMBERED.sub("", old) in text:
        return "Leave out the line numbers that read_file shows, and the tab after each."
    hints = []
    # Only check a longer `new`, since short text matches by chance.
    if len(new.strip()) > 10 and (at := text.find(new)) >= 0:
        line = text.count("\n", 0, at) + 1
        hints.append(f"{new_name} is already at line {line}, so the edit may have been made.")
    start = _likeliest_start(lines, wanted)
    if start is None:
        return " ".join([*hints, "Nothing like it is there. You must read the file. Call read_file now."])
    found = lines[start : start + len(wanted)]
    if "".join("".join(found).split()) == "".join(old.split()):
        hints.append("Only the whitespace differs.")
    # For a long passage, show the part where it first differs.
    differs = next((index for index, (a, b) in enumerate(zip(found, wanted, strict=False)) if a != b), 0)
    skipped = max(differs - 3, 0) if len(found) > _SHOWN_LINES else 0
    shown = enumerate(found[skipped : skipped + _SHOWN_LINES], start + skipped + 1)
    quoted = "\n".join(f"{number}\t{clip(line, _SHOWN_WIDTH)}" for number, line in shown)
    return " ".join([*hints, f"The nearest match is at line {start + 1}. Copy from it exactly:\n{quoted}"])


def _likeliest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Finds the line where the wanted passage most likely starts, by a vote among its similar lines."""
    places: dict[str, list[int]] = {}
    for index, line in enumerate(lines):
        if (key := _key(line)) and len(places.setdefault(key, [])) < _PLACES_PER_LINE:
            places[key].append(index)
    keys = sorted(enumerate(map(_key, wanted)), key=lambda item: -len(item[1]))
    candidates = list(places)[:_COMPARED_LINES]
    votes: Counter[int] = Counter()
    for rank, (offset, key) in enumerate(keys[:_SHOWN_LINES]):
        similar = [key] if key in places else []
        if key and not similar and rank < _PROBES:
            similar = [line for line in candidates if key in line][:1]
            similar = similar or difflib.get_close_matches(key, candidates, n=1)
        for line in similar:
            for index in places[line]:
                votes[max(index - offset, 0)] += len(key)
    return votes.most_common(1)[0][0] if votes else None


def _key(line: str) -> str:
    return "".join(line[: _COMPARED_WIDTH * 2].split())[:_COMPARED_WIDTH]
