"""No edit leaves a file in two encodings, or with a broken character."""

import pytest

from harness_server.common.text import decode
from harness_server.tools.tool import ToolError

SOURCE = '# {}\nname = "{}"\npath = "a\\b"\ncount = 1\n'
# The second byte of 表, 功 and 乗 is a backslash.
FILES = {
    "shift_jis": SOURCE.format("港の一覧", "表示"),
    "big5": SOURCE.format("港口", "功能"),
    "gbk": SOURCE.format("港口", "乗客"),
    "euc_kr": SOURCE.format("항구", "표시"),
    "latin-1": SOURCE.format("Übersicht", "café"),
}


async def refused(caller, data, tool="edit_file", **given):
    path = caller.put("a", data)
    with pytest.raises(ToolError):
        caller.propose(tool, path="a", **given)
    error = await caller.failure(tool, path="a", **given)
    assert path.read_bytes() == data
    return error


@pytest.mark.parametrize("encoding", FILES)
@pytest.mark.parametrize("text", ["灯台", "é", "\ufffd"])
async def test_text_that_is_not_ascii_is_refused_with_the_cause(caller, encoding, text):
    data = FILES[encoding].encode(encoding)
    error = await refused(caller, data, old_string="count = 1", new_string=f"count = 1  # {text}")
    assert "a is not UTF-8" in error
    assert "iconv" in error
    assert "a is not UTF-8" in await refused(caller, data, "write_file", content=f"# {text}\n")


@pytest.mark.parametrize("encoding", FILES)
async def test_an_ascii_edit_keeps_the_text_that_it_spans(caller, encoding):
    path = caller.put("a", FILES[encoding].encode(encoding))
    shown = decode(path.read_bytes())
    await caller.text("edit_file", path="a", old_string=shown, new_string=shown.replace("name", "title"))
    assert path.read_bytes().decode(encoding) == FILES[encoding].replace("name", "title")


@pytest.mark.parametrize("encoding", ["shift_jis", "big5", "gbk"])
@pytest.mark.parametrize("new", ["/", "\\\\", ""])
async def test_half_of_a_character_is_not_taken_for_ascii(caller, encoding, new):
    data = FILES[encoding].encode(encoding)
    assert "half of one" in await refused(caller, data, old_string="\\", new_string=new, replace_all=True)


async def test_replacing_the_last_stray_byte_does_not_change_the_encoding(caller):
    await refused(caller, "café\n".encode("latin-1"), old_string="caf\ufffd", new_string="thé")


async def test_texts_that_only_look_alike_are_not_all_replaced(caller):
    given = {"old_string": '"\ufffd"', "new_string": "NAME", "replace_all": True}
    assert "only look alike" in await refused(caller, 'a = "é"\nb = "ü"\n'.encode("latin-1"), **given)
    path = caller.put("a", 'a = "é"\nb = "é"\n'.encode("latin-1"))
    await caller.text("edit_file", path="a", **given)
    assert path.read_bytes() == b"a = NAME\nb = NAME\n"


async def test_a_loss_that_may_be_meant_is_reported(caller):
    caller.put("a", FILES["shift_jis"].encode("shift_jis"))
    assert "not UTF-8, which is now gone" in await caller.text("write_file", path="a", content="plain\n")
    assert "characters are missing" in await caller.text("write_file", path="copy", content="caf\ufffd x\n")
    assert "missing" not in await caller.text("edit_file", path="copy", old_string="x", new_string="y")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_unicode_file_takes_any_text(caller, encoding):
    path = caller.put("a", "港\n".encode(encoding))
    await caller.text("edit_file", path="a", old_string="港", new_string="灯台")
    assert path.read_bytes() == "灯台\n".encode(encoding)


async def test_a_file_whose_lines_end_in_cr_keeps_that(caller):
    path = caller.put("a", b"a\rb\r")
    await caller.text("edit_file", path="a", old_string="a", new_string="a\nx")
    assert path.read_bytes() == b"a\rx\rb\r"
    assert "its CR line" in await caller.text("write_file", path="a", content="c\nd\n")
    assert path.read_bytes() == b"c\rd\r"
