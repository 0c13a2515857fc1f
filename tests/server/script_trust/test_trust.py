import pytest

from harness_server.script_trust.script import read
from harness_server.script_trust.trust import ScriptTrust
from support.repos import write


@pytest.fixture
def world(tmp_path):
    class World:
        project, worktree = tmp_path / "project", tmp_path / "worktree"
        trust = ScriptTrust(tmp_path / "scripts")

        def script(self, text=None, root=project):
            if text is not None:
                write(root, {"hook.sh": text})
            return [read(str(root / "hook.sh"))]

        def begin(self, holder="a", root=project):
            self.trust.begin(holder, root, self.project, self.script(root=root))

        def end(self, holder="a", root=project):
            self.trust.end(holder, root, self.script(root=root))

        def restart(self):
            self.trust = ScriptTrust(tmp_path / "scripts")

        def is_suspect(self, root=project):
            return bool(self.trust.changed(self.script(root=root)))

    world = World()
    world.script("original")
    world.begin()
    return world


def test_a_change_between_turns_is_the_users(world):
    world.end()
    world.script("theirs")
    world.begin()
    assert not world.is_suspect()


def test_a_change_during_a_turn_is_suspect_until_it_is_approved_or_reverted(world):
    world.script("the model's")
    world.end()
    world.restart()
    world.script("the model's, touched up by the user")
    world.begin()
    assert world.is_suspect()
    assert world.trust.approved_text(world.script()[0]) == "original"
    world.script("original")
    assert not world.is_suspect()
    world.trust.approve(world.script("approved"))
    assert not world.is_suspect()


def test_a_crash_does_not_make_a_change_the_users(world):
    world.script("the model's")
    world.restart()
    world.begin("b")
    assert world.is_suspect()


def test_changes_stay_suspect_while_another_session_is_still_working(world):
    world.begin("b")
    world.end("b")
    world.script("the model's")
    assert world.is_suspect()


def test_a_change_is_followed_into_a_new_worktree(world):
    world.script("the model's")
    world.script("the model's", world.worktree)
    assert world.is_suspect(world.worktree)


def test_a_change_is_followed_out_of_a_worktree_through_a_merge(world):
    world.end()
    world.script("original", world.worktree)
    world.begin("b", world.worktree)
    world.script("the model's", world.worktree)
    world.end("b", world.worktree)
    assert not world.is_suspect()
    world.script("the model's, merged")
    assert world.is_suspect()
