import re

import pytest

from harness_server.common.regex import lazy_regex


def test_a_pattern_keeps_its_text_and_flags():
    word = lazy_regex(r"a(b+)", re.IGNORECASE)

    assert word.pattern == "a(b+)"
    assert [word.findall(text) for text in ("xABB", "ab")] == [["BB"], ["b"]]


def test_a_pattern_is_compiled_only_when_it_is_used():
    broken = lazy_regex("(")

    with pytest.raises(re.error):
        broken.match("")
