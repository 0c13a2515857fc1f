"""Matches names that users type against known names, ignoring case, punctuation and typos."""

import difflib
import re
from collections.abc import Iterable

_MAX_NAME = 200


def normalize(name: object) -> str:
    """Lower-cases a name and drops its punctuation, so that `disallowedTools` equals `disallowed-tools`."""
    return re.sub(r"[\W_]", "", str(name).lower())


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that is within a typo or two of `name`, if there is one."""
    wanted, names = normalize(name[:_MAX_NAME]), {normalize(each): each for each in known}
    # In a short name, two swapped letters fall below the cutoff.
    swapped = [each for each in names if sorted(each) == sorted(wanted) and each[:1] == wanted[:1]]
    found = difflib.get_close_matches(wanted, names, 1, cutoff=0.8) or swapped
    return names[found[0]] if found else None
