"""Fuzzes instruction files with their imports, and front matter."""

import json

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fuzz.inputs import rounds, soup
from harness_server.common import front_matter
from harness_server.instructions.load import explain
from harness_server.instructions.markdown import Document, close_fence
from harness_server.instructions.place import Place
from harness_server.settings.schema import InstructionSettings

MARKUP = [
    "<!--",
    "-->",
    "\n",
    "\n\n",
    "\r",
    "```",
    "~~~",
    "`",
    "\\",
    "    ",
    "\t",
    "> ",
    "- ",
    "@a",
    " ",
    "<b>",
]
IMPORTS = [
    " @", " @", "\n@", "a.md", "b.md", "AGENTS.md", "../", "./", "~/", "/", "out.md", "link.md", "loop.md",
    ".env", "sub", "\\ ", "#x", ").", "](", "x" * 300, "é", "~x", *MARKUP[:8],
]  # fmt: skip
YAML = [
    *":-[]{},\"'|>#&*!?%@`\\ \t\n\xa0\x85\x07é", "name: ", "\nname: ", "\n  ", ": ", "- ", "&a ", "*a",
    "<<: ", "!!set ", "...", "---", '"\\ud800"', '"\\U99999999"', '"\\U00110000"', '"\\0"', "!<%ff> ",
    "%YAML 1.", "9" * 4400, "[" * 600,
]  # fmt: skip


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    home = tmp_path_factory.mktemp("user").resolve()
    root = home / "project"
    (root / "sub").mkdir(parents=True)
    for path in (home / "out.md", root / ".env"):
        path.write_text("PRIVATE")
    (root / "link.md").symlink_to(home / "out.md")
    (root / "loop.md").symlink_to("loop.md")
    return Place(root, root, home / ".harness", home)


@rounds(80)
@given(soup(MARKUP, 25))
def test_any_markdown_keeps_its_line_numbers_and_can_be_closed(text):
    document = Document(text, 1000)
    document.mentions()
    lines = text.split("\n")
    for offset, character in enumerate(document.text):
        assert character == "\n" or character in lines[document.line_at(offset) - 1]
    closed = close_fence(document.text)
    assert close_fence(closed) == closed


@rounds(32)
@given(st.tuples(*[soup(IMPORTS, 12)] * 3), st.sampled_from([40, 32768]))
def test_imports_stay_in_the_project_and_send_no_file_twice(place, texts, budget):
    names, settings = ("AGENTS.md", "a.md", "b.md"), InstructionSettings(max_bytes=budget)

    def sent(encoding, newline):
        for number, (name, text) in enumerate(zip(names, texts, strict=True)):
            (place.root / name).write_text(
                f"FILE{number}\n{text.replace(chr(13), '')}", encoding, newline=newline
            )
        return msgspec.json.encode(explain(place, settings)), explain(place, settings).text

    whole, text = sent("utf-8", "\n")
    assert b"PRIVATE" not in whole
    assert (text.count("FILE0"), text.count("FILE1") <= 1, text.count("FILE2") <= 1) == (1, True, True)
    assert sent("utf-16", "\r\n")[1] == text


def read(place, text, encoding="utf-8", newline="\n"):
    (path := place.user_home / "SKILL.md").write_text(text, encoding, newline=newline)
    try:
        return front_matter.read(path)
    except ValueError as error:
        return str(error)


@rounds(60)
@given(soup(YAML, 8))
@example('"\\U99999999"')
@example('"\\U00110000"')
@example('"\\ud800\\0"')
def test_any_front_matter_parses_or_gives_a_clear_error_however_it_was_saved(place, head):
    text = f"---\ndescription: {head}\n---\nThe body."
    found = read(place, text)
    if isinstance(found, str):
        assert found.encode().startswith(b"its front matter")
    else:
        assert found.body.endswith("The body.")
        assert msgspec.json.encode(found.fields)
        assert "\0" not in found.text("description")
    assert read(place, text, "utf-8-sig", "\r\n") == found


@rounds(20)
@given(soup([*":-[]{},\"'|>#&*!\\ é", ": ", " #", "---", "a"], 8))
@example("😀")
def test_a_quoted_value_is_read_as_it_was_written(place, value):
    assert read(place, f"---\nname: {json.dumps(value)}\n---\n").fields == {"name": value}
