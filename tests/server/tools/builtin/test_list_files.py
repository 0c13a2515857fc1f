import os
from contextlib import suppress

import pytest

from harness_server.tools.builtin import list_files


async def test_ignore_files_count_at_every_depth(caller):
    for name in (".git/HEAD", "a.log", "src/keep.log", "src/gen/a", "src/b", "node_modules/x/y"):
        caller.put(name, "")
    caller.put(".gitignore", "*.log\nnode_modules/\n[z-a\n")
    caller.put("src/.gitignore", "!keep.log\n/gen\n")
    (caller.folder / "empty").mkdir()
    (caller.folder / "loop").symlink_to(".")
    inside = "src/.gitignore\nsrc/b\nsrc/keep.log"
    assert await caller.text("list_files") == f".gitignore\nempty/\nloop/\n{inside}"
    assert await caller.text("list_files", path="src") == inside


async def test_rules_above_a_repository_do_not_reach_into_it(caller):
    caller.put("../.gitignore", "*\n")
    caller.put(".git/HEAD", "")
    caller.put("a", "")
    assert await caller.text("list_files") == "a"


@pytest.mark.parametrize(
    ("path", "glob", "names"),
    [
        (".", "*.py", "a.py src/b.py src/deep/c.py"),
        (".", "./*.py", "a.py"),
        (".", "src/*.{py,ts}", "src/b.py src/d.ts"),
        (".", "!*.py", "src/d.ts src/deep/"),
        (".", "{deep,[!b-z].py}", "a.py src/deep/c.py"),
        (".", "**/src/**/?.py", "src/b.py src/deep/c.py"),
        (".", "src/**", "src/b.py src/d.ts src/deep/c.py"),
        (".", "d*/", "src/deep/c.py"),
        ("src", "src/**/*.py", "src/b.py src/deep/c.py"),
    ],
)
async def test_globs(caller, path, glob, names):
    for name in ("a.py", "src/b.py", "src/deep/c.py", "src/d.ts"):
        caller.put(name, "")
    assert (await caller.text("list_files", path=path, glob=glob)).split() == names.split()


async def test_a_glob_that_finds_nothing_says_so(caller):
    caller.put("a", "")
    for glob in ("*.rs", "[z-a", "{a"):
        assert "Nothing in . matches" in await caller.text("list_files", glob=glob)


async def test_denied_files_are_left_out(caller):
    caller.put("private/key", "")
    caller.put("public", "")
    caller.may_show = lambda path: path.name != "key"
    assert await caller.text("list_files") == "public"


async def test_a_large_tree_keeps_its_shape(caller):
    for number in range(600):
        caller.put(f"data/rows/{number:03}", "")
    caller.put("src/main.py", "")
    assert (await caller.text("list_files")).startswith("data/rows/ (600 inside)\nsrc/main.py\n[Deep folders")
    assert "data/rows/499\n[100 more." in await caller.text("list_files", path="data")


async def test_a_huge_tree_is_listed_to_the_depth_that_fits(caller, monkeypatch):
    monkeypatch.setattr(list_files, "MAX_COUNTED", 6)
    monkeypatch.setattr(list_files, "MAX_LISTED", 4)
    for name in (*(f"data/rows/{number}.py" for number in range(7)), "src/main.py", "private/key.py"):
        caller.put(name, "")
    caller.may_show = lambda path: path.name != "key.py"
    for glob in (None, "*.py"):
        assert (await caller.text("list_files", glob=glob)).startswith("data/rows/\nsrc/main.py\n[Deep")


async def test_a_glob_with_many_stars_ends(caller):
    caller.put("a" * 200, "")
    assert "Nothing in . matches" in await caller.text("list_files", glob="*a" * 30 + "*b")


async def test_a_name_that_is_not_utf8_breaks_nothing(caller):
    caller.put("a", "")
    with suppress(OSError):  # macOS refuses to make one.
        caller.put(os.fsdecode(b"\xff"), "")
    assert (await caller.text("list_files")).split("\n")[0] == "a"


async def test_a_missing_path_is_not_advised_the_same_call_again(caller):
    caller.put("a", "")
    assert (await caller.failure("list_files", path="nothing")).endswith("call list_files with no path.")
