"""Compares the names that users type with the ones that they may have meant."""

import difflib
import re
from collections.abc import Iterable

_MAX_NAME = 200


def normalize(name: object) -> str:
    """Without case or punctuation, so that `disallowedTools` equals `disallowed-tools`."""
    return re.sub(r"[\W_]", "", str(name).lower())


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is a typo or two away from."""
    wanted, names = normalize(name[:_MAX_NAME]), {normalize(each): each for each in known}
    # In a short name, two swapped letters fall below the cutoff.
    swapped = [each for each in names if sorted(each) == sorted(wanted) and each[:1] == wanted[:1]]
    found = difflib.get_close_matches(wanted, names, 1, cutoff=0.8) or swapped
    return names[found[0]] if found else None
