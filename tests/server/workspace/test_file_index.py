import os
import shutil

import pytest

from harness_server.workspace import file_index, tree
from harness_server.workspace.file_search import matching_files
from support.repos import git


def put(folder, name, text=""):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


@pytest.mark.parametrize("trusts_ctimes", [False, True])
def test_the_listing_follows_every_change(tmp_path, monkeypatch, trusts_ctimes):
    if trusts_ctimes:
        monkeypatch.setattr(file_index._Index, "_settled", lambda _, path: file_index._ctime(path))
    top, clock = tmp_path / "top", tmp_path / "clock"
    for name in ("a/b/c", "a/x.log", "build/deep/kept", "z"):
        put(top, name)
    changes = [
        lambda: put(top, ".gitignore", "build/\n"),
        lambda: put(top, "a/b/new/deep/file"),
        lambda: (top / "a/b").rename(top / "moved"),
        lambda: put(top, "a/.gitignore", "*.log\n"),
        lambda: put(top, "a/.gitignore", "other\n"),
        lambda: git(top, "init", "-q"),
        lambda: git(top, "add", "-f", "build/deep/kept"),
        lambda: (top / "build/deep/kept").unlink(),
        lambda: put(top, "build/deep/kept"),
        lambda: put(top, ".git/info/exclude", "z\n"),
        lambda: (shutil.rmtree(top / "moved"), (top / "moved").symlink_to("a")),
        lambda: put(tmp_path, ".ignore", "*.log\n"),
    ]
    before = file_index.listing(top).names
    for change in changes:
        clock.touch()
        tick = clock.stat().st_ctime_ns
        while trusts_ctimes and clock.stat().st_ctime_ns == tick:
            os.utime(clock)
        change()
        assert file_index.listing(top).names == sorted(tree.walk(top))
    assert file_index.listing(top).names != before


def test_completion_ranks_names_and_finds_a_new_file(tmp_path, monkeypatch):
    monkeypatch.setattr(file_index, "_NEAREST", 1)
    monkeypatch.setattr(file_index, "_QUICK_SHARE", 1e-9)
    for name in ("src/domain.py", "src/İ/Main.py", "main/a", "my/admin", "my/adm.secret"):
        put(tmp_path, name)

    def complete(query):
        return matching_files(tmp_path, query, lambda path: path.suffix != ".secret", 4)

    assert complete("MAIN") == ["main", "src/İ/Main.py", "src/domain.py", "main/a"]
    assert complete("") == ["my", "src", "main", "src/İ"]
    assert complete("madm") == ["my/admin"]
    put(tmp_path, "src/İ/fresh")
    assert complete("fresh") == ["src/İ/fresh"]


def test_a_tree_that_is_too_large_is_completed_within_the_typed_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ENTRIES", 2)
    for name in "abc":
        put(tmp_path, f"{name}/file")
    for name in "abc":
        assert matching_files(tmp_path, f"{name}/fi", bool, 9) == [f"{name}/file"]
