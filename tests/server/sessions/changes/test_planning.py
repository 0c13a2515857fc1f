"""What undo, redo and rewind do to real files, without a daemon."""

import os
import random
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from harness_protocol.errors import Conflict, NotFound
from harness_server.workspace.checkpoints.object_files import content_id
from support import ordinary_user
from support.undoing import Project

LINES = "".join(f"line {number}\r\n" for number in range(30))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path.resolve())
    (project.root / "a").write_bytes(LINES.encode())
    return project


def change(number, text):
    return f"sed -i 's/^line {number}\\r/{text}\\r/' a"


def lines_with(**changed):
    text = LINES
    for name, new in changed.items():
        text = text.replace(f"line {name[1:]}\r", f"{new}\r")
    return text


def reasons(project, event):
    return dict(zip(project.names(event.left), event.left.values(), strict=True))


def mutate(root, rng):
    # So few names that files, links and folders keep taking each other's places.
    path = root
    for name in rng.choices(["a", "b", "é \n"], k=rng.randint(1, 3)):
        if path.is_symlink() or path.is_file():
            path.unlink()
        path.mkdir(exist_ok=True)
        path /= name
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    if (kind := rng.random()) < 0.5:
        path.write_bytes(rng.choice([b"", b"a\r\n", rng.randbytes(9)]))
        path.chmod(rng.choice([0o644, 0o600, 0o755]))
    elif kind < 0.65:
        path.symlink_to(rng.choice(["a", "b", "nowhere"]))
    elif kind < 0.8:
        path.mkdir(rng.choice([0o700, 0o750]))


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_are_undone_rewound_and_redone_exactly(project, seed):
    rng, trees = random.Random(seed), [project.tree()]
    for _ in range(8):
        project.turn(*[lambda: mutate(project.root, rng)] * rng.randint(1, 4))
        trees.append(project.tree())
        if trees[-1] != trees[-2]:
            assert (project.undo().left, project.tree()) == ({}, trees[-2])
            assert (project.redo().left, project.tree()) == ({}, trees[-1])
    assert (project.rewind(3).left, project.tree()) == ({}, trees[2])
    assert (project.redo().left, project.tree()) == ({}, trees[-1])


def test_undo_names_its_turn_and_passes_over_only_those_that_changed_nothing(project):
    first = project.turn("touch made")
    project.turn("true", not_saved={f"{project.root}/node_modules": "it is not saved"})
    project.turn("touch x", "rm x")
    event = project.undo()
    assert (event.turn, event.restored, reasons(project, event)) == (
        2,
        (),
        {"node_modules": "it is not saved"},
    )
    event = project.undo()
    assert (event.turn, event.title, project.names(event.removed)) == (1, first, ["made"])
    assert 'turn 1. Files: ["made"]' in project.log.records[-1].meta.notice
    assert project.undo() is None
    with pytest.raises(NotFound):
        project.undo(turn_id="other")


def test_edits_of_the_users_between_and_after_the_turns_own_are_merged_around(project):
    project.turn(change(3, "agent"))
    project.sh(change(4, "mine \\xff"))
    project.agent(change(20, "agent"))
    assert ("+agent" in project.diff().diff, "+mine" in project.diff().diff) == (True, False)
    project.sh(change(10, "mine"))
    edited = project.tree()
    assert project.names(project.undo().merged) == ["a"]
    assert (project.root / "a").read_bytes() == lines_with(n4="mine \xff", n10="mine").encode("latin-1")
    assert project.diff().paths == []
    project.redo()
    assert project.tree() == edited
    project.undo()
    project.sh(change(25, "later"))
    assert project.names(project.redo().merged) == ["a"]
    assert [word in (project.root / "a").read_bytes() for word in (b"agent", b"later")] == [True, True]


@pytest.mark.parametrize(
    ("agent", "user", "reason"),
    [
        (change(3, "agent"), "sed -i s/agent/mine/ a", "in the same lines"),
        (change(3, "agent"), "rm a", "deleted since"),
        (change(3, "agent"), "rm a; mkdir a", "now a folder"),
        ("printf '\\0' >> a", "echo mine >> a", "binary"),
        ("rm a", "echo mine > a", "changed since"),
        ("seq 3 > b", "sed -i '2a mine' b", "in the same lines"),
        ("printf x > b", "echo mine >> b", "in the same lines"),
        ("touch b", "echo mine > b", "changed since"),
        ("mkdir b", "touch b/mine", "other files in it"),
        ("rm a; mkdir a", "touch a/mine", "other files in it"),
    ],
)
def test_what_conflicts_is_left_and_named(project, agent, user, reason):
    project.turn(agent)
    project.sh(user)
    before, event = project.tree(), project.undo()
    assert (project.tree(), event.restored) == (before, ())
    assert [reason in each for each in event.left.values()] == [True]


def test_a_new_file_that_the_user_added_to_keeps_only_their_lines(project):
    project.turn("seq 3 > b")
    project.sh("echo mine >> b")
    project.undo()
    assert project.read("b") == "mine\n"


def test_a_file_that_was_left_can_be_undone_by_name_later(project):
    project.turn(change(3, "agent"))
    project.sh("sed -i s/agent/mine/ a")
    project.undo()
    project.sh("sed -i s/mine/agent/ a")
    assert (project.undo(), project.undo(path="a").partial, project.read("a")) == (None, True, LINES)


def test_a_redo_counts_only_for_the_files_that_it_restores(project):
    project.turn(change(3, "agent"))
    project.undo()
    project.sh(change(3, "mine"))
    assert (project.redo().restored, project.diff().paths, project.diff().turns[0].undone) == ((), [], True)
    project.sh("sed -i 's/mine/line 3/' a")
    assert (project.names(project.redo().restored), project.diff().turns[0].undone) == (["a"], False)
    project.agent("touch b")
    project.undo()
    project.sh(change(3, "mine"))
    event = project.redo()
    assert [project.names(each) for each in (event.restored, event.left)] == [["b"], ["a"]]
    assert project.names(project.diff().paths) == ["b"]


def test_a_redo_that_is_stuck_does_not_block_the_one_below(project):
    project.turn(change(3, "agent"))
    project.turn("touch b")
    project.undo(), project.undo()
    project.sh(change(3, "mine"))
    assert [project.names(project.redo().restored) for _ in range(3)] == [[], ["b"], []]


def test_only_the_folders_that_the_turn_made_go(project):
    project.sh("mkdir -m 500 mine; mkdir -m 750 empty")
    before = project.tree()
    project.turn(
        "rmdir empty; mkdir -p new/deep; chmod u+w mine; touch mine/x new/deep/x.py; chmod 500 new/deep mine"
    )
    project.sh("mkdir new/__pycache__; touch new/__pycache__/x.pyc")
    assert project.names(project.undo().restored) == ["empty", "mine/x", "new/deep/x.py"]
    assert project.tree() == before


def test_a_mode_is_restored_without_the_content_and_a_lost_content_is_named(project):
    project.sh("echo only > b")
    project.turn("chmod 700 a; mv b c")
    kept = project.store.has
    lost = content_id(LINES.encode()), content_id(b"only\n")
    project.store.has = lambda version: not version.endswith(lost) and kept(version)
    event = project.undo()
    assert (project.root / "a").stat().st_mode == 0o100644
    assert ["no longer kept" in reasons(project, event)["b"], project.read("c")] == [True, "only\n"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can record these changes without the tracer")
def test_files_and_folders_that_the_turn_made_unreadable_are_restored(project):
    project.sh("mkdir -p d/e; echo old >d/e/f; echo old >g")
    before = project.tree()
    project.turn("mkdir n; for f in a d/e/f n/f; do echo new >>$f; done; chmod 0 a g n/f n d/e; chmod 600 d")
    after = project.tree()
    assert (ordinary_user.call(project.undo).left, project.tree()) == ({}, before)
    assert (ordinary_user.call(project.redo).left, project.tree()) == ({}, after)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_file_that_a_program_is_writing_is_left_until_it_is_closed(project):
    turn_id = project.turn(change(3, "agent"))
    with open(project.root / "a", "a") as file:
        assert "open for writing" in reasons(project, project.undo())["a"]
        file.write("user")
    assert project.undo(turn_id=turn_id).left == {}
    assert project.read("a") == f"{LINES}user"


def test_a_database_is_not_replaced_under_a_log_with_the_users_commits(project):
    def execute(script, then="true"):
        with closing(sqlite3.connect(project.root / "db")) as db:
            db.executescript(f"pragma synchronous=off; {script}")
            project.sh(then)

    execute("pragma journal_mode=wal; create table t(a)")
    project.turn(lambda: execute("create table u(a)"))
    # As a program that is killed leaves them.
    execute("insert into u values (1)", then="cp db db-wal ..")
    project.sh("mv ../db ../db-wal .")
    assert reasons(project, project.undo()) == {"db": "it has changed since, in db-wal"}
    with closing(sqlite3.connect(project.root / "db")) as db:
        assert db.execute("select * from u").fetchall() == [(1,)]


def test_a_large_file_is_restored_and_only_summarised(project):
    project.sh("truncate -s 22M data.csv")
    before = project.tree()
    project.turn("echo short > t && mv t data.csv")
    assert "Large files a/data.csv and b/data.csv differ (23,068,672 bytes before" in project.diff().diff
    assert (project.undo().left, project.tree()) == ({}, before)


def test_a_files_other_names_are_restored_only_if_the_change_reached_them(project, tmp_path):
    project.sh("ln a ../other; echo old > b; echo precious > ../mine; touch -d 2001-01-01 ../mine")
    project.turn("echo more >> a; ln -f ../mine b")
    project.undo()
    assert [project.read(name) for name in ("a", "../other", "b", "../mine")] == [
        LINES,
        LINES,
        "old\n",
        "precious\n",
    ]
    project.redo()
    assert project.read("../other") == f"{LINES}more\n"


def test_one_file_folder_or_turn_can_be_undone_and_redone(project):
    project.sh("mkdir -m 700 sub; touch sub/x sub/y")
    first = project.turn(f"{change(3, 'one')}; rm -r sub")
    project.turn(f"{change(20, 'two')}; touch b")
    whole = project.tree()
    assert project.names(project.undo(path="sub/x").restored) == ["sub/x"]
    assert (project.root / "sub").stat().st_mode == 0o40700
    assert project.names(project.undo(path=f"{project.root}/sub/").restored) == ["sub/y"]
    assert (project.undo(turn_id=first).turn, project.read("a")) == (1, lines_with(n20="two"))
    assert ("+two" in project.diff().diff, "one" in project.diff().diff) == (True, False)
    assert project.undo(path="untouched") is None
    for _ in range(3):
        project.redo()
    assert (project.tree(), project.redo()) == (whole, None)


@pytest.mark.parametrize("of_turn", [False, True])
def test_a_hunk_that_is_undone_does_not_come_back_with_a_later_undo(project, of_turn):
    first = project.turn(change(3, "one"), change(12, "two"))
    project.turn(change(25, "three"))
    selection = {"path": "a", "hunk": "@@ -1,7 +1,7 @@", "turn_id": first if of_turn else None}
    assert (project.undo(**selection).turn, project.read("a")) == (1, lines_with(n12="two", n25="three"))
    assert ["one" in project.diff(turn_id).diff for turn_id in (None, first)] == [False, False]
    with pytest.raises(Conflict, match="no hunk"):
        project.undo(**selection)
    project.redo()
    assert "+one" in project.diff().diff
    project.undo(**selection)
    for expected in lines_with(n12="two"), LINES:
        assert (project.undo().left, project.read("a")) == ({}, expected)


def test_uncertain_changes_are_shown_first_and_can_be_left(project):
    project.turn("touch sure")
    project.agent("echo maybe > b", uncertain=True)
    before = project.tree()
    for attempt in project.undo, lambda: project.rewind(1):
        with pytest.raises(Conflict) as refusal:
            attempt()
        assert (refusal.value.kind, project.names(refusal.value.data["paths"])) == ("uncertain", ["b"])
        assert ("+maybe" in refusal.value.data["diff"], project.tree()) == (True, before)
    assert project.names(project.undo(uncertain="leave").left) == ["b"]
    assert sorted(project.tree()) == ["a", "b"]
    project.redo()
    project.undo(uncertain="restore")
    assert sorted(project.tree()) == ["a"]


def test_a_diff_has_no_folders_or_tools_files_and_puts_ignored_files_last(project):
    project.turn("mkdir -p .git node_modules/x e; echo b > .gitignore; touch .git/HEAD node_modules/x/y b c")
    assert project.names(project.diff().paths) == [".gitignore", "c", "b"]


def test_the_sessions_diff_follows_the_disk(project):
    project.turn(change(3, "one"), change(20, "two"), "touch b")
    project.sh("rm b; sed -i '1i mine' a; sed -i 's/two/line 20/' a")
    found = project.diff()
    assert (project.names(found.paths), found.diff.count("@@ -"), "+mine" in found.diff) == (["a"], 1, False)
    project.undo(path="a", hunk="@@ -2,7 +2,7 @@ trailing context")
    assert (project.read("a"), project.diff().diff) == (f"mine\n{LINES}", "")


def test_a_turn_of_the_first_release_loses_the_folders_that_undo_empties(project):
    project.sh("mkdir -p empty new/deep")
    project.turn("touch new/deep/x")
    project.planner.file_changes.turns[-1].has_folders = False
    assert (project.names(project.undo().restored), sorted(project.tree())) == (
        ["new/deep/x"],
        ["a", "empty"],
    )
    assert project.names(project.redo().restored) == ["new/deep/x"]


GIT = "git -c user.name=t -c user.email=t@example.com"


def test_git_is_undone_by_its_meaning_and_a_removed_repository_comes_back(project):
    project.sh(f"git init -qb main --template=; git add a; {GIT} commit -qm first")
    project.turn(f"echo more >> a; {GIT} commit -qam second", uncertain=True)
    project.turn("touch -d 2001-01-01 a; git status -s")
    committed = project.tree()
    project.turn("rm -rf .git")
    event = project.undo(path=".git/HEAD")
    assert (event.restored, event.left, bool(event.git), project.tree()) == ((), {}, True, committed)
    project.redo()
    assert list(project.tree()) == ["a"]
    project.undo()
    project.sh("git pack-refs --all")
    with pytest.raises(Conflict) as refusal:
        project.undo()
    assert sorted(project.names(refusal.value.data["paths"])) == [".git", "a"]
    event = project.undo(uncertain="restore")
    assert (event.turn, project.names(event.restored), "main" in str(event.git)) == (1, ["a"], True)
    project.sh('test "$(git log --format=%s)$(git status -s)" = first')
    project.redo()
    project.sh('test "$(git log -1 --format=%s)$(git status -s)" = second')


def test_the_users_commit_is_whole_after_the_turn_that_made_its_parent_removed_the_repository(project):
    project.sh(f"git init -qb main --template=; git add a; {GIT} commit -qm first")
    project.turn(f"echo more >> a; {GIT} commit -qam second")
    project.sh(f"{GIT} commit -qm mine --allow-empty")
    project.agent("rm -rf .git")
    project.undo()
    project.sh('git fsck && test "$(git log -1 --format=%s)" = mine')


def test_a_nested_repository_comes_back_and_is_named(project):
    project.sh(f"git init -q --template= inner; cd inner; touch f; git add f; {GIT} commit -qm first")
    before = project.tree()
    project.turn("rm -rf inner")
    assert (project.undo().git, project.tree()) == (("in inner, the repository",), before)
