import asyncio
import os
import subprocess

import pytest

from support.box import eventually
from support.model_server import Reply, call

FULL = {"mode": "full-access"}


def sh(command, **more):
    return call("shell", command=command, **more)


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def files(box):
    found = (path for path in box.project.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {
        str(path.relative_to(box.project)): (path.read_bytes(), os.access(path, os.X_OK)) for path in found
    }


def git(box, *args):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
    return subprocess.run(command, cwd=box.project, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("repository", [False, True])
async def test_undo_and_redo_cover_tools_and_commands(box, repository):
    for name in ("a", "b", "gone", "dir/moved", "ignored", "script"):
        box.write(name, f"{name} one\r\n")
    box.write(".gitignore", "ignored\n")
    if repository:
        git(box, "init", "-q")
        git(box, "add", "a")
    before, status = files(box), repository and git(box, "status", "--short")
    steps = [
        edit("a", "one", "two"),
        sh("echo x >> a; echo x >> b; rm gone; mv dir new; chmod +x script; mkdir made; echo x > made/f"),
        edit("b", "one", "two"),
        sh("echo y >> b"),
        edit("ignored", "one", "two"),
        call("write_file", path="written", content="new"),
    ]
    session = await box.session(*steps, "ok", "ok", **FULL)
    await session.turn()
    assert {result["status"] for result in session.all("tool_result")} == {"ok"}
    after = files(box)
    assert "+b two\r\n+x\n+y\n" in box.cli("diff").stdout
    assert (await session.call("undo"))["left"] == {}
    assert files(box) == before
    assert status == (repository and git(box, "status", "--short"))
    await session.turn()
    assert "undid" in box.messages()[-2]["content"]
    assert "restored  written" in box.cli("redo").stdout
    assert files(box) == after


async def test_undo_walks_back_through_changing_turns_and_a_diff_is_of_any(own_box):
    target = own_box.write("a", "0\n")
    session = await own_box.session(edit("a", "0", "1"), "ok", sh("echo 2 > a"), "ok", "only talk", **FULL)
    for _ in range(3):
        await session.turn()
    session = await own_box.restart(session)
    for args, lines in [([], "-0\n+2\n"), (["--turn", "1"], "-0\n+1\n"), (["--turn", "-1"], "-1\n+2\n")]:
        assert own_box.cli("diff", *args).stdout.endswith(lines)
    for expected in "100":
        await session.call("undo")
        assert target.read_text() == f"{expected}\n"
    assert "nothing to undo" in own_box.cli("undo").stderr
    await session.call("redo")
    assert target.read_text() == "1\n"


async def test_diff_numbers_turns_as_trace_does(box):
    session = await box.session("only talk", sh("echo 1 > a"), "ok", **FULL)
    for _ in range(2):
        await session.turn()
    assert "echo 1 > a" in box.cli("trace", "--turn", "2").stdout
    assert box.cli("diff", "--turn", "2").stdout.endswith("+1\n")
    assert "No changes" in box.cli("diff", "--turn", "1").stderr
    for number, reason in [("0", "has 2 turns"), ("3", "has 2 turns"), ("-2", "1 turn changed files")]:
        assert reason in box.cli("diff", "--turn", number, status=1).stderr
    fork = (await session.call("fork"))["session_id"]
    assert "before the fork" in box.cli("diff", fork, "--turn", "2", status=1).stderr


async def test_a_file_changed_since_is_left_and_named(box):
    session = await box.session(sh("echo model > a; echo model > b"), "ok", **FULL)
    await session.turn()
    box.write("b", "mine now")
    said = box.cli("undo").stdout
    assert ("removed   a" in said, "left      b" in said) == (True, True)
    assert files(box) == {"b": (b"mine now", False)}


@pytest.mark.parametrize("other", [edit("b", "old", "B"), sh("echo B > b"), sh("rm b")])
async def test_undo_spares_another_sessions_change_made_during_a_command(box, other):
    box.write("b", "old\n")
    box.write("other.sh", "echo B > b")
    box.write("mine.sh", "echo A > a; while [ ! -e ../go ]; do sleep 0.02; done")
    first = await box.session(sh("sh mine.sh"), other, "ok", "ok", **FULL)
    await first.send()
    await eventually((box.project / "a").exists)
    await (await box.session(**FULL)).turn()
    (box.project.parent / "go").touch()
    await first.stopped()
    expected = {name: value for name, value in files(box).items() if name != "a"}
    assert (await first.call("undo", uncertain="restore"))["restored"] == [str(box.project / "a")]
    assert files(box) == expected


async def test_undo_spares_what_the_user_does_between_commands_and_during_a_wait(box):
    box.write("mine", "old")
    steps = iter([sh("echo 1 > a"), call("list_files"), sh("echo 2 > b"), "ok"])

    def respond(request):
        if len(box.model.requests) == 3:
            box.write("typed", "while the model thought")
        return next(steps)

    box.model.respond = respond
    session = await box.session()
    await session.turn()
    for _ in range(2):
        box.write("mine", "during a wait")
        await session.answer("allow")
        await session.stopped()
    await session.call("undo")
    assert files(box) == {"mine": (b"during a wait", False), "typed": (b"while the model thought", False)}


async def test_the_users_change_between_two_of_the_turns_own_survives(box):
    target = box.write("a", "one\n")
    session = await box.session(edit("a", "one", "two"), sh("echo three >> a"), "ok")
    await session.turn()
    await session.answer("allow")
    await session.stopped()
    target.write_text("two\nmine\n")
    await session.answer("allow")
    await session.stopped()
    assert list((await session.call("undo"))["left"]) == []
    assert target.read_text() == "one\nmine\n"


@pytest.mark.parametrize("how", ["cancel", "kill"])
async def test_a_command_that_was_cut_off_can_be_undone(own_box, how):
    session = await own_box.session(sh("echo x > a; sleep 300"), "ok", **FULL)
    await session.send()
    await eventually((own_box.project / "a").exists)
    assert (await session.rpc.error("session/undo", session_id=session.id)).kind == "busy"
    if how == "cancel":
        await session.call("cancel")
    else:
        session = await own_box.restart(session)
    await session.stopped()
    if how == "kill":
        assert (await session.rpc.error("session/undo", session_id=session.id)).kind == "uncertain"
    await session.call("undo", uncertain="restore" if how == "kill" else "ask")
    assert files(own_box) == {}


async def test_the_users_edit_between_or_after_commands_is_neither_undone_nor_hides_the_turns(box):
    between, after = box.write("between", "old\n"), box.write("after", "old\n")
    steps = iter([sh("touch made"), sh("sed -i s/old/new/ between after"), "ok"])

    def respond(request):
        if len(box.model.requests) > 1:
            with (between if len(box.model.requests) == 2 else after).open("a") as file:
                file.write("mine\n")
        return next(steps)

    box.model.respond = respond
    session = await box.session(**FULL)
    await session.turn()
    assert list((await session.call("undo"))["left"]) == []
    assert (between.read_text(), after.read_text()) == ("old\nmine\n", "old\nmine\n")


async def test_a_diff_hides_a_private_key_that_only_its_context_touches(box):
    body = [f"{n}QmFzZTY0" * 7 for n in range(9)]
    box.write(
        "conf",
        "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *body, "-----END " + "PRIVATE KEY-----", "old\n"]),
    )
    session = await box.session(edit("conf", "old", "new"), "ok", **FULL)
    await session.turn()
    shown = (await session.call("diff"))["diff"]
    assert ("+new" in shown, body[-1] in shown) == (True, False)


async def test_a_pipe_named_like_an_ignore_file_stops_nothing(box):
    (box.project / "sub").mkdir()
    os.mkfifo(box.project / "sub" / ".gitignore")
    calls = [call("list_files"), call("search", pattern="x"), call("read_file", path="nope"), sh("touch a")]
    session = await box.session(Reply(calls=calls), "ok", **FULL)
    assert (await session.turn())["stop_reason"] == "done"
    assert "pipe" in session.all("tool_result")[0]["output"]
    await asyncio.to_thread(box.cli, "instructions")


async def test_undo_stops_the_job_that_keeps_writing_its_files(box):
    job = sh("while :; do echo x >> log; sleep 0.02; done", background=True)
    session = await box.session(job, "ok", mode="sandbox-edit")
    await session.turn()
    await eventually((box.project / "log").exists)
    assert (await session.call("diff"))["paths"] == [str(box.project / "log")]
    await session.call("undo")
    event = await session.next("undone")
    assert (event["stopped_jobs"][0][:7], event["left"], files(box)) == ("while :", {}, {})
