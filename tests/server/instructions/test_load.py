"""Tests the instruction loader directly, for behaviour that a session's first request does not show."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest

from harness_server.instructions.load import explain, initial_block, nested_blocks, read_source
from harness_server.instructions.place import Place
from harness_server.settings.schema import InstructionSettings

DEFAULTS = InstructionSettings()


@pytest.fixture
def place(tmp_path):
    (tmp_path / "p/.git").mkdir(parents=True)
    return Place(tmp_path / "p", tmp_path / "p", tmp_path / ".harness", tmp_path)


@pytest.fixture
def touch(place, write):
    """Loads the nested blocks for touched paths, keyed by their directories' names."""

    def touch(files, *paths, sent=(), pinned=None, room=None, **chosen):
        write(place.folder, files)
        touched = [place.folder / path for path in paths]
        blocks = nested_blocks(place, InstructionSettings(**chosen), touched, sent, pinned or {}, room)
        return {str(directory.relative_to(place.folder)): block for directory, block in blocks}

    return touch


def test_a_touch_announces_each_directory_on_the_way_down(touch, place):
    files = dict.fromkeys(
        ["AGENTS.md", "a/AGENTS.md", "a/b/c/CLAUDE.md", "a/x/AGENTS.md", "z/AGENTS.md"], "x"
    )
    blocks = touch(files, "a/b/c/new/file.py", "z", "", "/elsewhere")
    assert list(blocks) == ["a", "z", "a/b/c"]
    assert blocks["a"].text == (
        f"# AGENTS.md instructions for {place.folder}/a\n\n"
        "<INSTRUCTIONS>\n(from a/AGENTS.md)\nx\n</INSTRUCTIONS>"
    )
    assert [(file.scope, file.status) for file in blocks["a"].files] == [("below", "read")]


def test_no_file_is_announced_twice(touch, place):
    files = {"a/AGENTS.md": "@b/AGENTS.md", "a/b/AGENTS.md": "b\r\n", "a/b/CLAUDE.md": "@AGENTS.md"}
    [block] = touch(files, "a/b").values()
    inner = place.folder / "a/b/AGENTS.md"
    assert block.sources == {f"{place.folder}/a/AGENTS.md": "@b/AGENTS.md", str(inner): "b\n"}
    assert (read_source(inner), read_source(inner.parent)) == ("b\n", None)
    assert touch({}, "a/b", sent=block.sources) == {}


def test_pinned_text_outlasts_an_edit_and_a_deletion(touch, place):
    first = touch({"a/AGENTS.md": "old @b.md", "a/b.md": "b", "a/CLAUDE.local.md": "c"}, "a")["a"]
    (place.folder / "a/b.md").unlink()
    (place.folder / "a/CLAUDE.local.md").unlink()
    assert touch({"a/AGENTS.md": "new"}, "a", pinned=first.sources)["a"].text == first.text


@pytest.mark.parametrize(
    "chosen", [{"load": "user"}, {"load": "off"}, {"max_bytes": 0}, {"exclude": ("*/a/*",)}]
)
def test_settings_apply_to_nested_files(touch, place, chosen):
    assert touch({"a/AGENTS.md": "x"}, "a", **chosen) == {}
    [file] = explain(place, InstructionSettings(**chosen)).files
    assert (file.status, f"instructions.{next(iter(chosen))}" in file.reason) == ("left_out", True)


def test_a_nested_file_and_its_imports_get_40_000_characters(touch, place):
    files = {"a/AGENTS.md": "@b.md", "a/b.md": "é" * 50_000, "a/CLAUDE.local.md": "local"}
    block = touch(files, "a", max_bytes=1)["a"]
    assert (block.text.count("é"), [file.status for file in block.files]) == (39_995, ["read", "cut", "read"])
    assert (block.readable, len(block.warnings)) == ((f"{place.folder}/a/b.md",), 1)


@pytest.mark.parametrize("room", [0, 1500, 6000, 10_100, 20_000])
def test_the_blocks_fit_the_room_and_always_say_what_to_read(touch, room):
    blocks = touch(
        {"a/AGENTS.md": "line\n" * 1000, "a/b/AGENTS.md": "line\n" * 1000}, "a/b", room=room
    ).values()
    assert [len(block.sources) for block in blocks] == [1, 1]
    assert all(("read_file" in block.text) == (block.text.count("line\n") < 1000) for block in blocks)
    if room:
        assert min(room - 600, 10_000) < sum(len(block.text) for block in blocks) <= room


def test_a_directory_with_only_an_unusable_file_gives_its_warning(touch):
    blocks = touch({"a/AGENTS.md": b"\0", "b/AGENTS.md": " ", "c/CLAUDE.md": Path(__file__)}, "a", "b", "c")
    assert {name: (block.text, len(block.warnings)) for name, block in blocks.items()} == {
        "a": ("", 1),
        "c": ("", 1),
    }


def test_a_name_that_is_not_utf_8_gives_clean_strings(place):
    folder = place.folder / os.fsdecode(b"caf\xe9")
    pinned = {f"{place.folder}/caf\ufffd/AGENTS.md": "@gone.md"}
    [(_, block)] = nested_blocks(place, DEFAULTS, [folder / "file"], (), pinned)
    assert b"caf\xef\xbf\xbd/gone.md" in msgspec.json.encode(block)
    assert nested_blocks(place, DEFAULTS, [folder / "file"], block.sources, pinned) == []


def test_an_unreadable_file_is_passed_over(write):
    # Not in pytest's own directory, which is closed to the other user that root has to become.
    with tempfile.TemporaryDirectory() as name:
        folder, me = Path(name).resolve(), os.geteuid()
        write(folder, {"AGENTS.md": "closed", "CLAUDE.md": "open"})
        for path, mode in ((folder, 0o711), (folder / "AGENTS.md", 0), (folder / "CLAUDE.md", 0o644)):
            path.chmod(mode)
        os.seteuid(me or 65534)
        try:
            block = initial_block(Place(folder, folder, folder / "home", folder), DEFAULTS)
        finally:
            os.seteuid(me)
    assert (list(block.sources.values()), "unreadable" in block.warnings[0]) == (["open"], True)


def test_files_are_found_in_a_directory_too_large_to_list(place, write):
    write(place.folder, dict.fromkeys(map(str, range(2500)), "") | {"Agents.md": "a", "CLAUDE.md": "c"})
    assert [(Path(file.path).name, file.status) for file in initial_block(place, DEFAULTS).files] == [
        ("CLAUDE.md", "read"),
        ("Agents.md", "left_out"),
    ]


def test_explain_skips_ignored_trees_but_not_an_ignored_local_file(place, write):
    names = ["node_modules/x/AGENTS.md", "a/CLAUDE.local.md", "b/agents.md", ".claude/CLAUDE.md"]
    write(place.folder, dict.fromkeys(names, "x") | {".gitignore": "node_modules\nCLAUDE.local.md"})
    assert {
        os.path.relpath(file.path, place.folder): file.status for file in explain(place, DEFAULTS).files
    } == {
        ".claude/CLAUDE.md": "read",
        "a/CLAUDE.local.md": "on_touch",
        "b/agents.md": "left_out",
    }


def test_an_explanation_fits_a_frame_and_says_what_it_left_off(place, write):
    write(place.home, {"AGENTS.md": "\1" * 40_000})
    write(place.folder, {"AGENTS.md": "\1" * 32_000 + "".join(f" @{number}.md" for number in range(4000))})
    found = explain(place, DEFAULTS)
    assert len(msgspec.json.encode(found)) < 900_000
    assert ("not shown" in found.warnings[-2], "not listed" in found.warnings[-1]) == (True, True)


def test_plain_files_need_no_markdown_parser(place, write):
    write(place.folder, {"AGENTS.md": "<!-- note -->\n@a.md\n\nRun `make`.", "a.md": "```\nmake\n```"})
    code = (
        "import sys, pathlib; from harness_server.instructions import load; here = pathlib.Path.cwd();"
        "block = load.initial_block(load.Place(here, here, here / 'h', here), load.InstructionSettings());"
        "print(len(block.sources), 'markdown_it' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=place.folder) == b"2 False\n"
