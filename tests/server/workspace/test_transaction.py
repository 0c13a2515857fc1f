"""Transactions on real files, cut off at each of their steps."""

import errno
import itertools
import os

import pytest

from harness_protocol.params import Undo
from harness_server.workspace.checkpoints.transaction import ALL, Transaction
from support.undoing import Project

BEFORE = "echo 1 > edited; echo 1 > linked; ln linked ../name; mkdir dir; echo 1 > dir/x; touch gone mode"
TURN = "echo 2 > edited; echo 22 > linked; rm -r dir gone; touch dir; mkdir new; touch new/x; chmod +x mode"


class Killed(BaseException):
    pass


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    project = Project(tmp_path.resolve())
    project.sh(BEFORE)
    project.old = project.tree()
    project.turn(TURN)
    project.new = project.tree()
    return project


def staged(project, groups=()):
    writes = project.planner.undo(Undo("session")).writes
    transaction = Transaction.new(project.intents, writes, groups, "")
    transaction.stage(project.store.open)
    return transaction


def fails(work, step, error):
    """Runs `work` with its file operation number `step` failing. Returns whether it came that far."""
    count = itertools.count()

    def failing(real):
        def call(*args, **options):
            if next(count) == step:
                raise error
            return real(*args, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in "rename", "mkdir", "chmod", "fsync":
            patch.setattr(os, name, failing(getattr(os, name)))
        try:
            work()
        except type(error):
            return True
    return False


def visible(project):
    return {name: version for name, version in project.tree().items() if ".harness-" not in name}


def test_after_a_kill_at_any_step_it_can_be_finished_and_rolled_back(project):
    for step in itertools.count():
        cut_off = fails(staged(project).apply, step, Killed())
        (found,) = Transaction.unfinished(project.intents)
        if step % 2 or not cut_off:
            assert (found.apply(), visible(project), project.read("../name")) == ({}, project.old, "1\n")
        fails(found.roll_back, step, Killed())
        (found,) = Transaction.unfinished(project.intents)
        assert found.roll_back() == {}
        found.close()
        assert (project.tree(), project.read("../name")) == (project.new, "22\n")
        if not cut_off:
            break
    assert (step > 10, os.listdir(project.intents)) == (True, [])


def test_a_full_disk_at_any_step_of_staging_changes_nothing(project):
    failures = 0
    for step in range(20):
        failed = fails(lambda: staged(project), step, OSError(errno.ENOSPC, "full"))
        failures += failed
        assert visible(project) == project.new
        for found in Transaction.unfinished(project.intents):
            assert found.is_writing != failed
            found.close()
        assert project.tree() == project.new
    assert (failures > 5, failed) == (True, False)


@pytest.mark.parametrize("groups", [(), (ALL,)])
def test_what_the_user_edits_after_a_kill_is_never_overwritten(project, groups):
    transaction = staged(project, groups)
    next(write for write in transaction.writes if write.path.endswith("edited")).apply()
    project.sh("echo mine > edited; echo mine > new/x")
    (found,) = Transaction.unfinished(project.intents)
    left = project.names(found.apply())
    found.close()
    assert (project.read("edited"), project.read("new/x")) == ("mine\n", "mine\n")
    assert ("edited" in left, "new/x" in left, "gone" in left) == (False, True, bool(groups))
    assert (project.root / "gone").exists() != bool(groups)


@pytest.mark.parametrize(("on_disk", "expected"), [("12\n", "1\n"), ("mine\n", "mine\n")])
def test_an_overwrite_that_was_cut_off_is_told_from_an_edit(project, on_disk, expected):
    transaction = staged(project)
    (project.root / "linked").write_text(on_disk)
    transaction.apply()
    assert project.read("../name") == expected
