import asyncio
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

from support.box import eventually
from support.model_server import Fail, Reply, call
from support.repos import LINES, contents, git, replace, repository
from support.rpc import RpcError
from support.subagents import SessionScripts, answer_child, child_of, outputs

EDITS = {"mode": "sandbox-edit"}


@pytest.fixture
def scripts(model):
    return SessionScripts(model)


def delegate(*tasks, then=(), **more):
    return Reply(calls=[*(call("delegate", task=task, worktree=True, **more) for task in tasks), *then])


def change(old, new, path="a"):
    return Reply(
        calls=[call("read_file", path=path), call("edit_file", path=path, old_string=old, new_string=new)]
    )


def worktrees(box):
    return len(git(box.project, "worktree", "list").splitlines()) - 1


def warned_of(session):
    return re.findall(
        r"harness worktree diff (\w+)", str([each["message"] for each in session.all("warning")])
    )


async def test_two_subagents_edit_one_file_in_parallel_and_undo_covers_both(repo, scripts):
    hold, before = threading.Event(), contents(repo.project)
    scripts("go", delegate("one", "two", "idle", then=[call("read_file", path="a")]), "done")
    scripts("one", change("line 3\n", "one\n"), Reply("first", hold=hold))
    scripts("two", change("line 17\n", "two\n"), call("shell", command="mv src/b src/moved"), "second")
    scripts("idle", "nothing to do")
    parent = await repo.session(**EDITS)
    await parent.send()
    await child_of(parent)
    await (await child_of(parent)).next("turn_ended")
    assert contents(repo.project) == before
    hold.set()
    assert (await parent.next("turn_ended"))["verdict"] == "unchecked"

    assert (repo.project / "a").read_text() == LINES.replace("line 3\n", "one\n").replace("line 17", "two")
    assert (repo.project / "src/moved").exists()
    assert worktrees(repo) == 0
    *_, asked, one, two, idle, read, first, second = scripts.requests("go")[-1]["messages"]
    assert [each["tool_call_id"] for each in (one, two, idle, read)] == [c["id"] for c in asked["tool_calls"]]
    assert "changed nothing" in idle["content"]
    assert "two\n" in read["content"]
    assert "are in the project now" in first["content"]
    assert "src/moved" in second["content"]
    await parent.call("undo")
    assert contents(repo.project) == before


async def test_a_conflict_is_reported_and_the_second_worktree_stays(repo, scripts):
    scripts("go", delegate("one", "two"), "done")
    scripts("one", change("line 3\n", "one\n"), "first")
    scripts("two", change("line 3\n", "two\n"), "second")
    parent = await repo.session(**EDITS)
    await parent.send()
    await child_of(parent)
    two = await child_of(parent)
    await parent.next("turn_ended")

    path = Path((await two.call("get"))["worktree"])
    status, said = outputs(parent)[-1]
    assert status == "error"
    for words in ("- a: both changed it", str(path), f"harness worktree diff {two.id[:8]}"):
        assert words in said
        assert words in scripts.requests("go")[-1]["messages"][-1]["content"]
    assert ["one\n" in (repo.project / "a").read_text(), "two\n" in (path / "a").read_text()] == [True, True]
    with pytest.raises(RpcError, match=f"session {two.id[:8]} has changes"):
        await parent.call("delete")
    assert len((await parent.rpc.call("session/list"))["sessions"]) == 3


@pytest.mark.parametrize("answer", ["allow", "deny", "stale", "read-only"])
async def test_the_changes_wait_in_the_approval_queue(repo, scripts, answer):
    scripts("go", delegate("one"), "done")
    scripts("one", change("line 3\n", "one\n"), "first")
    parent = await repo.session()
    await parent.send()
    await answer_child(parent, "allow")
    request = await parent.next("approval_requested")
    assert (request["tool"], request["preview"]["kind"]) == ("accept_changes", "diff")
    assert "-line 3\n+one\n" in request["preview"]["text"]
    if answer == "stale":
        replace(repo.project / "a", "line 19", "mine")
    elif answer == "read-only":
        await parent.call("configure", mode="read-only")
    await parent.answer("deny" if answer == "deny" else "allow")
    await parent.next("turn_ended")

    status, said = outputs(parent)[-1]
    assert status == {"allow": "ok", "stale": "error"}.get(answer, "denied")
    assert ("one\n" in (repo.project / "a").read_text()) == (answer == "allow")
    assert worktrees(repo) == ("The changes stay in the worktree" in said) == (answer != "allow")
    assert len(warned_of(parent)) == (answer != "allow")


async def test_changes_too_long_to_show_are_not_offered_for_approval(repo, scripts):
    scripts("go", delegate("one"), "done")
    scripts("one", call("shell", command="seq -f %01000g 1100 > big"), "first")
    parent = await repo.session()
    await parent.send()
    await answer_child(parent, "allow")
    await parent.next("turn_ended")

    assert "accept_changes" not in [each["tool"] for each in parent.all("approval_requested")]
    status, said = outputs(parent)[-1]
    assert (status, "too many to approve" in said, "The changes stay in the worktree" in said) == (
        "error",
        True,
        True,
    )
    assert ((repo.project / "big").exists(), worktrees(repo)) == (False, 1)


async def test_a_deny_rule_applies_whatever_wrote_the_file_and_no_model_can_accept(repo, scripts):
    repo.configure('permissions.deny = ["edit(src/**)"]')
    repo.write("script", "echo x >> src/b; echo x >> a")
    repo.write(".agents/agents/apart.md", "---\nisolation: worktree\n---\nWork apart.")
    before = contents(repo.project)
    own = call("accept_changes", session_id="x")
    scripts("go", call("delegate", task="one", role="apart"), own, "done")
    scripts("one", call("shell", command="sh script"), "first")
    parent = await repo.session(mode="full-access")
    await parent.send()
    await parent.next("turn_ended")
    _, (status, said), (_, unknown) = outputs(parent)
    assert status == "denied"
    assert "edit(src/**)" in said
    assert "There is no tool named" in unknown
    assert contents(repo.project) == before


async def test_what_a_failed_subagent_left_is_kept_and_not_merged(repo, scripts):
    scripts("go", delegate("one"), "done")
    scripts("one", change("line 3\n", "one\n"), Fail(400, "no"))
    parent = await repo.session(**EDITS)
    await parent.send()
    child = await child_of(parent)
    await parent.next("turn_ended")
    [(status, said)] = outputs(parent)
    assert (status, (repo.project / "a").read_text()) == ("error", LINES)
    assert f"harness worktree diff {child.id[:8]}" in said
    assert warned_of(parent) == [child.id[:8]]
    assert (await asyncio.to_thread(repo.cli, "worktree", "accept")).stdout == "a\n"


async def test_a_cancel_names_the_work_that_it_leaves_and_no_command_guesses_which_is_meant(repo, scripts):
    scripts("go", delegate("one", "two"))
    scripts("one", change("line 3\n", "one\n"), "first")
    scripts("two", change("line 3\n", "two\n"), Reply("second", hold=threading.Event()))
    parent = await repo.session(**EDITS)
    await parent.send()
    one, two = await child_of(parent), await child_of(parent)
    await one.next("turn_ended")
    await eventually(lambda: len(scripts.requests("two")) == 2)

    await parent.call("cancel")

    await parent.next("turn_ended")
    assert warned_of(parent) == [one.id[:8], two.id[:8]]
    refused = await asyncio.to_thread(repo.cli, "worktree", "discard", "--yes", status=1)
    assert "has 2 worktrees" in refused.stderr
    assert worktrees(repo) == 2


async def test_the_subagents_of_a_session_in_a_worktree_bring_their_changes_there(repo, scripts):
    repo.configure('permissions.deny = ["read(secret)"]')
    repo.write("secret", "s")
    repo.write(".agents/agents/ignored.local.md", "Share the work.")
    before = contents(repo.project)
    scripts("go", delegate("one", then=[call("delegate", task="two", role="ignored.local")]), "done")
    scripts("one", call("read_file", path="secret"), call("shell", command="git rm -q a"), "first")
    scripts("two", change("b", "shared", "src/b"), "second")
    parent = await repo.session(worktree=True, **EDITS)
    await parent.send()
    one = await child_of(parent)
    await parent.next("turn_ended")
    assert [status for status, _ in outputs(one)] == ["denied", "ok"]
    assert contents(repo.project) == before
    assert (await parent.rpc.call("worktree/accept", session_id=parent.id))["paths"] == ["a", "src/b"]
    await parent.call("delete")
    assert worktrees(repo) == 0


@pytest.mark.parametrize("worktree", [False, True])
async def test_an_ignored_file_that_a_subagent_wrote_is_among_its_parents_changes(repo, scripts, worktree):
    scripts("go", call("delegate", task="one", worktree=worktree), "done")
    scripts("one", call("write_file", path="my.local.txt", content="mine"), "written")
    parent = await repo.session(worktree=True, **EDITS)
    await parent.send()
    await parent.next("turn_ended")

    assert (await parent.rpc.error("session/delete", session_id=parent.id)).kind == "unaccepted"
    await parent.rpc.call("worktree/accept", session_id=parent.id)
    assert (repo.project / "my.local.txt").read_text() == "mine"


@pytest.mark.parametrize("how", ["cancel", "kill"])
async def test_a_worktree_whose_creation_is_interrupted_is_not_left_behind(own_box, scripts, tmp_path, how):
    box, gate = own_box, tmp_path / "gate"
    repository(box.project, {"a": LINES})
    slow = f'case "$*" in *checkout-index*) read _ < {gate}; esac'
    (tmp_path / "git").write_text(f'#!/bin/sh\n{slow}\nexec {shutil.which("git")} "$@"')
    (tmp_path / "git").chmod(0o755)
    os.mkfifo(gate)
    box.start(env={"PATH": f"{tmp_path}:{box.env['PATH']}"})
    scripts("go", delegate("one"), "done")
    scripts("one", "nothing to do")
    parent = await box.session(**EDITS)
    await parent.send()

    # Opening the pipe waits for git, which then waits until it is closed.
    with await asyncio.to_thread(gate.open, "w"):
        assert worktrees(box) == 1
        if how == "cancel":
            await parent.call("cancel")
        else:
            parent = await box.restart(parent)
        await parent.next("turn_ended")

    await eventually(lambda: worktrees(box) == 0 and not any((box.home / "worktrees").iterdir()))
    assert [status for status, _ in outputs(parent)] == ["cancelled" if how == "cancel" else "ok"]


async def test_the_offer_survives_a_restart(own_box, scripts):
    box = own_box
    box.write("a", LINES)
    for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "start"]):
        git(box.project, *command)
    box.configure('permissions.ask = ["accept_changes"]')
    scripts("go", delegate("one"), "done")
    scripts("one", change("line 3\n", "one\n"), "first")
    parent = await box.session(**EDITS)
    await parent.send()
    request = await parent.next("approval_requested")
    parent = await box.restart(parent)
    await parent.rpc.call("approval/resolve", approval_id=request["approval_id"], decision="allow")
    await parent.next("turn_ended")
    assert "one\n" in (box.project / "a").read_text()
