"""Calls whose writes cannot be traced, through a real daemon."""

import os
import subprocess
import sys

import pytest

from harness_server.agent.checkpoints.attribution import KnownWrites, Names, attribute
from harness_server.mcp.tools import is_remote
from support import tiny_mcp
from support.box import eventually
from support.checks_and_plans import set_check, write
from support.mcp_calls import tiny
from support.model_server import call

FULL = {"mode": "full-access"}
WAIT = "touch ../began; while [ ! -e ../go ]; do sleep 0.02; done; rm ../began ../go"
needs_tracing = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux traces writes")


def sh(command, **more):
    return call("shell", command=command, **more)


def git(box, command):
    identity = "-c", "user.name=t", "-c", "user.email=t@example.com"
    return subprocess.check_output(["git", *identity, *command.split()], cwd=box.project, text=True)


def names(box, paths):
    return sorted(os.path.relpath(path, box.project) for path in paths)


async def uncertain(box, session):
    error = await session.rpc.error("session/undo", session_id=session.id)
    assert error.kind == "uncertain"
    return names(box, error.args[0]["data"]["paths"])


async def waiting(box):
    await eventually((box.project.parent / "began").exists)


async def go_on(box):
    (go := box.project.parent / "go").touch()
    await eventually(lambda: not go.exists())


async def test_an_mcp_tools_edit_is_in_the_diff_checked_and_undone(box):
    set_check(box, "true", more=tiny_mcp.settings())
    target = box.write("a.py", "old\n")
    edit = tiny("echo", run="echo new > a.py; mkdir d; touch d/made other", files=["a.py", "d/made", "."])
    session = await box.session(tiny("echo", text="a.py"), "ok", edit, "ok", **FULL)
    assert "verdict" not in await session.turn()
    assert (await session.turn())["verdict"] == "verified"
    assert "-old\n+new\n" in (await session.call("diff"))["diff"]
    assert await uncertain(box, session) == ["other"]
    await session.call("undo", uncertain="leave")
    assert (target.read_text(), sorted(os.listdir(box.project))) == ("old\n", ["a.py", "other"])


async def test_ignored_and_large_files_and_gits_history_come_back_and_the_users_edits_are_asked_about(box):
    rows = "a,row,of,the,table,22\n" * 1_000_000
    box.write(".gitignore", "*.db\n*.csv\n")
    database, data, notes = (
        box.write("dev.db", "rows"),
        box.write("data.csv", rows),
        box.write("notes.md", ""),
    )
    for command in "init -q", "add .", "commit -qm first":
        git(box, command)
    (box.project.parent / "outside").write_text("the only copy")
    destroy = "rm dev.db; head -100 data.csv > t && mv t data.csv; rm -rf .git; mv ../outside moved"
    session = await box.session(sh(f"cat notes.md; {destroy}; {WAIT}"), "ok", **FULL)
    await session.send()
    await waiting(box)
    notes.write_text("mine")
    box.write("new.md", "mine")
    await go_on(box)
    await session.stopped()
    assert await uncertain(box, session) == ["new.md", "notes.md"]
    assert "moved" in names(box, (await session.call("undo", uncertain="leave"))["left"])
    assert (database.read_text(), data.read_text() == rows) == ("rows", True)
    assert git(box, "log --format=%s") == "first\n"
    assert git(box, "status --short") == " M notes.md\n?? moved\n?? new.md\n"


async def test_a_packed_tag_that_was_moved_goes_back_and_forth_across_repacks(box):
    for command in "init -q", "commit --allow-empty -qm 1", "tag v", "commit --allow-empty -qm 2", "gc -q":
        git(box, command)
    session = await box.session(sh("git tag -f v"), "ok", **FULL)
    await session.turn()
    for method, subject in ("undo", "1"), ("redo", "2"), ("undo", "1"):
        git(box, "pack-refs --all")
        assert not (await session.call(method))["left"]
        assert git(box, "log -1 --format=%s v") == f"{subject}\n"


@needs_tracing
async def test_the_stash_keeps_the_users_work_if_its_file_cannot_be_restored(box):
    notes = box.write("notes.md", "old\n")
    for command in "init -q", "add .", "commit -qm first":
        git(box, command)
    notes.write_text("uncommitted\n")
    session = await box.session(sh("git -c user.name=t -c user.email=t@t stash"), "ok", mode="sandbox-edit")
    await session.turn()
    notes.write_text("later\n")
    assert names(box, (await session.call("undo"))["left"]) == [".git/refs/stash", "notes.md"]
    assert git(box, "show stash:notes.md") == "uncommitted\n"
    notes.write_text("old\n")
    assert not (await session.call("undo", turn_id=session.all("turn_started")[0]["turn_id"]))["left"]
    assert (notes.read_text(), git(box, "stash list")) == ("uncommitted\n", "")


@pytest.mark.skipif(sys.platform == "darwin", reason="Its file systems refuse such names")
async def test_naming_a_folder_covers_its_files_only_if_the_command_makes_or_removes_it(box):
    for name in ("tests/a.py", "old/b.py", "c.py"):
        box.write(name, "old")
    session = await box.session(sh(f"rm -r old; cp c.py tests; touch tests; {WAIT}"), "ok", **FULL)
    await session.send()
    await waiting(box)
    box.write("tests/a.py", "mine")
    await go_on(box)
    await session.stopped()
    assert await uncertain(box, session) == ["tests/a.py"]


async def test_a_command_asks_before_it_destroys_what_cannot_be_saved_and_undo_names_it(box):
    odd = box.write("src/old\udce9.txt", "keep")
    box.write("node_modules/a/index.js", "")
    steps = sh("touch src/new; echo x > node_modules/a/index.js"), sh("rm -r src"), "ok"
    session = await box.session(*steps, **FULL)
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    (asked,) = session.all("approval_requested")
    assert ("not UTF-8" in asked["reason"], odd.exists()) == (True, True)
    await session.answer("allow")
    await session.stopped()
    assert names(box, (await session.call("undo"))["left"]) == ["node_modules", "src/old\ufffd.txt"]


async def test_a_job_is_covered_through_a_pause_and_after_its_turn_until_it_ends(box):
    job = sh(f"{WAIT}; echo x > in-pause; {WAIT}; echo x > after-turn", background=True)
    session = await box.session(job, write("x", "edited"), call("question", text="Go on?"), "ok", **FULL)
    await session.turn()
    await go_on(box)
    await eventually((box.project / "in-pause").exists)
    await session.answer("allow", answer="yes")
    await session.stopped()
    recorded = len(session.all("checkpoint"))
    await go_on(box)
    while len(session.all("checkpoint")) == recorded:
        await session.next("checkpoint")
    box.write("mine", "after the job")
    assert await uncertain(box, session) == ["after-turn", "in-pause"]
    await session.call("undo", uncertain="restore")
    assert os.listdir(box.project) == ["mine"]


async def test_a_yes_covers_only_what_the_question_showed(box):
    session = await box.session(sh("sleep 300; touch end", background=True), "ok", **FULL)
    await session.turn()
    box.write("shown", "1")
    box.write("edited-again", "1")
    asked = await session.rpc.error("session/undo", session_id=session.id)
    answer = {"uncertain": "restore", "version": asked.args[0]["data"]["version"]}
    box.write("edited-again", "2")
    box.write("later", "mine")
    assert names(box, (await session.call("undo", **answer))["left"]) == ["edited-again", "later"]
    assert sorted(os.listdir(box.project)) == ["edited-again", "later"]
    assert (await session.next("undone"))["stopped_jobs"] == ["sleep 300; touch end"]
    late = await session.rpc.error("session/rewind", session_id=session.id, turn=1, **answer)
    assert late.kind == "stale"


async def test_neither_an_undo_nor_an_edit_after_the_daemon_stops_is_taken_for_a_jobs_work(own_box):
    target = own_box.write("a", "old")
    steps = sh("sleep 300; touch end", background=True), "ok", sh("echo new > a"), "ok"
    session = await own_box.session(*steps, **FULL)
    for _ in range(2):
        await session.turn()
    await session.call("undo")
    own_box.stop()
    own_box.write("mine", "later")
    own_box.start()
    assert "nothing to undo" in own_box.cli("undo").stderr
    assert target.read_text() == "old"


@needs_tracing
async def test_what_a_traced_command_is_still_writing_is_not_an_untraced_calls(box):
    traced = sh("echo x > theirs; while [ ! -e done ]; do sleep 0.02; done")
    untraced = await box.session(sh(f"{WAIT}; touch ours"), traced, "ok", "ok", **FULL)
    await untraced.send()
    await waiting(box)
    other = await box.session(mode="sandbox-edit")
    await other.send()
    await eventually((box.project / "theirs").exists)
    await go_on(box)
    await untraced.stopped()
    box.write("done", "")
    await other.stopped()
    assert names(box, (await untraced.call("undo"))["restored"]) == ["ours"]


@needs_tracing
@pytest.mark.parametrize(("edited", "runs"), [("source", 2), ("out.log", 1)])
async def test_a_traced_check_runs_again_only_if_someone_else_changes_an_unignored_file(box, edited, runs):
    box.write(".gitignore", "*.log\n")
    box.write("source", "old")
    own = "cp state.txt t; sleep 0.1; cat t > state.txt; rm t; mkdir -p __pycache__; date > __pycache__/a"
    set_check(box, f"{own}; touch began.log; while [ ! -e go.log ]; do sleep 0.02; done")
    session = await box.session(write("x"), "done", mode="sandbox-edit")
    await session.send()
    await eventually((box.project / "began.log").exists)
    box.write(edited, "mine")
    box.write("go.log", "")
    assert (await session.stopped())["verdict"] == "verified"
    assert len(session.all("check_result")) == runs


@pytest.mark.parametrize(
    ("edited", "others", "named", "expected"),
    [
        ({}, [], [], ("0", "2")),
        ({"/a": "1"}, [], [], ("1", "2")),
        ({"/a": "2"}, [], [], None),
        ({}, [("0", "1")], [], ("1", "2")),
        ({}, [("0", "1"), ("1", "2")], ["/a"], None),
        ({}, [("1", "2")], ["/a"], ("0", "1")),
        ({}, [("7", "8")], [], ("0", "2")),
        ({}, [("2", "3")], [], ("0", "2")),
    ],
)
def test_known_writes_are_taken_out_of_a_change(edited, others, named, expected):
    known = KnownWrites()
    known.add(("/a", *pair) for pair in others)
    found = list(attribute([("/a", "0", "2")], edited, known, Names(named, ())))
    assert found == ([("/a", *expected)] if expected else [])


def test_only_a_server_with_a_public_address_is_taken_to_be_on_another_machine():
    urls = "", "http://localhost:1/", "http://[::1]/", "http://10.0.0.2/", "http://mac.local/", "http://box/"
    assert (any(map(is_remote, urls)), is_remote("https://mcp.example.com/")) == (False, True)
