"""How much input the tests get, and the kinds that they share."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_TIMES = int(os.environ.get("FUZZ_TIMES", "0"))


def rounds(count):
    """The same examples each time. Under `make fuzz`, many more, from a fresh seed."""
    return settings(
        max_examples=count * (_TIMES or 1),
        derandomize=not _TIMES,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def soup(pieces, most):
    """Text made of what a parser cares about, which random characters would seldom spell."""
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


ODD_VALUES = [
    None, True, False, 0, -1, 1.5, 2**63, 10**30, 1e308, "", " ", "x", "\0", "\ud800", "é" * 300, "{", [],
    {}, [[]], [None], [{}], ["x"], {"": {}}, {"type": []}, {"text": 1},
]  # fmt: skip
# Which value of a JSON document, and what is put in its place. `...` removes it.
damage = st.lists(st.tuples(st.integers(0, 999), st.sampled_from([..., *ODD_VALUES])), min_size=1, max_size=4)


def damaged(document, changes):
    document = copy.deepcopy(document)
    for number, value in changes:
        if places := list(_places(document)):
            parent, key = places[number % len(places)]
            if value is ...:
                del parent[key]
            else:
                parent[key] = copy.deepcopy(value)
    return document


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
