"""Hypothesis settings and the input strategies that the fuzz tests share."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_TIMES = int(os.environ.get("FUZZ_TIMES", "0"))


def rounds(count):
    """Sets how many examples a test gets: the same ones each run, or many fresh ones under `make fuzz`."""
    return settings(
        max_examples=count * (_TIMES or 1),
        derandomize=not _TIMES,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def soup(pieces, most):
    """Generates text from a parser's own tokens, which random characters would seldom produce."""
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


ODD_VALUES = [
    None, True, False, 0, -1, 1.5, 2**63, 10**30, 1e308, "", " ", "x", "\0", "\ud800", "é" * 300, "{", [],
    {}, [[]], [None], [{}], ["x"], {"": {}}, {"type": []}, {"text": 1},
]  # fmt: skip
# A mutation of a JSON document: which value to change, and its replacement. `...` removes it.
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
