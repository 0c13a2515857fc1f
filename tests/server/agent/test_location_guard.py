"""A turn goes on only in the folder and on the branch that it left."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from support.box import eventually
from support.checks_and_plans import last_notice, write
from support.model_server import call
from support.repos import git, repository

COMMIT = call(
    "shell", command="git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m work"
)
WAIT = call("shell", command="touch began; until test -e go; do sleep 0.02; done")


def on_feature(box):
    repository(box.project, {"a.txt": "a"})
    git(box.project, "branch", "release")
    git(box.project, "switch", "-qc", "feature")


def commits(box):
    return {name: int(git(box.project, "rev-list", "--count", name)) - 1 for name in ("feature", "release")}


def backdate(box, **by):
    """Makes every event that the stopped daemon logged older."""
    then = (datetime.now(UTC) - timedelta(**by)).isoformat().replace("+00:00", "Z")
    with closing(sqlite3.connect(box.state / "harness.db")) as database, database:
        for key in ("time", "expires"):
            replaced = f"json_replace(CAST(body AS TEXT), '$.{key}', ?)"
            database.execute(f"UPDATE events SET body = CAST({replaced} AS BLOB)", (then,))
        database.execute("UPDATE approvals SET expires = ?", (then,))


def rename(box):
    old, box.project = box.project, box.project.rename(box.project.with_name("renamed"))
    return old


async def test_a_restart_on_another_branch_pauses_until_the_user_switches_back(own_box):
    on_feature(own_box)
    session = await own_box.session(WAIT, COMMIT, "done", mode="full-access")
    await session.send()
    await eventually((own_box.project / "began").exists)
    await asyncio.to_thread(own_box.kill)
    git(own_box.project, "switch", "-q", "release")
    own_box.cli("sessions")
    session = await own_box.restart(session)
    pause = await session.stopped()
    assert pause["stop_reason"] == "interrupted"
    assert "from feature to release" in pause["message"]
    assert len(own_box.model.requests) == 1
    git(own_box.project, "switch", "-q", "feature")
    await session.call("resume")
    assert (await session.stopped())["stop_reason"] == "done"
    assert commits(own_box) == {"feature": 1, "release": 0}


async def test_a_switch_while_an_approval_waits_pauses_and_resuming_accepts_the_new_branch(box):
    on_feature(box)
    session = await box.session(COMMIT, "done")
    await session.turn()
    git(box.project, "switch", "-q", "release")
    await session.answer("allow")
    assert "from feature to release" in (await session.stopped())["message"]
    assert commits(box) == {"feature": 0, "release": 0}
    await session.call("resume")
    assert (await session.stopped())["stop_reason"] == "done"
    assert commits(box) == {"feature": 0, "release": 1}
    assert "from feature to release" in last_notice(box)


@pytest.mark.parametrize("delegated", [False, True])
async def test_a_switch_by_the_user_during_a_command_pauses(box, delegated):
    on_feature(box)
    steps = [call("delegate", task="work"), WAIT, COMMIT] if delegated else [WAIT, COMMIT]
    session = await box.session(*steps, "done", "done", mode="full-access")
    await session.send()
    await eventually((box.project / "began").exists)
    git(box.project, "switch", "-q", "release")
    box.write("go", "")
    while (pause := await session.stopped())["stop_reason"] == "awaiting_child":
        pass
    assert "from feature to release" in pause["message"]
    assert commits(box) == {"feature": 0, "release": 0}
    await session.call("resume")
    assert (await session.next("turn_ended"))["stop_reason"] == "done"
    assert [each["stop_reason"] for each in session.all("turn_paused")].count("interrupted") == 1


async def test_the_models_own_switch_and_one_between_turns_do_not_pause(box):
    on_feature(box)
    switch = call("shell", command="git switch -q release")
    steps = [switch, COMMIT, "done", call("delegate", task="work"), switch, "done", COMMIT, "done"]
    session = await box.session(*steps, mode="full-access")
    assert (await session.turn())["stop_reason"] == "done"
    git(box.project, "switch", "-q", "feature")
    await session.send()
    assert (await session.next("turn_ended"))["stop_reason"] == "done"
    assert commits(box) == {"feature": 0, "release": 2}


async def test_a_hooks_own_switch_does_not_pause_or_excuse_the_users(box):
    on_feature(box)
    box.configure(
        "[[hooks]]\nevent = 'SessionStart'\ncommand = 'git switch -qc work'\n"
        "[[hooks]]\nevent = 'PostToolUse'\ncommand = 'true'"
    )
    session = await box.session(COMMIT, "done")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    git(box.project, "switch", "-q", "release")
    await session.answer("allow")
    assert "from work to release" in (await session.stopped())["message"]


async def test_a_script_that_commits_on_a_detached_head_does_not_pause(box):
    repository(box.project, {"save.sh": "git -c user.name=t -c user.email=t@example.com commit -qam work"})
    git(box.project, "switch", "-q", "--detach")
    save = call("shell", command="echo >> save.sh; sh save.sh")
    session = await box.session(save, write("x"), "done", mode="full-access")
    assert (await session.turn())["stop_reason"] == "done"
    assert git(box.project, "rev-list", "--count", "HEAD").strip() == "2"


async def test_twenty_minutes_after_a_stop_a_turn_pauses(own_box):
    own_box.start(patch="from harness_server.sessions import session; session.GRACE_SECONDS = 0")
    session = await own_box.session(WAIT, "done", mode="full-access")
    await session.send()
    await session.next("tool_started")
    await asyncio.to_thread(own_box.stop)
    backdate(own_box, minutes=20)
    stop = await (await own_box.restart(session)).stopped()
    assert stop["stop_reason"] == "interrupted"


async def test_an_approval_that_expired_long_ago_does_not_wake_the_turn(own_box):
    own_box.configure("[permissions]\nexpiry_minutes = 5")
    session = await own_box.session(write("x"), "done")
    await session.turn()
    await asyncio.to_thread(own_box.stop)
    backdate(own_box, days=2)
    assert "expired over ten minutes ago" in (await (await own_box.restart(session)).stopped())["message"]
    assert len(own_box.model.requests) == 1


async def test_a_renamed_project_is_named_and_not_made_again_and_the_session_can_follow_it(box):
    session = await box.session(write("x"), write("x"), "done")
    await session.turn()
    old = rename(box)
    await session.answer("allow")
    pause = await session.stopped()
    assert f"{old} has moved to {box.project}" in pause["message"]
    for method, params in {"shell": {"command": "ls"}, "undo": {}}.items():
        refusal = await session.rpc.error(f"session/{method}", session_id=session.id, **params)
        assert refusal.kind == "folder_missing"
    assert "sessions resume" in box.cli("sessions", "move", session.id).stderr
    assert [info["session_id"] for info in box.json("sessions", "--here")] == [session.id]
    await session.call("resume")
    # The approval was for the old path.
    await session.stopped()
    moved, environment = (message["content"] for message in box.messages()[-2:])
    assert f"moved from {old} to {box.project}" in moved
    assert f"Working folder: {box.project}" in environment
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "done"
    assert (box.project / "state.txt").read_text() == "x"
    assert not old.exists()


async def test_undo_rules_grants_and_notes_follow_a_move_also_after_a_restart(own_box):
    box = own_box
    box.write("state.txt", "original")
    box.write("private.txt", "secret")
    box.write(".harness/config.toml", '[permissions]\ndeny = ["read(private.txt)"]')
    box.cli("trust", "--yes")
    box.cli("memory", "add", "tests", stdin=b"Run them in UTC.")
    steps = [write("1"), "done", call("read_file", path="private.txt"), write("2"), "done"]
    session = await box.session(*steps)
    await session.turn()
    await session.answer("allow", scope="session")
    await session.stopped()
    old = rename(box)
    await session.call("configure", folder=str(box.project))
    session = await box.restart(session)
    assert (await session.turn())["stop_reason"] == "done"
    assert [result["status"] for result in session.all("tool_result")] == ["ok", "denied", "ok"]
    assert "Run them in UTC." in box.cli("memory", "search", "UTC").stdout
    for _ in range(2):
        assert (await session.call("undo"))["restored"] == [str(box.project / "state.txt")]
    assert (box.project / "state.txt").read_text() == "original"
    assert not old.exists()


@pytest.mark.parametrize("left", ["link", "copy"])
async def test_something_else_in_the_projects_place_is_not_taken_for_it(box, left):
    session = await box.session(write("x"), "done")
    await session.turn()
    old = rename(box)
    old.symlink_to(box.project) if left == "link" else shutil.copytree(box.project, old)
    await session.answer("allow")
    assert str(box.project) in (await session.stopped())["message"]
    assert not (old / "state.txt").exists()
    assert (await session.call("configure", folder=str(box.project)))["folder"] == str(box.project)


async def test_a_session_whose_folder_is_gone_can_talk_but_not_act(box):
    session = await box.session("Because.", write("x"), mode="full-access")
    box.project.rmdir()
    assert (await session.turn("why?"))["stop_reason"] == "done"
    assert f"{box.project} has moved or gone" in session.all("warning")[-1]["message"]
    assert (await session.turn())["stop_reason"] == "interrupted"
    assert not box.project.exists()


async def test_a_session_whose_folder_is_still_there_is_not_moved(box, tmp_path_factory):
    session = await box.session()
    elsewhere = str(tmp_path_factory.mktemp("elsewhere"))
    assert (
        await session.rpc.error("session/configure", session_id=session.id, folder=elsewhere)
    ).kind == "not_moved"


async def test_a_worktree_follows_its_project(box):
    on_feature(box)
    session = await box.session(write("x"), "done", COMMIT, "done", mode="full-access", worktree=True)
    await session.turn()
    rename(box)
    assert (await session.rpc.error("worktree/accept", session_id=session.id)).kind == "folder_missing"
    await session.call("configure", folder=str(box.project))
    await session.turn()
    assert session.all("tool_result")[-1]["status"] == "ok"
    await session.rpc.call("worktree/accept", session_id=session.id)
    assert (box.project / "state.txt").read_text() == "x"
