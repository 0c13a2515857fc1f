import asyncio

import pytest

from support.model_server import Call, Reply, call
from support.rpc import RpcError

EDIT = call("edit_file", path="a.txt", old_string="old", new_string="new")
APPEND = call("shell", command="echo ran >> effects")


@pytest.mark.parametrize(
    ("mode", "edit", "command"),
    [
        ("read-only", "denied", "error"),
        ("ask", "asks", "asks"),
        ("sandbox-edit", "ok", "ok"),
        ("full-access", "ok", "ok"),
    ],
)
async def test_each_mode_allows_asks_or_denies(box, mode, edit, command):
    target = box.write("a.txt", "old\n")
    session = await box.session(Reply(calls=[call("read_file", path="a.txt"), EDIT, APPEND]), "ok", mode=mode)
    stop = await session.turn()
    while stop["type"] == "turn_paused":
        await session.answer("deny")
        stop = await session.stopped()
    asked = {event["call_id"] for event in session.all("approval_requested")}
    outcomes = ["asks" if e["call_id"] in asked else e["status"] for e in session.all("tool_result")]
    assert outcomes == ["ok", edit, command]
    assert (target.read_text() == "new\n", (box.project / "effects").exists()) == (
        edit == "ok",
        command == "ok",
    )


async def test_a_batch_asks_in_order_with_previews_and_a_denial_does_not_stop_it(box):
    target = box.write("a.txt", "old\n")
    session = await box.session(Reply(calls=[APPEND, EDIT]), "ok")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    (first,) = (await session.rpc.call("approval/list"))["approvals"]
    assert first == session.events[-2]
    assert first["preview"] == {"kind": "command", "text": "echo ran >> effects", "cwd": str(box.project)}
    await session.answer("deny", reason="use the editor")
    await session.stopped()
    preview = session.all("approval_requested")[1]["preview"]
    assert (preview["kind"], preview["path"]) == ("diff", str(target))
    assert "-old\n+new\n" in preview["text"]
    assert target.read_text() == "old\n"
    await session.answer("allow")
    await session.stopped()
    assert target.read_text() == "new\n"
    assert not (box.project / "effects").exists()
    assert "use the editor" in box.messages()[2]["content"]
    assert session.all("approval_resolved")[1]["by"] == {
        "device_id": "owner",
        "name": "owner",
        "client": "test",
    }


async def test_an_approval_outlives_its_clients_and_the_daemon_and_runs_once(own_box):
    session = await own_box.session(APPEND, "ok")
    await session.turn()
    await session.rpc.socket.close()
    session = await own_box.restart(session)
    screen = await own_box.rpc("screen")
    (pending,) = (await screen.call("approval/subscribe"))["approvals"]
    assert await screen.call("approval/resolve", approval_id=pending["approval_id"], decision="allow")
    late = await session.rpc.error("approval/resolve", approval_id=pending["approval_id"], decision="deny")
    assert (late.code, late.data["decision"], late.data["by"]["client"]) == (-32005, "allow", "screen")
    assert (await session.stopped())["stop_reason"] == "done"
    assert (own_box.project / "effects").read_text() == "ran\n"
    (change,) = await screen.until(lambda: screen.received("approval/changed"))
    assert (change["approval_id"], change["decision"]) == (pending["approval_id"], "allow")
    assert (await screen.call("approval/list"))["approvals"] == []


async def test_of_twenty_answers_at_once_one_wins(box):
    session = await box.session(APPEND, "ok")
    await session.turn()
    approval_id = session.all("approval_requested")[0]["approval_id"]
    clients = [await box.rpc(f"c{n}") for n in range(20)]
    answers = [
        client.call("approval/resolve", approval_id=approval_id, decision="allow") for client in clients
    ]
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    (winner,) = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, RpcError)]
    assert {each.data["by"]["client"] for each in outcomes if isinstance(each, RpcError)} == {f"c{winner}"}
    await session.stopped()
    assert (box.project / "effects").read_text() == "ran\n"


async def test_text_and_resume_never_answer_an_approval(box):
    session = await box.session(APPEND)
    await session.turn()
    await session.send("do NOT run that")
    await session.send("yes", delivery="steer")
    assert (await session.rpc.error("session/resume", session_id=session.id)).kind == "awaiting_approval"
    assert (await session.call("get"))["stop_reason"] == "awaiting_human"
    await session.call("cancel")
    assert [event["decision"] for event in session.all("approval_resolved")] == ["cancelled"]
    assert not (box.project / "effects").exists()
    assert (await session.rpc.call("approval/list"))["approvals"] == []


def rewrite(path):
    path.write_text("old, and my own work\n")


def relink(path):
    path.rename(path.with_name("other.txt"))
    path.symlink_to("other.txt")


@pytest.mark.parametrize("change", [rewrite, relink, lambda path: path.unlink()])
async def test_an_approval_goes_stale_when_its_target_changes(box, change):
    target = box.write("a.txt", "old\n")
    session = await box.session(EDIT, "ok")
    await session.turn()
    change(target)
    assert await session.answer("allow") == {"decision": "stale"}
    await session.stopped()
    assert not session.all("tool_started")
    assert "changed" in box.messages()[-1]["content"]


async def test_a_harmless_command_runs_unasked_and_can_be_escalated(box):
    box.write(".env", "NAME=plain\n")
    command = "cat $(echo .env)"
    session = await box.session(
        *(call("shell", command=command, escalate=each) for each in (False, True)), "ok"
    )
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    await session.answer("allow")
    await session.stopped()
    unasked, approved = (event["output"] for event in session.all("tool_result"))
    assert ("NAME=" in unasked, "escalate: true" in unasked, "NAME=" in approved) == (False, True, True)


async def test_a_change_to_read_only_overrides_an_approval(box):
    session = await box.session(APPEND, "ok")
    await session.turn()
    await session.call("configure", mode="read-only")
    await session.answer("allow")
    await session.stopped()
    assert session.all("tool_result")[0]["status"] == "denied"


async def test_a_call_id_that_comes_again_is_a_new_call(box):
    same = Reply(calls=[Call(APPEND.tool, APPEND.arguments, id="c0")])
    session = await box.session(same, same, "ok")
    await session.turn()
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "awaiting_human"
    assert len({event["call_id"] for event in session.all("approval_requested")}) == 2
    assert (box.project / "effects").read_text() == "ran\n"


async def test_an_edit_that_cannot_work_fails_without_asking(box):
    box.write("a.txt", "something else\n")
    session = await box.session(EDIT, "ok")
    assert (await session.turn())["stop_reason"] == "done"
    assert session.all("tool_result")[0]["status"] == "error"


async def test_no_call_shows_the_model_a_guarded_file_unasked(box):
    box.write(".env", "PASSWORD=hunter2\n")
    (box.project.parent / "outside.txt").write_text("PASSWORD=hunter2\n")
    (box.project / "link.txt").symlink_to("../outside.txt")
    calls = [
        call("search", pattern="PASSWORD"),
        call("read_file", path=".env"),
        call("read_file", path="link.txt"),
        call("search", pattern="PASSWORD", path=".."),
        call("edit_file", path=".env", old_string="PASSWORD=hunter", new_string="x"),
        call("edit_file", path="../outside.txt", old_string="PASSWORD=hunter3", new_string="x"),
    ]
    session = await box.session(Reply(calls=calls), "ok", mode="sandbox-edit")
    await session.send()
    while (await session.stopped())["type"] == "turn_paused":
        await session.answer("deny")
    assert len(session.all("approval_requested")) == 5
    assert b"hunter2" not in box.model.requests[-1].raw


@pytest.mark.parametrize("mode", ["ask", "full-access"])
async def test_file_tools_never_reach_the_daemons_state(own_box, mode):
    box = own_box
    box.start()
    (box.project / "link").symlink_to(box.state)
    calls = [
        call("read_file", path="link/token"),
        call("write_file", path=str(box.state / "token"), content=""),
    ]
    if mode == "full-access":
        calls.append(call("search", pattern=box.token[:20].replace("-", "."), path=str(box.home)))
    session = await box.session(Reply(calls=calls), "ok", mode=mode)
    await session.turn()
    assert [result["status"] for result in session.all("tool_result")][:2] == ["denied", "denied"]
    assert box.token.encode() not in box.model.requests[-1].raw


async def test_an_approved_search_outside_the_project_finds_things(box):
    (box.project.parent / "docs").mkdir()
    (box.project.parent / "docs" / "note.txt").write_text("needle here\n")
    (box.project.parent / "docs" / ".env").write_text("needle secret\n")
    session = await box.session(call("search", pattern="needle", path="../docs"), "ok")
    await session.turn()
    await session.answer("allow")
    await session.stopped()
    output = session.all("tool_result")[0]["output"]
    assert ("needle here" in output, "needle secret" in output) == (True, False)
