from harness.formatting import escape_invisible, escape_prose
from support.prose import CASES


def test_prose_keeps_its_emoji_and_marks_but_hides_nothing():
    assert {text: escape_prose(text) for text in CASES} == {text: CASES[text] or text for text in CASES}
    assert all(escape_invisible(text) != text for text in CASES)
