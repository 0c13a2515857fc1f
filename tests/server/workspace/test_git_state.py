"""Undo of git's own state, with real git. Each turn is recorded by comparing the files around it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness_server.workspace.checkpoints import (
    CheckpointError,
    Checkpoints,
    FileChange,
    git_state,
    ref_values,
)
from harness_server.workspace.checkpoints.git_state import planning
from harness_server.workspace.checkpoints.values import is_folder

ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_EDITOR": "true", "LC_ALL": "C"}
ENV |= {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
FUNCTIONS = 'commit() { echo "${2:-$1}" > $1; git add $1; git commit -qm "$1"; }'
START = """
git init -qb main --template= $FORMAT; commit a; git tag -am old old
git switch -qc side; commit a side; git switch -qc other main; commit o; git switch -q main; commit a main
echo one > a; git stash -q; echo two > a; git stash -q
"""
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
STATE = """
cat .git/HEAD; git for-each-ref; git ls-files -sv; git stash list; git rev-parse -q --verify 'stash@{1}' || :
git log -g --all --format='%gD %H %gs'; ls .git | grep -E '^(MERGE_HEAD|rebase-|worktrees)' || :
git fsck --no-dangling 2>&1
"""


def shell(folder, script):
    command = ["sh", "-ec", f"{FUNCTIONS}\n{script}"]
    done = subprocess.run(command, cwd=folder, env=ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


class Repository:
    def __init__(self, folder):
        self.root = folder / "project"
        self.git = self.root / ".git"
        self.store = Checkpoints(folder / "state/checkpoints")

    def run(self, script):
        return shell(self.root, script)

    def turn(self, script):
        old = self._versions()
        self.run(script)
        new = self._versions()
        paths = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
        changes = [FileChange(path, old.get(path), new.get(path)) for path in paths]
        return changes + ref_values.moves_on_disk(changes, self.store.content, None)

    def undo(self, changes, staying=()):
        plan = git_state.plan(self.store, self.git, changes, [str(self.root / name) for name in staying])
        for write in sorted(plan.writes, key=lambda write: write.path, reverse=True):
            assert self.store.version(self.root, Path(write.path), folders=True) == write.after
            if write.after:
                (os.rmdir if is_folder(write.after) else os.unlink)(write.path)
        for write in plan.writes:
            if write.before:
                os.makedirs(write.path if is_folder(write.before) else Path(write.path).parent, exist_ok=True)
            if write.before and not is_folder(write.before):
                Path(write.path).write_bytes(self.store.content(write.before))
        return plan

    def redo(self, plan):
        return self.undo(
            [FileChange(write.path, write.after, write.before) for write in plan.writes] + plan.moves
        )

    def left(self, plan):
        return sorted(os.path.relpath(path, self.git) for path in plan.left)

    def _versions(self):
        paths = [self.git, *self.git.rglob("*")]
        return {str(path): self.store.version(self.root, path, folders=True) for path in paths}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    shell(folder := tmp_path_factory.mktemp("repository"), START)
    return folder


@pytest.fixture
def repo(template, tmp_path):
    shutil.copytree(template, tmp_path / "project")
    return Repository(tmp_path)


@pytest.mark.parametrize(
    ("setup", "turn", "done"),
    [
        ("", "commit b; git commit -q --amend -m again; git tag new", "branch main: back to"),
        ("echo mine > m; git add m", "git reset -q --hard HEAD~", "the index"),
        ("git gc -q", "git branch -qD side; git tag -d old", "tag old: back to"),
        ("", "git switch -qc new/one; commit b", "HEAD: back to branch main"),
        ("", "git branch -m main trunk", "branch trunk: removed"),
        ("", "git stash drop -q 'stash@{1}'; echo three > a; git stash -q", "the stash: dropped"),
        (
            "",
            f"git stash clear; git branch -qD side; {PRUNE}",
            "deleted objects",
        ),
        ("git switch -q other", "git rebase -q main", "branch other: back to"),
        ("git switch -q side", "git rebase -q main || :", "the state of the rebase"),
        ("git merge side || :", "git merge --abort", "the state of the merge"),
        ("", "commit b; git reflog delete main@{2}; git pack-refs --all", "branch main: back to"),
        (PRUNE, "git stash clear", "refs/stash: back to"),
        ("git gc -q", "rm -rf .git", "the repository"),
        ("", "rm -rf .git; git init -qb fresh --template=; commit b", "the stash"),
        ("", "git worktree add -q tree -b new; cd tree; commit b", "worktree tree: removed"),
        ("git worktree add -q tree side", "git worktree remove tree; git branch -qD side", "worktree tree"),
    ],
)
def test_a_turn_is_undone_and_redone(repo, setup, turn, done):
    before = repo.run(f"{{ {setup or ':'}; }} > /dev/null\n{STATE}")
    changes = repo.turn(turn)
    after = repo.run(STATE) if repo.git.exists() else None
    plan = repo.undo(changes)
    assert (repo.run(STATE), plan.left) == (before, {})
    assert any(line.startswith(done) for line in plan.done), plan.done
    assert repo.redo(plan).left == {}
    assert (repo.run(STATE) if repo.git.exists() else None) == after


@pytest.mark.parametrize(
    ("setup", "turn", "later", "left", "query", "answer"),
    [
        # The user's later commit holds the branch, HEAD and the index.
        (
            "",
            "git switch -qc new; commit b",
            "commit c",
            "HEAD index refs/heads/new",
            "git log -2 --format=%s",
            "c b",
        ),
        ("", "echo b > b; git add b", "git commit -qm mine", "index", "git status -s", ""),
        ("", "git switch -q other", "commit c", "HEAD index", "git branch --show-current", "other"),
        ("", "commit b", "git switch -qc mine", "index", "git log -1 --format=%s main; git status -s", "a"),
        ("", "git merge side || :", "git commit -qam mine", "index", "git status -s", ""),
        ("", "commit b", "git merge side || :", "index refs/heads/main", "git log -1 --format=%s", "b"),
        # HEAD is never left on a deleted branch.
        ("", "git branch new", "git switch -q new", "refs/heads/new", "git log -1 --format=%s", "a"),
        (
            "",
            "git branch new",
            "git worktree add -q ../w new",
            "refs/heads/new",
            "git log -1 --format=%s new",
            "a",
        ),
        (
            "",
            "git switch -q other",
            "git branch -qD main",
            "HEAD index",
            "git branch --show-current",
            "other",
        ),
        # Packing, by either side, changes no value.
        ("git gc -q", "commit b; git tag new", "git gc -q", "", "git log -1 --format=%s; git tag", "a old"),
        ("", "commit b; git gc -q", "git branch mine other", "", "git show -s --format=%s main mine", "a o"),
        (
            "git gc -q",
            "commit b",
            "commit c; git gc -q",
            "index refs/heads/main",
            "git log -1 --format=%s",
            "c",
        ),
        ("git gc -q", "git tag -f old side", "git gc -q", "", "git cat-file -t old; git show old:a", "tag a"),
        (
            "",
            "git branch -qD side",
            "git branch side/b",
            "refs/heads/side",
            "git branch -l 'side*'",
            "side/b",
        ),
        (
            "",
            "git branch -qD side",
            PRUNE,
            "refs/heads/side",
            "git branch -l side",
            "",
        ),
        # Entries of the stash and the index are merged.
        (
            "",
            "git stash clear",
            "echo mine > a; git stash -q",
            "",
            "git show $(git stash list --format=%gd:a)",
            "mine two one",
        ),
        (
            "",
            "echo b > a; git stash -q",
            "echo mine > a; git stash -q",
            "",
            "git show stash:a stash@{1}:a",
            "mine two",
        ),
        ("", "commit b", "echo c > c; git add c", "", "git diff --cached --name-only", "c"),
        (
            "",
            "echo b > b; git add b; git rm -q a",
            "echo mine > b; git add b",
            "index",
            "git show :a :b",
            "main mine",
        ),
        (
            "git update-index --index-version 4",
            "commit b",
            "touch c; git add -N c",
            "",
            "git status -s",
            "A c ?? b",
        ),
        (
            "git update-index --split-index",
            "commit a b",
            "touch c; git add c",
            "",
            "git show :a; git ls-files",
            "main a c",
        ),
        # A repository that the turn made goes only if nobody has used it.
        ("rm -rf .git", "git init -q; commit b", "touch b; git status", "", "ls -A", "a b"),
        ("rm -rf .git", "git init -q; commit b", "git add a", ".", "git ls-files", "a b"),
        ("", "rm -rf .git", "git init -q; commit c", ".", "git log --all --format=%s", "c"),
        (
            "",
            "git worktree add -q w",
            "cd w; commit c",
            "refs/heads/w worktrees/w",
            "git -C w log -1 --format=%s",
            "c",
        ),
    ],
)
def test_the_users_later_work_stays(repo, setup, turn, later, left, query, answer):
    repo.run(setup)
    changes = repo.turn(turn)
    repo.run(later)
    assert repo.left(repo.undo(changes)) == left.split()
    assert repo.run(f"{query}; [ ! -e .git ] || git fsck --no-dangling 2>&1").split() == answer.split()


def test_a_refresh_a_repack_and_the_placeholder_are_no_change(repo):
    changes = repo.turn("touch -t 200001010000 a; git status; git gc -q; echo ./ > .git/commondir")
    assert {"index", "packed-refs", "commondir"} <= {Path(change.path).name for change in changes}
    repo.run("commit c")
    assert repo.undo(changes) == git_state.GitPlan()


def test_a_reflog_keeps_later_entries_and_ends_where_head_is(repo):
    changes = repo.turn("git switch -q side")
    repo.run("git reset -q")
    plan = repo.undo(changes)
    assert repo.run("git log -g -2 --format=%gs; git fsck --no-dangling") == "undo\nreset: moving to HEAD"
    assert repo.redo(plan).left == {}
    assert repo.run("git branch --show-current") == "side"


def test_reftable_files_go_back_together_or_not_at_all(repo):
    repo.run("mkdir .git/reftable; cd .git/reftable; echo 1 > tables.list; touch 1")
    changes = repo.turn("git rm -q a; cd .git/reftable; echo 2 > tables.list; mv 1 2")
    repo.run("cd .git/reftable; echo 3 >> tables.list; touch 3")
    plan = repo.undo(changes)
    assert (plan.writes, repo.left(plan)) == ([], ["index", "reftable"])
    repo.run("cd .git/reftable; echo 2 > tables.list; rm 3")
    assert repo.undo(changes).done == ["the refs", "the index"]
    assert repo.run("ls .git/reftable").split() == ["1", "tables.list"]


def test_a_commit_between_two_of_the_turns_stays(repo):
    changes = repo.turn("commit b")
    repo.run("commit mine")
    changes += repo.turn("commit c")
    assert "refs/heads/main" in repo.left(repo.undo(changes))
    assert repo.run("git log -2 --format=%s; git status -s").split() == ["mine", "b", "??", "c"]


@pytest.mark.parametrize("last", ["git branch -qD side; commit c", "git gc -q", "commit c; rm -rf .git"])
def test_a_repack_between_two_of_the_turns_changes_hides_neither(repo, last):
    before = repo.run(STATE)
    changes = repo.turn("commit b; git branch new; git tag -f old other")
    repo.run("git pack-refs --all")
    changes += repo.turn(last)
    assert (repo.undo(changes).left, repo.run(STATE)) == ({}, before)


def test_the_users_commit_on_the_turns_is_whole_after_the_repository_was_deleted(repo):
    changes = repo.turn("commit b; git branch new")
    repo.run("commit mine")
    repo.undo(changes + repo.turn("rm -rf .git"))
    found = repo.run("git log -2 --format=%s; git branch -l new; git fsck --no-dangling 2>&1")
    assert found.split() == ["mine", "b"]


@pytest.mark.parametrize(
    ("staying", "later", "stays"),
    [("a", "", True), ("new", "", True), ("other", "", False), ("", "echo later > s; git add s", True)],
)
def test_a_stash_entry_stays_if_what_it_holds_is_not_restored(repo, staying, later, stays):
    repo.run("echo mine | tee a new s; git add s")
    changes = repo.turn("git stash -qu")
    entry = repo.run(f"git rev-parse stash\n{later}")
    plan = repo.undo(changes, staying.split())
    assert (repo.run("git rev-parse stash") == entry) == stays
    assert (entry[:7] in plan.left.get(f"{repo.git}/refs/stash", "")) == stays


def test_what_the_user_staged_between_two_of_the_turns_changes_is_staged_again(repo):
    changes = repo.turn("touch b; git add b")
    repo.run("touch mine; git add mine")
    repo.undo(changes + repo.turn("git reset -q"))
    assert repo.run("git diff --cached --name-only") == "mine"


def test_turns_are_undone_back_to_no_repository_in_sha256(tmp_path):
    repo = Repository(tmp_path)
    repo.root.mkdir()
    turns = [repo.turn(each) for each in ("git init -q --object-format=sha256", "commit a", "commit a b")]
    repo.undo(turns.pop())
    assert repo.run("git show :a HEAD:a; git fsck --no-dangling").split() == ["a", "a"]
    assert [repo.undo(turn).left for turn in reversed(turns)] == [{}, {}]
    assert not repo.git.exists()


def test_a_submodule_is_a_repository_of_its_own(repo, template):
    repo.run(f"git -c protocol.file.allow=always submodule add -q {template} lib/one")
    changes = repo.turn("commit b; cd lib/one; commit b")
    repo.run("commit c")
    assert "submodule lib/one: the index" in repo.undo(changes).done
    assert repo.run("git log -1 --format=%s; git -C lib/one log -1 --format=%s").split() == ["c", "a"]


def test_the_users_lock_stops_undo_and_the_turns_is_removed(repo, monkeypatch):
    monkeypatch.setattr(planning, "_LOCK_SECONDS", 0)
    changes = repo.turn("commit b; touch .git/HEAD.lock")
    for lock in repo.git / "index.lock", repo.git / "refs/heads/main.lock":
        lock.touch()
        with pytest.raises(CheckpointError, match=f"delete {lock} if no git is running"):
            repo.undo(changes)
        lock.unlink()
    assert "HEAD.lock: removed" in repo.undo(changes).done


def test_the_projects_config_is_never_used(repo):
    changes = repo.turn("commit b")
    (repo.git / "config").write_text("[not a config")
    assert repo.undo(changes).done[0].startswith("branch main: back to")


def test_what_the_sandbox_kept_of_a_deleted_repository_stays(repo):
    repo.run("git remote add origin elsewhere; mkdir .git/hooks; touch .git/hooks/mine")
    repo.run("touch -t 200001010000 .git/config .git/hooks/mine")
    plan = repo.undo(repo.turn("cd .git; rm -rf $(ls | grep -vx -e config -e hooks)"))
    assert repo.run("git fsck --no-dangling; git remote") == "origin"
    assert repo.redo(plan).left == {}
    assert repo.run("find .git -type f | sort").split() == [".git/config", ".git/hooks/mine"]
