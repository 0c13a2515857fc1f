"""A file that git tracks belongs to the project, whatever `.gitignore` says."""

import shutil

import pytest

from harness_server.workspace import file_search, tree
from support.repos import git

PACK = "tools/build/pack.py"


@pytest.fixture(autouse=True)
def project(caller):
    caller.put(".gitignore", "build/\n*.log\n")
    for name in (PACK, "tools/build/junk.py", "build/junk.py", "kept.log", "junk.log", "main.py"):
        caller.put(name, "MARK\n")
    git(caller.folder, "init", "-q")
    git(caller.folder, "add", "-f", PACK, "kept.log", "main.py")


async def found(caller, **given):
    return (await caller.text("search", pattern="MARK", **given)).replace(":1:MARK", "").split("\n")


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ({}, ["kept.log", "main.py", PACK]),
        ({"path": "tools"}, [PACK]),
        ({"glob": "*.py"}, ["main.py", PACK]),
        ({"glob": "!*.py"}, ["kept.log"]),
        ({"glob": "tools"}, [PACK]),
        ({"glob": "!tools"}, ["kept.log", "main.py"]),
    ],
)
async def test_search_finds_them(caller, given, names):
    assert await found(caller, **given) == names


async def test_listings_completion_and_near_matches_have_them(caller):
    assert await caller.text("list_files") == f".gitignore\nkept.log\nmain.py\n{PACK}"
    assert "tools/build/" in await caller.failure("read_file", path="tools")
    assert f"Did you mean {PACK}?" in await caller.failure("read_file", path="pack.py")
    assert file_search.matching_files(caller.folder, "pack", bool, 30).names == [PACK]


@pytest.mark.parametrize("folder", ["lib", "build/lib"])
async def test_a_submodule_has_tracked_files_of_its_own(caller, folder):
    inner = caller.put(f"{folder}/.gitignore", "*.gen\n").parent
    caller.put(f"{folder}/kept.gen", "MARK\n")
    caller.put(f"{folder}/junk.gen", "MARK\n")
    git(inner, "init", "-q")
    git(inner, "add", "-f", "kept.gen")
    git(caller.folder, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{folder}")
    assert await found(caller, glob="*.gen") == [f"{folder}/kept.gen"]


async def test_an_ignore_file_still_hides_them(caller):
    caller.put(".ignore", "tools/\nmain.py\n")
    assert await found(caller) == ["kept.log"]


def test_the_index_leads_to_no_deleted_file_and_through_no_link(caller, tmp_path):
    (caller.folder / "kept.log").unlink()
    shutil.move(caller.folder / "tools/build", tmp_path / "outside")
    (caller.folder / "tools/build").symlink_to(tmp_path / "outside")
    assert sorted(tree.walk(caller.folder)) == [".gitignore", "main.py", "tools", "tools/build"]
