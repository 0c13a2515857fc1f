import os
import shutil
import time

import pytest

from harness_protocol.home import Home
from harness_server.workspace.worktrees import WorktreeError, Worktrees
from support.repos import LINES, accept, contents, git, git_state, repository, write

WORK = {"a": "changed\n", "new": "new\n", "results.log": "ignored by git\n"}


@pytest.fixture
def trees(tmp_path):
    home = Home(tmp_path / "home")
    home.make_state()
    return Worktrees(home)


@pytest.fixture
def tree(trees, tmp_path):
    made = trees.new(repository(tmp_path / "project", {"a": LINES, ".gitignore": "*.log\n"}))
    made.make(())
    write(made.path, WORK)
    return made


def restore(tree):
    entry = tree.restorable()[0]
    tree.discard(restore_last=True)
    tree.restore(entry)


def snapshot(tree):
    status = git(tree.path, "status", "--short"), git(tree.path, "log", "--oneline")
    return contents(tree.path), status, tree.pending()


def test_files_commits_and_the_index_come_back(tree):
    git(tree.path, "commit", "-qm", "work", "a")
    git(tree.path, "add", "new")
    before, project = snapshot(tree), git_state(tree.origin)
    tree.discard()
    assert not tree.path.exists()
    assert len(git(tree.origin, "worktree", "list").splitlines()) == 1
    restore(tree)
    assert (snapshot(tree), git_state(tree.origin), tree.restorable()) == (before, project, [])
    assert not accept(tree).conflicts
    assert (tree.origin / "a").read_text() == "changed\n"


def test_restoring_again_and_again_reaches_every_version_and_loses_none(tree):
    for version in "123":
        write(tree.path, {"new": version})
        tree.discard()
        tree.make(())
    write(tree.path, {"new": "4"})
    seen = ""
    for _ in range(5):
        restore(tree)
        seen += (tree.path / "new").read_text()
    assert seen == "32143"


def test_a_worktree_is_restored_after_git_has_pruned_its_commits(tree):
    git(tree.path, "commit", "-qm", "work", "a")
    git(tree.path, "add", "new")
    files, pending = contents(tree.path), tree.pending()
    tree.discard()
    git(tree.origin, "gc", "-q", "--prune=now")
    restore(tree)
    assert (contents(tree.path), tree.pending()) == (files, pending)
    assert git(tree.path, "status", "--short") == " M a\n?? new\n"
    git(tree.origin, "gc", "-q")
    git(tree.origin, "fsck")


@pytest.mark.parametrize("renames", range(6))
@pytest.mark.parametrize("then_renewed", [False, True])
def test_a_crash_at_any_step_of_a_discard_or_restore_loses_nothing(tree, monkeypatch, renames, then_renewed):
    before, rename, left = snapshot(tree), os.rename, iter(range(renames))

    def dying(*paths):
        if next(left, None) is None:
            raise SystemExit
        rename(*paths)

    def discard_and_restore():
        tree.restore(tree.discard())

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", dying)
        with pytest.raises(SystemExit):
            discard_and_restore()
    if not tree.exists:
        if then_renewed:
            tree.make(())
        restore(tree)
    assert snapshot(tree) == before


def test_a_discarded_worktree_is_kept_for_seven_days_even_if_its_session_is_deleted(trees, tree, monkeypatch):
    entry, now = tree.discard(), time.time()
    tree.remove()
    monkeypatch.setattr(time, "time", lambda: now + 6.9 * 86400)
    trees.prune_discarded()
    assert (entry.files / "results.log").read_text() == WORK["results.log"]
    monkeypatch.setattr(time, "time", lambda: now + 7.1 * 86400)
    assert tree.restorable() == []
    trees.prune_discarded()
    assert not entry.folder.exists()


def test_without_the_project_the_error_names_the_files(tree):
    entry = tree.discard()
    shutil.rmtree(tree.origin)
    with pytest.raises(WorktreeError, match=str(entry.files)):
        tree.restore(entry)
    assert (entry.files / "new").read_text() == "new\n"
