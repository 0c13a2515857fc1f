import pytest

from harness_server.providers.arguments import read_arguments


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("", {}),
        ("null", {}),
        ('"{\\"a\\": 1}"', {"a": 1}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        ('{"a": "\\ud83d\\ude00 \\ud83d"}', {"a": "😀 \ufffd"}),
    ],
)
def test_unambiguous_arguments_are_parsed(text, arguments):
    assert read_arguments(text) == (arguments, None)


def test_the_deepest_nesting_allowed():
    assert read_arguments(nested(32))[1] is None


FAULTS = [
    ('{"a": ', "not valid JSON"),
    ("{}{}", "not valid JSON"),
    ("[1]", "not an object"),
    ('"ls"', "not an object"),
    ('{"a": NaN}', "not finite"),
    ('{"a": 1e999}', "not finite"),
    (f'{{"a": {2**63}}}', "too large"),
    ('{"a": ' + "9" * 5000 + "}", "too large"),
    (nested(33), "nested"),
    (nested(100_000), "nested"),
]


@pytest.mark.parametrize(("text", "reason"), FAULTS, ids=[reason for _, reason in FAULTS])
def test_unusable_arguments_give_a_short_error(text, reason):
    arguments, fault = read_arguments(text)
    assert arguments == {}
    assert reason in fault
    assert len(fault) < 400
