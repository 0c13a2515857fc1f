import json
import os
import shutil

import pytest

from harness_protocol.home import Home
from harness_server.workspace.worktrees import WorktreeError, Worktrees
from support.repos import LINES, accept, contents, git, git_state, replace, repository, update, write


@pytest.fixture
def trees(tmp_path):
    home = Home(tmp_path / "home")
    home.make_state()
    return Worktrees(home)


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project", {"a": LINES, "b": "b\n", ".gitignore": "*.log\n"})


def made(trees, project):
    tree = trees.new(project)
    tree.make(())
    return tree


def test_a_worktree_starts_as_a_copy_of_the_project_and_leaves_no_trace(trees, project):
    replace(project / "b", "b", "stashed")
    git(project, "stash", "-q")
    write(project, {"staged": "s", "untracked": "u", "x.log": "ignored", "forced.log": "tracked"})
    git(project, "add", "-f", "staged", "forced.log")
    replace(project / "a", "line 1", "unsaved")
    (project / "b").unlink()
    status, before = git(project, "status", "--short"), git_state(project)
    tree = made(trees, project)
    assert contents(tree.path) == {name: each for name, each in contents(project).items() if name != "x.log"}
    assert git(tree.path, "status", "--short") == status
    assert tree.pending().differences == []
    replace(tree.path / "a", "line 9", "nine")
    accept(tree)
    tree.remove()
    assert git_state(project) == before
    assert len(git(project, "worktree", "list").splitlines()) == 1
    assert list(tree.path.parent.iterdir()) == []


def test_every_kind_of_change_merges_with_the_projects(trees, project):
    crlf, other = LINES.replace("\n", "\r\n"), LINES.replace("line", "row")
    write(project, {"crlf": crlf, "old": other, "bin": b"\0a", "run": "r", "dir/f": "f", "file": "plain"})
    write(project, {".gitattributes": "* text=auto eol=lf\n"})
    (project / "a").chmod(0o600)
    (project / "link").symlink_to("a")
    tree = made(trees, project)
    there, odd = tree.path, os.fsdecode(b"-odd \n\xff")
    for name in ("a", "crlf"):
        replace(there / name, "line 2", "theirs")
        replace(project / name, "line 19", "ours")
    git(there, "commit", "-qam", "in the worktree")
    (there / "old").rename(there / "new")
    replace(project / "old", "row 5", "ours")
    (there / "run").chmod(0o755)
    write(project, {"run": "edited"})
    shutil.rmtree(there / "dir")
    for name in ("b", "link", "file"):
        (there / name).unlink()
    (there / "link").symlink_to("new")
    write(there, {"bin": b"\0b", "dir": "now a file", "file/inner": "i", odd: "o", "build.log": "noise"})
    assert tree.last_commit() == git(there, "rev-parse", "HEAD").strip()
    assert accept(tree).conflicts == {}

    def both(text):
        return text.replace("line 2", "theirs", 1).replace("line 19", "ours").encode(), False

    found = contents(project)
    assert {name: each for name, each in found.items() if not name.startswith(".git")} == {
        "a": both(LINES),
        "crlf": both(crlf),
        "new": (other.replace("row 5", "ours").encode(), False),
        "run": (b"edited", True),
        "bin": (b"\0b", False),
        "link": "new",
        "dir": (b"now a file", False),
        "file/inner": (b"i", False),
        odd: (b"o", False),
    }
    assert (project / "a").stat().st_mode & 0o777 == 0o600


def test_accepting_again_takes_only_what_is_new(trees, project):
    tree = made(trees, project)
    replace(tree.path / "a", "line 3", "first")
    write(tree.path, {"unwanted": "x"})
    accept(tree)
    assert tree.pending().differences == []
    (project / "unwanted").unlink()
    replace(tree.path / "a", "first", "second")
    assert [each.name for each in accept(tree).differences] == ["a"]
    assert (project / "a").read_text() == LINES.replace("line 3", "second")
    assert not (project / "unwanted").exists()


def test_a_conflict_writes_nothing_until_it_is_resolved_in_the_worktree(trees, project):
    write(project, {"bin": b"\0a"})
    tree = made(trees, project)
    for folder, word in ((project, "ours"), (tree.path, "theirs")):
        replace(folder / "a", "line 3", word)
        write(folder, {"bin": f"\0{word}", "added": f"{word}\n"})
    (project / "b").unlink()
    write(tree.path, {"b": "changed\n", "clean": "c"})
    before = contents(project), contents(tree.path)
    assert accept(tree).conflicts == {
        "a": "both changed it",
        "added": "both added it",
        "b": "the worktree changed it, and the project removed it",
        "bin": "both changed it",
    }
    assert (contents(project), contents(tree.path)) == before

    assert set(update(tree).conflicts) == {"a", "added", "b", "bin"}
    assert "<<<<<<< worktree\ntheirs\n=======\nours\n>>>>>>> project\n" in (tree.path / "a").read_text()
    assert [(tree.path / name).read_bytes() for name in ("bin", "bin~project")] == [b"\0theirs", b"\0ours"]
    assert set(accept(tree).conflicts) == {"a", "added", "bin~project"}
    assert contents(project) == before[0]
    write(tree.path, {"a": "settled\n", "added": "settled\n"})
    (tree.path / "bin~project").unlink()
    assert accept(tree).conflicts == {}
    assert contents(project) == contents(tree.path)


def test_what_git_ignores_in_the_project_is_not_overwritten(trees, project):
    write(project, {"mine.log": "precious\n", "out/keep.log": "precious"})
    tree, before = made(trees, project), contents(project)
    write(tree.path, {"mine.log": "theirs\n", "b": "changed"})
    tree.include([tree.path / "mine.log"])
    assert accept(tree).conflicts == {"mine.log": "both added it"}
    (tree.path / "mine.log").unlink()
    write(tree.path, {"out": "a file where the project has a folder"})
    assert list(accept(tree).conflicts) == ["out"]
    assert contents(project) == before
    assert [each.name for each in tree.pending().differences] == ["b", "out"]


def test_an_accept_that_the_first_release_was_killed_in_is_finished(trees, project, tmp_path):
    tree = made(trees, project)
    (tree.path / "a").rename(tree.path / "renamed")
    merge = tree.plan(tree.pending())
    notes = tmp_path / "home/state/worktrees" / tree.path.name / "notes.json"
    writing = str(project), merge.differences, merge.tree
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"writing": writing}))
    (project / "a").unlink()
    assert tree.pending().differences == []
    assert sorted(contents(project)) == [".gitignore", "b", "renamed"]


def test_the_repositorys_config_runs_nothing(trees, project, tmp_path):
    ran = tmp_path / "ran"
    script = tmp_path / "script"
    script.write_text(f"#!/bin/sh\necho $0 >> {ran}\ncat\n")
    script.chmod(0o755)
    write(project, {".gitattributes": "* filter=x merge=x diff=x\n"})
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "merge.x.driver", "diff.x.textconv"):
        git(project, "config", key, str(script))
    (project / ".git/hooks").mkdir(exist_ok=True)
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        (project / ".git/hooks" / hook).symlink_to(script)
    tree = made(trees, project)
    replace(tree.path / "a", "line 2", "theirs")
    replace(project / "a", "line 19", "ours")
    assert "+theirs" in tree.text(tree.pending().differences, 1000, str)
    assert update(tree).conflicts == accept(tree).conflicts == {}
    tree.remove()
    assert not ran.exists()


def test_a_submodules_files_go_both_ways(trees, project, tmp_path):
    library = repository(tmp_path / "library", {"code": "one\n", ".gitignore": "*.o\n"})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    git(project, "commit", "-qm", "add it")
    tree = made(trees, project)
    assert contents(tree.path) == contents(project)
    assert git(tree.path, "status", "--short") == ""
    write(tree.path, {"lib/code": "two\n", "lib/more": "m", "lib/code.o": "built"})
    accept(tree)
    assert git(project / "lib", "status", "--short", "--ignored") == " M code\n?? more\n"


def test_a_folder_that_cannot_have_a_worktree_is_refused_with_the_reason(trees, project, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    with pytest.raises(WorktreeError, match="not in a git repository"):
        trees.new(plain)
    git(plain, "init", "-q")
    with pytest.raises(WorktreeError, match="no commit yet"):
        trees.new(plain)
    (project / "old.log").mkdir()
    with pytest.raises(WorktreeError, match="git ignores"):
        trees.new(project / "old.log")


def test_a_moved_or_gutted_worktree_does_not_pass_for_deletions(trees, project, tmp_path):
    tree = made(trees, project)
    tree.path.parent.rename(tmp_path / "elsewhere")
    tree.path.parent.symlink_to(tmp_path / "elsewhere")
    assert tree.pending().differences == []
    shutil.rmtree(tree.path)
    tree.path.mkdir()
    with pytest.raises(WorktreeError, match="may not be whole"):
        tree.pending()


def test_a_project_that_was_moved_is_named_and_loses_nothing(trees, project, tmp_path):
    tree = made(trees, project)
    write(tree.path, {"new": "new\n"})
    project.rename(tmp_path / "moved")
    with pytest.raises(WorktreeError, match=r"is gone\. Put it back"):
        tree.pending()
    (tmp_path / "moved").rename(project)
    assert [each.name for each in accept(tree).differences] == ["new"]
