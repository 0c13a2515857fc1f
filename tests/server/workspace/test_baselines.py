"""Snapshots of real folders and repositories."""

import errno
import mmap
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from harness_server.workspace import dependencies
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints, FileChange, Limits
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.scan import NOT_UTF8
from harness_server.workspace.checkpoints.snapshots import DISK_FULL, OVER_BUDGET
from harness_server.workspace.checkpoints.storage import Storage
from harness_server.workspace.checkpoints.values import folder_version, make_version
from harness_server.workspace.watcher.inotify import Inotify

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs inotify, or names that are not text")


class NoWatches(Inotify):
    def add(self, subscriber, folder):
        raise OSError(errno.ENOSPC, "No space left on device")


class Project:
    def __init__(self, folder, inotify=None, **limits):
        self.root = folder / "project"
        self.root.mkdir(exist_ok=True)
        self.folder = folder / "state" / "checkpoints"
        self.store = Checkpoints(self.folder, Limits(**limits), inotify=inotify)

    def write(self, name, data="text\n"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def sh(self, command):
        env = {**os.environ, "GIT_AUTHOR_NAME": "t", "GIT_COMMITTER_NAME": "t", "EMAIL": "t@example.com"}
        subprocess.run(command, shell=True, cwd=self.root, env=env, check=True, capture_output=True)

    def snapshot(self, **options):
        return self.store.baselines.snapshot(self.root, **options)

    def settled_snapshot(self):
        """Waits until the files are old enough for their stamps to be trusted."""
        time.sleep(0.06)
        return self.snapshot()

    def since(self, before, **options):
        return self.store.baselines.compare(self.root, before, self.snapshot(**options))

    def changed(self, before, **options):
        return [os.path.relpath(each.path, self.root) for each in self.since(before, **options).changes]

    def not_saved(self, before):
        return {os.path.relpath(path, self.root): why for path, why in self.since(before).not_saved.items()}

    def on_disk(self):
        def version(path):
            mode = path.lstat().st_mode
            if path.is_symlink():
                return make_version(0o120000, content_id(os.fsencode(os.readlink(path))))
            return (
                folder_version(mode) if path.is_dir() else make_version(mode, content_id(path.read_bytes()))
            )

        return {str(path): version(path) for path in (self.root, *self.root.rglob("*"))}


@pytest.fixture
def new_project(tmp_path):
    made = []

    def make(**options):
        made.append(Project(tmp_path.resolve(), **options))
        return made[-1]

    yield make
    for each in made:
        each.store.baselines.release()


@pytest.fixture
def project(new_project):
    return new_project()


def differences(old, new):
    changes = (FileChange(path, old.get(path), new.get(path)) for path in sorted(old | new))
    return [change for change in changes if change.before != change.after]


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def mutate(project, rng):
    def free_place():
        # So few names that files, links and folders keep taking each other's places.
        path = project.root.joinpath(*rng.choices(["a", "b", "é \n"], k=rng.randint(1, 3)))
        for parent in reversed(path.parents):
            if project.root in parent.parents and (parent.is_symlink() or parent.is_file()):
                remove(parent)
        remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    path, kind = free_place(), rng.random()
    others = sorted(
        each for each in project.root.rglob("*") if not each.is_symlink() and each not in path.parents
    )
    other = rng.choice(others) if others else None
    if kind < 0.35 or not other:
        path.write_bytes(rng.randbytes(2))
    elif kind < 0.45:
        path.symlink_to(rng.choice(["missing", "nowhere"]))
    elif kind < 0.6:
        other.rename(path)
    elif kind < 0.7:
        other.chmod(rng.choice([0o700, 0o755]))
    elif kind < 0.8 and other.is_file():
        path.hardlink_to(other)
        path.write_bytes(rng.randbytes(2))
        # No event leads to the file behind a link that is gone again before any snapshot.
        project.snapshot()
    elif kind < 0.97 and other.is_file():
        other.write_bytes(rng.randbytes(2))
    elif kind >= 0.97:
        remove(project.root)
        project.root.mkdir()


@pytest.mark.parametrize(("seed", "inotify"), [(0, Inotify), (1, Inotify), (2, Inotify), (3, NoWatches)])
def test_a_comparison_has_exactly_what_changed_on_disk(new_project, seed, inotify):
    project, rng = new_project(inotify=inotify()), random.Random(seed)
    for _ in range(60):
        old, before = project.on_disk(), project.snapshot()
        for _ in range(rng.randint(1, 6)):
            mutate(project, rng)
        changes = project.since(before).changes
        assert changes == differences(old, project.on_disk())
        assert all(project.store.has(change.before) for change in changes if change.before)


def test_ignored_and_large_files_and_every_repository_are_saved(project):
    project.sh("git init -q . && git init -q inner && echo '*.db' > .gitignore && mkdir empty")
    large = random.Random(0).randbytes(1_200_000)
    project.write("inner/data.csv", large)
    project.write("dev.db", "rows")
    project.sh("cd inner && git add . && git commit -qm one && git repack -adq")
    (pack,) = project.root.glob("inner/.git/objects/pack/*.pack")
    old, before = project.on_disk(), project.snapshot()
    assert pack.stat().st_nlink == 2
    remove(project.root)
    changes = project.since(before).changes
    assert changes == differences(old, {})
    saved = {Path(each.path).name: each.before for each in changes}
    assert [project.store.content(saved[name]) for name in ("dev.db", "data.csv")] == [b"rows", large]
    assert project.store.content(saved[pack.name]).startswith(b"PACK")


def test_a_git_folder_elsewhere_is_covered_but_never_taken_for_new_or_removed(project):
    before = project.snapshot()
    project.sh("git init -q --separate-git-dir=../elsewhere")
    assert project.changed(before) == [".git"]
    before = project.snapshot()
    project.sh("git symbolic-ref HEAD refs/heads/other && rm .git")
    assert project.changed(before) == ["../elsewhere/HEAD", ".git"]


@on_linux
def test_only_the_first_snapshot_copies_and_only_a_daemons_first_walks(new_project, monkeypatch):
    project = new_project()
    for number in range(600):
        project.write(f"flat/{number}", str(number))
    first, looked, stored = project.settled_snapshot(), [], []
    lstat, put = os.lstat, Storage.put
    monkeypatch.setattr(os, "lstat", lambda path, **more: looked.append(path) or lstat(path, **more))
    monkeypatch.setattr(
        Storage, "put", lambda self, objects: stored.extend(objects.values()) or put(self, objects)
    )

    project = new_project()
    assert (project.snapshot(), stored) == (first, [])
    looked.clear()
    project.write("flat/7", "changed")
    assert project.changed(first) == ["flat/7"]
    assert len(looked) < 50
    assert sum(map(len, stored)) < 8000


@on_linux
def test_an_overflow_of_the_kernels_queue_loses_nothing(project):
    noisy, before = [project.write(name) for name in "ab"], project.snapshot()
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue > 100_000:
        pytest.skip("The queue is too long to fill")
    for number in range(queue + 1):
        os.utime(noisy[number % 2])
    project.write("late")
    assert project.changed(before) == ["late"]


def test_a_change_that_keeps_size_and_time_is_seen(new_project):
    project = new_project(inotify=NoWatches())
    path = project.write("a", "one")
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    for take, text in (project.snapshot, "two"), (project.settled_snapshot, "six"):
        before = take()
        path.write_text(text)
        os.utime(path, ns=times)
        assert project.changed(before) == ["a"]


@on_linux
def test_writes_through_an_open_file_or_a_mapping_are_seen(project, monkeypatch):
    monkeypatch.chdir(project.root)
    with project.write("a", "0000").open("r+b", buffering=0) as file:
        before = project.snapshot()
        file.write(b"1")
        assert project.changed(before) == ["a"]
        with mmap.mmap(file.fileno(), 0) as memory:
            before, memory[1] = project.snapshot(), 50
            assert project.changed(before, mapped=True) == ["a"]
            time.sleep(0.06)
            before, memory[2] = project.snapshot(mapped=True), 51
    assert project.changed(before) == ["a"]


def test_a_full_disk_is_not_blamed_on_the_budget(project, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    data = project.write("data", "x" * 1_100_000)
    assert project.store.baselines.first_unsaved(project.root, project.snapshot(), [data])[1] == DISK_FULL


def test_data_over_the_budget_crowds_out_no_ordinary_file_and_is_named_if_it_changes(new_project):
    project = new_project(max_bytes=40_000)
    project.write(".gitignore", "data/\n")
    for number in range(100):
        project.write(f"data/{number:02}", f"{number:04}" * (100 + number))
    source = project.write("src/main.py", "x" * 5000)
    before = project.snapshot()
    unsaved = project.store.baselines.first_unsaved
    assert unsaved(project.root, before, [source, project.root / "data/00"]) is None
    assert unsaved(project.root, before, [project.root / "data/99"]) == (
        f"{project.root}/data/99",
        OVER_BUDGET,
    )
    assert unsaved(project.root, before, [project.root])[0].startswith(f"{project.root}/data/")

    project.sh("rm src/main.py data/00 data/99; echo > data/98; echo > b")
    assert project.changed(before) == ["b", "data/00", "src/main.py"]
    assert project.not_saved(before) == {"data/98": OVER_BUDGET, "data/99": OVER_BUDGET}
    assert project.store.content(project.since(before).changes[-1].before) == b"x" * 5000

    before = project.snapshot()
    project.write("data/new", "x" * 30_000)
    assert project.changed(before) == ["data/new"]
    before = project.snapshot()
    project.sh("mv data/new data/renamed")
    assert (project.changed(before), sorted(project.not_saved(before))) == ([], ["data/new", "data/renamed"])


@on_linux
def test_dependencies_and_names_that_are_not_text_are_named_only_if_they_change(project):
    odd = project.write("odd\udcff/file")
    for name in "node_modules/a/index.js", "venv/pyvenv.cfg", "venv/lib/py/site-packages/a.py", "env/mine":
        project.write(name)
    before = project.settled_snapshot()
    project.write("env/mine", "changed")
    os.mkfifo(project.root / "pipe")
    assert (project.changed(before), project.not_saved(before)) == (["env/mine"], {})
    assert project.store.baselines.first_unsaved(project.root, before, [odd.parent])[1] == NOT_UTF8

    for name in odd, "node_modules/b/index.js", "venv/lib/py/site-packages/b.py", "__pycache__/a.pyc":
        project.write(name, "changed")
    assert project.changed(before) == ["env/mine"]
    assert project.not_saved(before) == {
        "odd\ufffd/file": NOT_UTF8,
        **dict.fromkeys(("node_modules", "venv", "__pycache__"), dependencies.NOT_SAVED),
    }


def test_the_files_that_a_tool_removed_to_take_over_their_folder_are_changes(project):
    project.write("env/prod.yml")
    before = project.settled_snapshot()
    project.sh("rm env/prod.yml; touch env/pyvenv.cfg")
    assert project.changed(before) == ["env/prod.yml"]


@on_linux
def test_a_write_deep_in_a_dependency_folder_is_named(project):
    project.write("node_modules/a/lib/index.js")
    for command in (
        "echo x >> a/lib/index.js",
        "mkdir -p a/lib/b/c",
        "touch a/lib/b/c/new",
        "rm a/lib/b/c/new",
    ):
        before = project.settled_snapshot()
        assert project.not_saved(before) == {}
        project.sh(f"cd node_modules; {command}")
        assert project.not_saved(before) == {"node_modules": dependencies.NOT_SAVED}


def test_a_sandboxs_placeholders_and_the_state_folder_are_left_out(project):
    project.store = Checkpoints(project.root / "home/state/checkpoints")
    project.write("home/state/token")
    before = project.snapshot()
    project.sh("mkdir -m 1777 .git .harness; touch .git/config home/state/new")
    assert project.changed(before) == []
    project.write(".git/HEAD")
    assert project.changed(before) == [".git", ".git/HEAD", ".git/config"]


def test_a_released_snapshot_is_still_compared_and_kept(new_project):
    project = new_project(grace_seconds=0)
    for name in "sub/a", "ignored", "new":
        project.write(name)
    old = project.store.save(b"old", 0o100644)
    trees = {
        "tree-sub": {"files": {"a": old}, "folders": {}, "left_out": []},
        "tree-top": {"files": {}, "folders": {"sub": "tree-sub"}, "left_out": ["ignored"]},
    }
    storage = Storage(project.folder / "checkpoints.db")
    storage.put({key: msgspec.msgpack.encode(tree) for key, tree in trees.items()})
    storage.set_latest_snapshot(str(project.root), "tree-top")
    project.store.collect_garbage({project.root: ["tree-top"]})
    assert (project.changed("tree-top"), project.not_saved("tree-top")) == (["new", "sub/a"], {})
    assert project.store.content(project.since("tree-top").changes[1].before) == b"old"


def test_only_what_is_live_is_kept_and_a_collected_baseline_is_taken_again(new_project):
    project = new_project(grace_seconds=0)
    for number in range(300):
        project.write(f"sub/{number}", f"old {number}")
    kept = project.snapshot()
    project.write("sub/0", "two")
    dropped = project.snapshot()
    project.write("sub/0", "three")
    project.snapshot()
    project.store.collect_garbage({project.root: [kept]})
    assert project.store.content(project.since(kept).changes[0].before) == b"old 0"
    with pytest.raises(CheckpointError, match="no longer kept"):
        project.since(dropped)

    project.store.collect_garbage({})
    before = project.snapshot()
    remove(project.root / "sub/1")
    assert project.store.content(project.since(before).changes[0].before) == b"old 1"


def test_threads_can_share_the_store(project):
    def work(number):
        for step in range(5):
            path = project.write(f"{number}/file", f"{number} {step}")
            version, before = project.store.version(project.root, path), project.snapshot()
            project.store.collect_garbage({})
            path.unlink()
            assert FileChange(str(path), version, None) in project.since(before).changes

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_storage_that_cannot_be_used_is_explained(project):
    project.write(project.folder)
    with pytest.raises(CheckpointError, match="cannot be used"):
        project.snapshot()
    project.folder.unlink()
    project.write(project.folder / "checkpoints.db", "not a database" * 100)
    with pytest.raises(CheckpointError, match="To start afresh"):
        project.snapshot()


def test_a_home_folder_s_installed_software_is_not_copied_unless_it_is_the_project(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    names = (".cache/pip/wheel", ".cargo/config.toml", "work/.cache/mine")
    paths = [str(project.write(name)) for name in names]
    baselines, cache = project.store.baselines, project.root / ".cache"
    assert list(baselines.versions(project.root, project.snapshot(), paths)) == paths[1:]
    assert baselines.versions(cache, baselines.snapshot(cache), paths[:1])[paths[0]]
