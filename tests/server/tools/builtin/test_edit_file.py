import asyncio
import codecs
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_server.common.text import decode
from harness_server.tools.files.document import Document
from harness_server.tools.tool import ToolError

quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)


def utf16(text):
    return codecs.BOM_UTF16_LE + text.encode("utf-16-le", "surrogatepass")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nB\n", b"a\r\nB\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nB", b"a\nB\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "a\nB\nC\nd\n", b"a\r\nB\nC\r\nd\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n", b"b\nc\r\n"),
        (b"a\rb\r", "b", "c", b"a\rc\r"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (utf16("é\r\nb\r\n"), "é\nb", "ü\nb", utf16("ü\r\nb\r\n")),
        (utf16("a\ud800") + b"!", "a", "b", utf16("b\ud800") + b"!"),
        (b"caf\xe9\nx = 1\n", "x = 1", "x = 2", b"caf\xe9\nx = 2\n"),
        (b"x = 1 # \xe9t\xe8\n", "1 # \ufffdt\ufffd", "2 # \ufffdt\ufffd", b"x = 2 # \xe9t\xe8\n"),
        (b"caf\xe9\n", "caf\ufffd", "tea", b"tea\n"),
        (b"a.b (c)\n", "(c)", r"\1 \g<0> $&", b"a.b \\1 \\g<0> $&\n"),
    ],
)
async def test_every_byte_not_edited_stays(caller, before, old, new, after):
    path = caller.put("a", before)
    await caller.text("edit_file", path="a", old_string=old, new_string=new)
    assert path.read_bytes() == after


@quick
@given(st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE]), st.binary())
def test_any_bytes_survive_the_round_trip(bom, body):
    document = Document.parse(bom + body)
    assert document.encode(document.text) == bom + body


@quick
@given(st.lists(st.sampled_from([b"a", b" ", b"\n", b"\r\n", b"\xe9", b"\xe2\x82", "é".encode()])), st.data())
def test_text_copied_from_a_read_always_matches_and_keeps_its_bytes(pieces, data):
    at = data.draw(st.integers(0, len(pieces)))
    before = b"".join([*pieces[:at], b"OLD", *pieces[at:]])
    document = Document.parse(before)
    old = decode(before).replace("\r\n", "\n")
    text, _ = document.replace(old, old.replace("OLD", "NEW"))
    assert document.encode(text) == before.replace(b"OLD", b"NEW")


@pytest.mark.parametrize("new", ["B", "B\nC"])
@pytest.mark.parametrize("filler", [1, 10, 20_000])
async def test_git_can_apply_the_diff(caller, filler, new):
    before = "b\r\n" + "same\f\n" * filler + "b"
    path = caller.put("a", before)
    output = await caller.call("edit_file", path="a", old_string="b", new_string=new, replace_all=True)
    subprocess.run(["git", "apply", "-R"], input=output.diff.encode(), cwd=caller.folder, check=True)
    assert path.read_bytes() == before.encode()


SOURCE = "import os\n\n\ndef area(width, height):\n\treturn width * height\n\n\nprint(area(2, 3))\n"


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("", "x", "old_string is empty"),
        ("os", "os", "the same"),
        ("area(", "size(", "at lines 4, 8. Add neighbouring lines"),
        ("return width + heigth", "x", "line 5. Copy from it exactly:\n5\t\treturn width * height"),
        ("def area(width, height):\n    return width * height", "x", "Only the whitespace differs"),
        ("1\timport os", "x", "Leave out the line numbers"),
        ("print(area(1, 1))", "print(area(2, 3))", "already at line 8"),
        ("zzzzzzzzzz", "x", "Call read_file now"),
        ("   \n  ", "x", "Call read_file now"),
    ],
)
async def test_an_edit_that_cannot_work_helps_and_changes_nothing(caller, old, new, advice):
    path = caller.put("a.py", SOURCE)
    assert advice in await caller.failure("edit_file", path="a.py", old_string=old, new_string=new)
    with pytest.raises(ToolError):
        caller.propose("edit_file", path="a.py", old_string=old, new_string=new)
    assert path.read_text() == SOURCE


async def test_replace_all_finds_its_places_among_crlf_and_stray_bytes(caller):
    path = caller.put("a", b"x\r\n\xe9\xe8x\xe9\xe8\r\n\r\nx\nx")
    result = await caller.text("edit_file", path="a", old_string="x", new_string="y\nz", replace_all=True)
    assert result == "Edited a at 4 places, lines 1, 2, 4, 5."
    assert path.read_bytes() == b"y\r\nz\r\n\xe9\xe8y\r\nz\xe9\xe8\r\n\r\ny\nz\ny\r\nz"


async def test_overlapping_matches_are_ambiguous(caller):
    caller.put("a", "x\nx\nx\n")
    assert "lines 1, 2" in await caller.failure("edit_file", path="a", old_string="x\nx", new_string="y")


async def test_stray_bytes_are_never_guessed_at(caller):
    path = caller.put("a", b"\xe9 or \xe8\n")
    error = await caller.failure("edit_file", path="a", old_string="\ufffd or \ufffd", new_string="\ufffd")
    assert "smaller edits" in error
    assert "not UTF-8" in await caller.failure("write_file", path="a", content="\ufffd and \ufffd\n")
    assert path.read_bytes() == b"\xe9 or \xe8\n"


async def test_what_is_not_a_text_file_is_refused(caller):
    caller.put("a.bin", b"a\0")
    caller.put("huge", b"a" * 10_000_001)
    os.mkfifo(caller.folder / "pipe")
    for path, advice in {"a.bin": "binary", "huge": "10 MB", "pipe": "regular", "b.bin": "a.bin?"}.items():
        assert advice in await caller.failure("edit_file", path=path, old_string="a", new_string="b")


@pytest.mark.parametrize(
    ("tool", "given"),
    [("edit_file", {"old_string": "one", "new_string": "1"}), ("write_file", {"content": "1\n"})],
)
async def test_a_file_that_changed_since_it_was_read_must_be_read_again(caller, tool, given):
    caller.put("a", "one\n")
    await caller.text("read_file", path="a")
    path = caller.put("a", "one\ntwo\n")
    assert "read it again" in await caller.failure(tool, path="./a", **given)
    assert path.read_text() == "one\ntwo\n"
    await caller.text("read_file", path="a")
    await caller.text(tool, path="a", **given)
    await caller.text("edit_file", path="a", old_string="1", new_string="its own edits need no reading")


async def test_a_proposal_changes_nothing_and_is_bound_to_the_content(caller):
    path = caller.put("a", "one\n")
    given = {"path": "a", "old_string": "one", "new_string": "two"}
    proposal = caller.propose("edit_file", **given)
    assert proposal.preview.text == "--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-one\n+two\n"
    assert (proposal.preview.kind, proposal.preview.path) == ("diff", str(path))
    assert caller.propose("edit_file", **given) == proposal
    caller.put("a", "one\nmore\n")
    assert caller.propose("edit_file", **given).fingerprint != proposal.fingerprint


@pytest.mark.parametrize("name", ["web/node_modules/a/index.js", "env/lib/site-packages/a.py", "env/bin/a"])
async def test_an_edit_to_an_installed_package_does_not_reach_the_cache_that_it_links_to(caller, name):
    caller.put("env/pyvenv.cfg", "")
    path, cached = caller.put(name, "old\n"), caller.folder / "cached"
    os.link(path, cached)
    await caller.text("edit_file", path=name, old_string="old", new_string="new")
    assert (path.read_text(), cached.read_text()) == ("new\n", "old\n")


@pytest.mark.parametrize("link", [os.link, os.symlink])
async def test_sessions_that_edit_one_file_at_once_lose_nothing(new_caller, link):
    path = new_caller().put("0", "".join(f"old {number};\n" for number in range(20)))
    link(path, path.with_name("1"))
    await asyncio.gather(
        *(
            new_caller().text("edit_file", path=str(n % 2), old_string=f"old {n};", new_string=f"new {n};")
            for n in range(20)
        )
    )
    assert path.read_text() == "".join(f"new {number};\n" for number in range(20))


@pytest.mark.parametrize(
    ("name", "text", "language"),
    [
        ("a.py", "x = '\\d'\ny = [1]\n", "Python"),
        ("a.json", "[\n1]", "JSON"),
        ("a.toml", "\nx = [1]", "TOML"),
    ],
)
async def test_an_edit_that_breaks_the_syntax_says_so(caller, name, text, language):
    caller.put(name, text)
    result = await caller.text("edit_file", path=name, old_string="1]", new_string="1 2]")
    assert f"now does not parse as {language}" in result
    assert "line 2" in result
    assert "did not before" in await caller.text("edit_file", path=name, old_string="2", new_string="3")
    assert (
        await caller.text("edit_file", path=name, old_string=" 3", new_string="")
        == f"Edited {name} at line 2."
    )
