"""A file that git tracks belongs to the project, whatever `.gitignore` says."""

import shutil

import pytest

from harness_server.workspace import file_search, tree
from support.repos import git

PACK = "tools/build/pack.py"


@pytest.fixture(autouse=True)
def project(desk):
    desk.put(".gitignore", "build/\n*.log\n")
    for name in (PACK, "tools/build/junk.py", "build/junk.py", "kept.log", "junk.log", "main.py"):
        desk.put(name, "MARK\n")
    git(desk.folder, "init", "-q")
    git(desk.folder, "add", "-f", PACK, "kept.log", "main.py")


async def found(desk, **given):
    return (await desk.text("search", pattern="MARK", **given)).replace(":1:MARK", "").split("\n")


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
async def test_search_finds_them(desk, given, names):
    assert await found(desk, **given) == names


async def test_listings_completion_and_near_matches_have_them(desk):
    assert await desk.text("list_files") == f".gitignore\nkept.log\nmain.py\n{PACK}"
    assert "tools/build/" in await desk.failure("read_file", path="tools")
    assert f"Did you mean {PACK}?" in await desk.failure("read_file", path="pack.py")
    assert file_search.matching_files(desk.folder, "pack") == [PACK]


@pytest.mark.parametrize("folder", ["lib", "build/lib"])
async def test_a_submodule_has_tracked_files_of_its_own(desk, folder):
    inner = desk.put(f"{folder}/.gitignore", "*.gen\n").parent
    desk.put(f"{folder}/kept.gen", "MARK\n")
    desk.put(f"{folder}/junk.gen", "MARK\n")
    git(inner, "init", "-q")
    git(inner, "add", "-f", "kept.gen")
    git(desk.folder, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{folder}")
    assert await found(desk, glob="*.gen") == [f"{folder}/kept.gen"]


async def test_an_ignore_file_still_hides_them(desk):
    desk.put(".ignore", "tools/\nmain.py\n")
    assert await found(desk) == ["kept.log"]


def test_the_index_leads_to_no_deleted_file_and_through_no_link(desk, tmp_path):
    (desk.folder / "kept.log").unlink()
    shutil.move(desk.folder / "tools/build", tmp_path / "outside")
    (desk.folder / "tools/build").symlink_to(tmp_path / "outside")
    assert sorted(tree.walk(desk.folder)) == [".gitignore", "main.py", "tools", "tools/build"]
