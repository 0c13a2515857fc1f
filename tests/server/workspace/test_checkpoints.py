"""The checkpoint store, on real folders and repositories."""

import os
import shutil
import subprocess

import pytest

from harness_server.workspace.checkpoints import (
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
        return {str(path): self.store.version(self.root, path) for path in self.contents()}

    def since(self, before):
        after = self.snapshot()
        changes = (FileChange(path, before.get(path), after.get(path)) for path in sorted(before | after))
        return [change for change in changes if change.before != change.after]

    def names(self, changes):
        return [os.path.relpath(change.path, self.root) for change in changes]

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


def test_single_files_are_restored_though_ignored_or_outside(project, tmp_path):
    project.write(".gitignore", ".env\n")
    secret, outside = project.write(".env", "old"), tmp_path / "elsewhere" / "new"
    before = {path: project.store.version(project.root, path) for path in (secret, outside)}
    for path in before:
        project.write(path, "new")
    changes = [FileChange(str(p), old, project.store.version(project.root, p)) for p, old in before.items()]
    assert project.restore(changes) == {}
    assert secret.read_text() == "old"
    assert list(outside.parent.iterdir()) == []


def test_a_file_made_private_since_stays_private(project):
    path = project.write("key", "old", 0o644)
    before = project.snapshot()
    project.write("key", "new")
    changes = project.since(before)
    path.chmod(0o600)
    project.restore(changes)
    assert project.contents() == {path: (0o100600, b"old")}


def test_nothing_is_written_through_a_new_link(project, tmp_path):
    project.write("sub/edited", "old")
    project.write("sub/deleted")
    before = project.snapshot()
    remove(project.root / "sub")
    project.write("sub/edited", "new")
    project.write("sub/created", "new")
    changes = project.since(before)
    moved = (project.root / "sub").rename(tmp_path / "moved")
    (project.root / "sub").symlink_to(moved)
    reason = f"{project.root}/sub is now a symbolic link"
    assert project.restore(changes) == {change.path: reason for change in changes}
    assert {path.name: path.read_text() for path in moved.iterdir()} == {"edited": "new", "created": "new"}


def test_git_can_apply_a_diff(project):
    lines = [f"line {number}\n" for number in range(20_000)]
    project.write("long", "".join(lines))
    project.write("gone")
    project.write("script", "echo", 0o644)
    before = project.snapshot()
    lines[9000] = "changed\n"
    project.write("long", "".join(lines))
    remove(project.root / "gone")
    project.write("script", "echo\r\nmore", 0o755)
    project.write('sub/odd"\nname')
    changes = project.since(before)
    diff = project.store.diff(project.root, changes, 10_000)
    assert "--- a/long\n+++ b/long\n@@ -8998,7 +8998,7 @@\n" in diff
    project.git("apply", "--reverse", project.write("../patch", diff))
    assert project.since(before) == []


def test_a_diff_summarises_binary_files_and_is_truncated(project):
    before = project.snapshot()
    project.write("a.png", b"\0\1\2")
    project.write("b.txt", b"caf\xe9\n" * 500)
    diff = project.store.diff(project.root, project.since(before), 400)
    assert "Binary files /dev/null and b/a.png differ (0 bytes before, 3 after)\n" in diff
    assert diff.endswith("+caf\ufffd\n[The diff is cut here. Files not shown in full: 1.]\n")
    assert len(diff) <= 400
