import hashlib
import struct

import pytest

from harness_server.workspace import git_index, tree
from support.repos import git

FORMS = {
    "default": [],
    "version 3": [("add", "--intent-to-add", "later")],
    "version 4": [("update-index", "--index-version", "4")],
    "split": [("update-index", "--split-index"), ("add", "later")],
    "with a tree cache": [("write-tree",)],
}


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_index_gives_the_same_names(tmp_path, form, hashes):
    files = {"n" * length for length in range(1, 20)} | {"a-b", "a.b", "a0", "é\n"}
    (tmp_path / "a/deep").mkdir(parents=True)
    for name in (*files, "a/deep/x", "a/y"):
        (tmp_path / name).touch()
    git(tmp_path, "init", f"--object-format={hashes}")
    git(tmp_path, "add", ".")
    (tmp_path / "later").touch()
    for command in FORMS[form]:
        git(tmp_path, *command)
        files |= {"later"} & set(command)
    tracked = git_index.tracked(str(tmp_path))
    assert tracked.names_in(str(tmp_path)) == dict.fromkeys(files, False) | {"a": True}
    assert tracked.names_in(f"{tmp_path}/a") == {"deep": True, "y": False}
    assert not tracked.names_in(f"{tmp_path}/a0")
    assert not tracked.names_in(str(tmp_path.parent))


def write_index(top, version, count, entries):
    data = struct.pack(">4sII", b"DIRC", version, count) + entries
    (top / ".git").mkdir()
    (top / ".git/index").write_bytes(data + hashlib.sha1(data).digest())


def test_a_path_without_an_end_does_not_hang_the_reader(tmp_path):
    write_index(tmp_path, 2, 1, b"a" * 4_000_000)
    assert not git_index.tracked(str(tmp_path)).names_in(str(tmp_path))


def test_a_small_index_cannot_fill_the_memory(tmp_path):
    entry = bytes(60) + b"\x0f\xff\0%s\0"
    write_index(tmp_path, 4, 1001, entry % (b"a" * 10_000) + entry % b"a" * 1000)
    assert not git_index.tracked(str(tmp_path)).names_in(str(tmp_path))


def test_tracked_folders_that_are_gone_are_not_entered(tmp_path):
    write_index(tmp_path, 4, 1, bytes(60) + b"\x0f\xff\0" + b"a/" * 3000 + b"a\0")
    assert tree._tracked_not_shown(tmp_path, set(), None) == {"a"}
