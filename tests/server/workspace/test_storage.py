"""The store of saved contents, on real files."""

import random

import pytest

from harness_server.workspace.checkpoints import CheckpointError, Checkpoints

LARGE = random.Random(0).randbytes(1_500_000)


@pytest.fixture
def store(tmp_path):
    return Checkpoints(tmp_path / "state/checkpoints")


def save(store, folder, data):
    (folder / "file").write_bytes(data)
    return store.version(folder, folder / "file")


def test_a_large_content_is_one_file_that_is_copied_once(store, tmp_path):
    small, large = save(store, tmp_path, b"small"), save(store, tmp_path, LARGE)
    (copy,) = store.objects.iterdir()
    inode = copy.stat().st_ino
    assert save(store, tmp_path, LARGE) == large
    assert copy.stat().st_ino == inode
    assert (store.content(small), store.content(large)) == (b"small", LARGE)
    assert [store.has(each) for each in (small, large, "100644 " + "0" * 40)] == [True, True, False]


def test_an_altered_copy_is_refused_until_it_is_saved_again(store, tmp_path):
    version = save(store, tmp_path, LARGE)
    with next(store.objects.iterdir()).open("r+b") as copy:
        copy.write(b"written through a descriptor that was still open")
    for read in store.open, store.content:
        with pytest.raises(CheckpointError, match="damaged"):
            read(version)
    save(store, tmp_path, LARGE)
    assert store.content(version) == LARGE


def test_a_folder_has_a_version_only_on_request(store, tmp_path):
    (tmp_path / "folder").mkdir(0o700)
    assert store.version(tmp_path, tmp_path / "folder") is None
    assert store.version(tmp_path, tmp_path / "folder", folders=True) == "40700 -"
