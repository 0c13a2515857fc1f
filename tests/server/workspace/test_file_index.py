import os
import random
import shutil
import threading
from types import SimpleNamespace

import pytest

from harness_server.common import ripgrep
from harness_server.workspace import early_names, file_index, file_search, git_index, tree
from harness_server.workspace.file_search import Matches, matching_files
from support.repos import git


def put(folder, name, text=""):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


@pytest.mark.parametrize("trusts_ctimes", [False, True])
def test_the_listing_follows_every_change(tmp_path, monkeypatch, trusts_ctimes):
    if trusts_ctimes:
        monkeypatch.setattr(file_index._Index, "_settled", lambda _, path: file_index._stamp(path))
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
        return matching_files(tmp_path, query, lambda path: path.suffix != ".secret", 4).names

    assert complete("MAIN") == ["main", "src/İ/Main.py", "src/domain.py", "main/a"]
    assert complete("") == ["my", "src", "main", "src/İ"]
    assert complete("madm") == ["my/admin"]
    put(tmp_path, "src/İ/fresh")
    assert complete("fresh") == ["src/İ/fresh"]


@pytest.mark.parametrize("kept", [3, 500])
def test_narrowing_the_last_keystrokes_matches_gives_what_a_fresh_search_does(tmp_path, monkeypatch, kept):
    chance = random.Random(kept)

    def word(length):
        return "".join(chance.choices("abB", k=length))

    def complete(query, limit):
        monkeypatch.setattr(file_search, "_MAX_NARROWED", limit)
        return list(dict.fromkeys((narrowed if limit > 0 else fresh).containing(query)))

    for _ in range(60):
        put(tmp_path, f"{word(2)}/{word(chance.randrange(1, 6))}")
    narrowed, fresh = (file_search._Names(file_index.listing(tmp_path)) for _ in range(2))
    query = ""
    for _ in range(300):
        query = chance.choice([query + chance.choice("ab/"), chance.choice("ab") + query, query[:-2]])
        assert complete(query, kept) == complete(query, -1)


def test_ripgrep_is_not_left_to_walk_a_folder_of_repositories(tmp_path):
    put(tmp_path, "sub/a")
    assert file_index.listing(tmp_path).unwalked == []
    git(tmp_path / "sub", "init")
    assert file_index.listing(tmp_path).unwalked is None


def test_a_large_tree_is_completed_before_it_is_indexed(tmp_path, monkeypatch):
    walk, may_walk, may_run = file_index._Index._rebuilt, threading.Event(), threading.Event()
    monkeypatch.setattr(file_index._Index, "_rebuilt", lambda index: may_walk.wait() and walk(index))
    monkeypatch.setattr(early_names, "_SAMPLE", 10)
    for name in ("first", *(f"deep/file{number}" for number in range(10, 40))):
        put(tmp_path, name)
    put(tmp_path, ".gitignore", "file10")
    put(tmp_path, "deep/er/and/last")

    def complete(query, limit):
        return matching_files(
            tmp_path, query, lambda _: True, limit, lambda: may_run.wait() and ripgrep.find("")
        ).names

    first, second = complete("f", 2)
    assert (first, second[:9]) == ("first", "deep/file")
    may_run.set()
    assert complete("file", 50) == [f"deep/file{number}" for number in range(11, 40)]
    assert complete("and", 50) == ["deep/er/and", "deep/er/and/last"]
    may_walk.set()
    put(tmp_path, "deep/fresh")
    assert complete("fresh", 50) == ["deep/fresh"]


def test_a_tree_that_is_too_large_is_completed_within_the_typed_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ENTRIES", 2)
    for name in "abc":
        put(tmp_path, f"{name}/file")
    for name in "abc":
        assert matching_files(tmp_path, f"{name}/fi", bool, 9) == Matches([f"{name}/file"])
    assert matching_files(tmp_path, "fi", bool, 9).partial


@pytest.fixture
def trusted_stamps(monkeypatch):
    """Makes the index trust recent stamps, as it does old ones."""
    monkeypatch.setattr(file_index._Index, "_settled", lambda _, path: file_index._stamp(path))


def assert_follows(top, change):
    before, clock = file_index.listing(top).names, top.parent / "clock"
    clock.touch()
    tick = clock.stat().st_ctime_ns
    while clock.stat().st_ctime_ns == tick:
        os.utime(clock)
    change()
    assert file_index.listing(top).names == sorted(tree.walk(top)) != before


def test_an_edit_to_a_configured_global_ignore_file_counts(tmp_path, monkeypatch, trusted_stamps):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    put(tmp_path, ".gitconfig", "[core]\n\texcludesFile = ~/my-rules\n")
    put(tmp_path, "my-rules", "*.log\n")
    put(tmp_path, "top/a.log")
    assert_follows(tmp_path / "top", lambda: put(tmp_path, "my-rules"))


def test_a_nested_repository_comes_and_goes(tmp_path, trusted_stamps):
    top = tmp_path / "top"
    for name, text in {".git/HEAD": "", ".gitignore": "*.log", "nested/deep/a.log": ""}.items():
        put(top, name, text)
    assert_follows(top, (top / "nested/.git").mkdir)
    assert_follows(top, (top / "nested/.git").rmdir)


def test_a_folder_of_repositories_keeps_its_rules_after_a_change(tmp_path, trusted_stamps):
    top = tmp_path / "top"
    for name, text in {".gitignore": "*.log", "one/.git/HEAD": "", "one/a.log": ""}.items():
        put(top, name, text)
    assert_follows(top, lambda: put(top, "one/new"))


def test_folders_of_the_same_age_are_swapped(tmp_path, monkeypatch, trusted_stamps):
    top, real = tmp_path / "top", os.stat

    def coarse(path, **options):
        info = real(path, **options)
        return SimpleNamespace(st_ino=info.st_ino, st_ctime_ns=1) if str(path).endswith("/sub") else info

    monkeypatch.setattr(file_index, "os", SimpleNamespace(**vars(os) | {"stat": coarse}))
    put(top, "a/sub/old")
    put(top, "b/sub/new")
    assert_follows(top, lambda: ((top / "a").rename(tmp_path / "gone"), (top / "b").rename(top / "a")))


def test_a_file_that_is_made_during_the_walk_is_found_next_time(tmp_path, monkeypatch):
    put(tmp_path, "a/old")
    names = list(tree.unignored(tmp_path))

    def outrun(*_, **__):
        put(tmp_path, "a/new")
        return iter(names)

    with monkeypatch.context() as patch:
        patch.setattr(tree, "unignored", outrun)
        file_index.listing(tmp_path)
    assert file_index.listing(tmp_path).names == ["a", "a/new", "a/old"]


def test_unused_names_are_freed(tmp_path, monkeypatch):
    put(tmp_path, "a")
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", "a")
    file_index.listing(tmp_path)
    monkeypatch.setattr(file_index, "_UNUSED_SECONDS", -1)
    assert file_index.forget_unused()
    assert (file_index._indexes, git_index._read_tracked.cache_info().currsize) == ({}, 0)
    assert not file_index.forget_unused()
