from prompt_toolkit.document import Document
from prompt_toolkit.layout.processors import TransformationInput

from harness_cli.chat.paint import paint
from harness_cli.chat.wrapping import InputLayout, wrap


def test_lines_wrap_under_their_indent_and_keep_their_style_and_long_words(monkeypatch):
    monkeypatch.setenv("COLUMNS", "21")
    link = "https://example.com/a/long/path"
    rows = wrap(["  " + paint(f"日本語 words wrap between words {link} end", "dim")])
    assert rows == ["  " + paint(row, "dim") for row in ("日本語 words wrap", "between words", link, "end")]


def test_the_input_wraps_between_words_and_the_cursor_skips_a_label():
    text = "some words overflow * x"
    given = TransformationInput(None, Document(text), 0, int, [("", text)], 18, 5)
    drawn = InputLayout(lambda _: {"*": "[image #1]"}).apply_transformation(given)
    assert "".join(each[1] for each in drawn.fragments) == f"{'some words':16}{'overflow':16}[image #1] x"
    assert [drawn.source_to_display(position) for position in (11, 20, 21)] == [16, 32, 42]
