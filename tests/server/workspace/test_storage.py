"""The store of saved contents, on real files."""

import os
import random
import time
from types import SimpleNamespace

import pytest

from harness_server.workspace.checkpoints import CheckpointError, Checkpoints, Limits, space
from harness_server.workspace.checkpoints.garbage import InUse, SavedTurn
from harness_server.workspace.checkpoints.storage import Batch, Storage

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


def noise(megabytes):
    return os.urandom(int(megabytes * 1e6))


def limited(tmp_path, megabytes, **limits):
    return Checkpoints(tmp_path / "state/checkpoints", Limits(max_bytes=int(megabytes * 1e6), **limits))


def nothing_in_use(*saved):
    return InUse(saved, (), time.time() + 1)


def test_garbage_collection_covers_files_and_drafts(tmp_path):
    store = limited(tmp_path, 100, grace_seconds=60)
    live, dead, renewed = (save(store, tmp_path, LARGE + end) for end in (b"1", b"2", b"3"))
    (store.objects / ".stale").touch()
    for path in store.objects.iterdir():
        os.utime(path, (0, 0))
    (store.objects / ".being-written").touch()
    save(store, tmp_path, LARGE + b"3")
    store.collect_garbage({tmp_path: [live]})
    assert [store.has(each) for each in (live, dead, renewed)] == [True, False, True]
    assert [path.name for path in store.objects.glob(".*")] == [".being-written"]
    assert store.why_missing(dead) == "the saved copy is no longer kept"


def test_garbage_and_idle_baselines_go_before_any_turns_copies(tmp_path):
    roomy, store = limited(tmp_path, 100), limited(tmp_path, 4)
    snapshots = {}
    for name in "idle", "busy":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_bytes(noise(1.5))
        snapshots[name] = roomy.baselines.snapshot(tmp_path / name)
    roomy.baselines.release()
    kept, _garbage = save(store, tmp_path, noise(1.5)), save(store, tmp_path, noise(0.9))
    in_use = InUse([snapshots["busy"]], [str(tmp_path / "busy")], time.time() + 1)
    assert store.shrink([SavedTurn("a", 0, [kept])], in_use) == set()
    assert store.has(kept)
    assert 3e6 < store.used_bytes() < 3.5e6


def test_over_budget_old_and_large_copies_go_first(tmp_path):
    store, now = limited(tmp_path, 6), time.time()
    sizes = {
        "tiny": 0.001,
        "source": 0.001,
        "old": 1.5,
        "shared": 1.2,
        "newer": 1.5,
        "last": 1.5,
        "running": 0.9,
    }
    saved = {name: save(store, tmp_path, noise(size)) for name, size in sizes.items()}
    turns = [
        SavedTurn("a", now - age, [saved[name] for name in names.split()])
        for age, names in (
            (900, "tiny running"),
            (800, "source old shared"),
            (200, "newer"),
            (1, "last shared"),
        )
    ]

    def lost(store):
        store.shrink(turns, nothing_in_use(saved["running"]))
        return {name for name in saved if not store.has(saved[name])}

    assert lost(store) == {"old"}
    assert store.used_bytes() < 6e6
    with pytest.raises(CheckpointError, match=r"let go .* raise `checkpoints\.max_mb`"):
        store.content(saved["old"])
    # The last turn is not given up when even that would not be enough.
    assert lost(limited(tmp_path, 0.5)) == {"tiny", "source", "old", "newer"}
    assert lost(limited(tmp_path, 2.5)) == {"tiny", "source", "old", "newer", "last"}


def test_what_may_not_be_in_a_log_yet_is_kept_and_costs_no_turn_its_copies(tmp_path):
    store = limited(tmp_path, 2)
    old, since = save(store, tmp_path, noise(0.9)), time.time()
    new = save(store, tmp_path, noise(0.9)), save(store, tmp_path, noise(0.9))
    assert store.shrink([SavedTurn("a", 0, [old])], InUse((), (), since)) == set()
    assert all(map(store.has, (old, *new)))


def test_a_hard_link_to_a_projects_file_takes_no_space(store, tmp_path):
    save(store, tmp_path, LARGE)
    os.link(copy := next(store.objects.iterdir()), tmp_path / "linked")
    assert store.used_bytes() < len(LARGE)
    store.traces.mkdir()
    (tmp_path / "linked").rename(store.traces / copy.name)
    assert len(LARGE) < store.used_bytes() < 2 * len(LARGE)


def test_a_save_stops_short_of_a_full_disk_and_gives_its_space_back(tmp_path, monkeypatch):
    storage, disk = Storage(tmp_path / "checkpoints.db"), 20_000_000

    def small_disk(_):
        return SimpleNamespace(f_frsize=1, f_blocks=disk, f_bavail=disk - space.used_bytes(storage))

    monkeypatch.setattr(os, "statvfs", small_disk)
    batch, shared = Batch(storage), noise(0.5)
    key = batch.add(shared)
    batch.flush()
    # Another session saves the same content, and so needs it.
    storage.put({key: shared})
    with pytest.raises(CheckpointError, match="no room"):
        [batch.add(noise(0.5)) for _ in range(40)]
    assert storage.get(key) == shared
    assert space.used_bytes(storage) < 700_000
