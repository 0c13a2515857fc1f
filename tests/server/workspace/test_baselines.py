"""Snapshots of real folders and repositories."""

import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness_server.workspace.checkpoints import (
    CheckpointError,
    Checkpoints,
    FileChange,
    Limits,
)
from support.undoing import take_back


class Project:
    def __init__(self, folder, **limits):
        self.root = folder / "project"
        self.root.mkdir(exist_ok=True)
        self.folder = folder / "state" / "checkpoints"
        self.store = Checkpoints(self.folder, Limits(**limits))

    def write(self, name, data="text\n", mode=None):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        if mode:
            path.chmod(mode)
        return path

    def git(self, *args):
        identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        subprocess.run(["git", *identity, *args], cwd=self.root, check=True, capture_output=True)

    def snapshot(self):
        return self.store.baselines.snapshot(self.root)

    def settled_snapshot(self):
        """Waits until the files are old enough for the stat cache to trust their stamps."""
        time.sleep(0.06)
        return self.snapshot()

    def since(self, before):
        return self.store.baselines.changes(self.root, before, self.snapshot())

    def names(self, changes):
        return [os.path.relpath(change.path, self.root) for change in changes]

    def saved(self):
        return self.names(self.since(self.store.baselines.snapshot(self.folder.parent.parent / "nothing")))

    def restore(self, changes):
        return take_back(self.store, self.root, changes)

    def contents(self):
        return {
            path: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.read_bytes())
            for path in self.root.rglob("*")
            if path.is_symlink() or path.is_file()
        }


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def test_a_change_that_keeps_size_and_time_is_seen(project):
    path = project.write("a", "one")
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    for take, text in (project.snapshot, "two"), (project.settled_snapshot, "six"):
        before = take()
        path.write_text(text)
        os.utime(path, ns=times)
        assert project.names(project.store.baselines.changes(project.root, before, take())) == ["a"]


def test_an_unchanged_tree_has_the_same_id_after_a_restart(project, tmp_path):
    project.write("a/b")
    assert project.snapshot() == project.settled_snapshot() == Project(tmp_path).snapshot()


@pytest.mark.parametrize(
    ("init", "index"),
    [
        ("-q", "--index-version=2"),
        ("-q", "--index-version=4"),
        ("-q", "--split-index"),
        ("--object-format=sha256", "--index-version=4"),
        ("--object-format=sha256", "--index-version=2"),
    ],
)
def test_ignored_files_are_saved_only_if_tracked(project, init, index):
    project.git("init", init)
    project.write(".gitignore", "*.log\nbuild/\n")
    project.write(".git/info/exclude", "/src/mine\n")
    tracked = ["build/deep/" + "long" * 40, "kept.log", "src/planned.log"]
    for name in (*tracked, "build/deep/junk", "junk.log", "src/mine", "src/new"):
        project.write(name)
    project.settled_snapshot()
    project.git("add", "-f", *tracked[:2])
    project.git("add", "-fN", tracked[2])
    project.git("update-index", index)
    project.write("src/newer")
    assert project.saved() == sorted([".gitignore", "src/new", "src/newer", *tracked])


def test_nested_repositories_are_saved_under_their_own_rules(project, tmp_path):
    project.git("init")
    project.git("init", "inner")
    project.git("init", f"--separate-git-dir={tmp_path}/module", "module")
    project.write(".gitignore", "*.log\n")
    project.write("module/.gitignore", "*.o\n")
    for name in "a.log", "inner/a.log", "module/a.o", "module/b.o":
        project.write(name)
    project.git("-C", "module", "add", "-f", "a.o")
    assert project.saved() == [".gitignore", "inner/a.log", "module/.gitignore", "module/a.o"]


def test_the_repository_is_neither_used_nor_touched(project, tmp_path):
    project.git("init")
    project.write(".gitattributes", "* text eol=lf filter=spy\n")
    path = project.write("a", b"one\r\n")
    project.git("add", ".")
    for key in "core.fsmonitor", "filter.spy.clean", "filter.spy.smudge":
        project.git("config", key, f"touch {tmp_path}/ran")
    old, before = project.contents(), project.snapshot()
    assert project.contents() == old
    remove(project.root / ".git")
    path.unlink()
    project.restore(project.since(before))
    assert path.read_bytes() == b"one\r\n"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("old", "new", "saved"), [("", "*.env\ndata/\n", 1), ("*.env\ndata/\n", "", 3)])
def test_a_change_of_ignore_rules_creates_and_deletes_nothing(project, old, new, saved):
    project.write(".gitignore", old)
    project.write("deep/er/my.env")
    project.write("data/rows")
    before = project.settled_snapshot()
    project.write(".gitignore", new)
    assert project.names(project.since(before)) == [".gitignore"]
    assert len(project.saved()) == saved


def test_what_cannot_be_saved_is_never_taken_for_absent(tmp_path):
    project = Project(tmp_path, file_bytes=10)
    project.write("shrinks", "x" * 11)
    project.write("grows", "x" * 10)
    before = project.snapshot()
    project.write("shrinks", "x")
    project.write("grows", "x" * 11)
    os.mkfifo(project.root / "pipe")
    if sys.platform == "linux":
        project.write(os.fsdecode(b"\xff/inside"))
    assert project.since(before) == []
    with pytest.raises(CheckpointError, match="not a regular file"):
        project.store.version(project.root, project.root / "pipe")


def test_the_state_folder_is_left_out(project):
    project.write("a")
    project.write(".harness/state/token")
    project.store = Checkpoints(project.root / ".harness/state/checkpoints")
    assert project.saved() == ["a"]
    with pytest.raises(CheckpointError, match="own state"):
        project.store.version(project.root, project.root / ".harness/state/token")


@pytest.mark.parametrize("limit", [{"tree_entries": 3}, {"tree_bytes": 15}])
def test_a_large_tree_stays_refused_until_its_ignore_file_changes(tmp_path, limit):
    project = Project(tmp_path, **limit)
    for name in "abcd":
        project.write(f"bulk/{name}")
    for _ in range(2):
        with pytest.raises(CheckpointError, match="smaller folder"):
            project.snapshot()
        remove(project.root / "bulk")
    project.write(".gitignore", "bulk\n")
    assert project.saved() == [".gitignore"]


def test_only_what_is_live_or_recent_is_kept(tmp_path):
    project = Project(tmp_path, grace_seconds=0)
    path = project.write("sub/a", "one")
    kept = project.snapshot()
    single = project.store.version(project.root, project.write("sub/a", "two"))
    project.write("sub/a", random.Random(0).randbytes(500_000))
    dropped = project.snapshot()
    project.write("sub/a", "four")
    project.settled_snapshot()
    Project(tmp_path).store.collect_garbage({})
    lost = project.since(dropped)

    project.store.collect_garbage({project.root: [kept, single]})
    assert sum(file.stat().st_size for file in project.folder.iterdir()) < 200_000
    assert project.restore(lost) == {str(path): "the saved copy is no longer kept"}
    (change,) = project.since(kept)
    assert project.restore([change]) == {}
    assert project.restore([FileChange(str(path), single, change.before)]) == {}
    assert project.restore([FileChange(str(path), change.after, single)]) == {}

    project.store.collect_garbage({})
    with pytest.raises(CheckpointError, match="no longer kept"):
        project.since(kept)
    assert project.saved() == ["sub/a"]


def test_threads_can_share_the_store(project):
    def work(number):
        for step in range(5):
            path = project.write(f"{number}/file", f"{number} {step}")
            version, before = project.store.version(project.root, path), project.snapshot()
            project.store.collect_garbage({})
            path.unlink()
            assert FileChange(str(path), version, None) in project.since(before)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_killed_process_leaves_a_working_store(project):
    script = """
import itertools, pathlib, sys
from harness_server.workspace.checkpoints import Checkpoints
root, store = pathlib.Path(sys.argv[1]), Checkpoints(pathlib.Path(sys.argv[2]))
for step in itertools.count():
    (root / str(step % 20)).write_text(str(step) * 1000)
    print(store.baselines.snapshot(root), flush=True)
"""
    command = [sys.executable, "-c", script, project.root, project.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        first, *_ = (child.stdout.readline().strip() for _ in range(30))
        child.kill()
    assert project.restore(project.since(first)) == {}
    assert {path.name: path.read_text() for path in project.root.iterdir()} == {"0": "0" * 1000}


def test_storage_that_cannot_be_used_is_explained(project):
    project.write(project.folder)
    with pytest.raises(CheckpointError, match="cannot be used"):
        project.snapshot()
    project.folder.unlink()
    project.write(project.folder / "checkpoints.db", "not a database" * 100)
    with pytest.raises(CheckpointError, match="To start afresh"):
        project.snapshot()
