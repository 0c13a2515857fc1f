import os
import signal
from contextlib import suppress

import pytest

from support.box import wait_for
from support.model_server import Reply, call
from support.repos import repository
from support.rpc import RpcError
from support.subagents import SessionScripts

DIE_HALFWAY = """
import os, signal
from harness_server.common import safe_files as files
def write_at(descriptor, data, offset):
    os.pwrite(descriptor, data, offset)
    os.kill(os.getpid(), signal.SIGKILL)
files.write_at = write_at
"""


async def test_undo_restores_a_file_that_a_crash_left_half_overwritten(own_box):
    box = own_box
    path = box.write("a", "old\n")
    os.link(path, box.project / "hard link")
    box.start(patch=DIE_HALFWAY)
    session = await box.session(call("write_file", path="a", content="new\nmore\n"), "ok", mode="full-access")
    await session.call("send", text="go")
    wait_for(lambda: not box.running)
    assert path.read_text() == "old\nmore\n"
    session = await box.restart(session)
    await session.stopped()
    assert "Outcome unknown" in session.all("tool_result")[0]["output"]
    box.cli("undo", "--yes")
    assert path.read_text() == "old\n"


DIE_IN_EDIT = """
import os, signal
from harness_server.tools.files import change
def replace_contents(*rest, write=change.replace_contents, **options):
    write(*rest, **options)
    os.kill(os.getpid(), signal.SIGKILL)
change.replace_contents = replace_contents
"""


async def test_undo_asks_about_the_file_of_a_killed_edit_and_removes_its_folders(own_box):
    box = own_box
    box.start(patch=DIE_IN_EDIT)
    session = await box.session(call("write_file", path="new/a", content="new\n"), "ok", mode="full-access")
    await session.call("send", text="go")
    wait_for(lambda: not box.running)
    path = box.write("new/a", "new\nmine\n")
    session = await box.restart(session)
    await session.stopped()
    error = await session.rpc.error("session/undo", session_id=session.id)
    assert (error.kind, error.data["paths"], path.read_text()) == ("uncertain", [str(path)], "new\nmine\n")
    await session.call("undo", uncertain="restore")
    assert not path.parent.exists()


DIE_BEFORE_B = """
import os, signal
from harness_server.workspace.checkpoints.restoring import Write
def apply(write, apply=Write.apply):
    if write.path.endswith("/project/b"):
        os.kill(os.getpid(), signal.SIGKILL)
    apply(write)
Write.apply = apply
"""
# A signal turns a limit on the size of files on and off.
LIMIT_SIZE = """
import resource, signal
for number, size in (signal.SIGUSR1, 20_000), (signal.SIGUSR2, resource.RLIM_INFINITY):
    limits = size, resource.RLIM_INFINITY
    signal.signal(number, lambda *_, limits=limits: resource.setrlimit(resource.RLIMIT_FSIZE, limits))
"""
OLD = dict.fromkeys("abc", "old\n")
REWRITE = Reply(calls=[call("write_file", path=name, content="new\n") for name in OLD])
READ = Reply(calls=[call("read_file", path=name) for name in OLD])


def texts(box):
    return {path.name: path.read_text() for path in box.project.iterdir() if path.name != ".git"}


async def killed_in(box, session, method):
    with suppress(Exception):
        await session.rpc.call(method, session_id=session.id)
    wait_for(lambda: not box.running)


async def test_the_next_daemon_finishes_an_undo_around_the_users_edit(own_box):
    box = own_box
    repository(box.project, OLD)
    box.start(patch=DIE_BEFORE_B)
    session = await box.session(READ, REWRITE, "ok", mode="full-access")
    await session.turn()
    await killed_in(box, session, "session/undo")
    box.write("c", "mine\n")
    box.start()
    assert texts(box) == OLD | {"c": "mine\n"}
    session = await (await box.rpc()).attach(session.id)
    event = await session.next("undone")
    assert [[path[-1] for path in event[key]] for key in ("restored", "left")] == [["a", "b"], ["c"]]
    await session.call("redo")
    assert texts(box) == {"a": "new\n", "b": "new\n", "c": "mine\n"}


async def test_an_accept_that_was_killed_is_rolled_back_if_the_user_edits_a_file_not_yet_written(own_box):
    box = own_box
    repository(box.project, OLD)
    box.start(patch=DIE_BEFORE_B)
    session = await box.session(READ, REWRITE, "ok", mode="full-access", worktree=True)
    await session.turn()
    await killed_in(box, session, "worktree/accept")
    assert (box.project / "a").read_text() == "new\n"
    box.write("c", "mine\n")
    box.start()
    assert texts(box) == OLD | {"c": "mine\n"}
    session = await (await box.rpc()).attach(session.id)
    event = await session.next("worktree_changed")
    assert (event["message"][:20], list(event["conflicts"])) == ("Nothing was accepted", ["c"])
    box.write("c", "old\n")
    assert (await session.rpc.call("worktree/accept", session_id=session.id))["paths"] == list(OLD)


async def test_a_subagents_merge_that_was_killed_is_finished_and_can_be_undone(own_box):
    box, scripts = own_box, SessionScripts(own_box.model)
    repository(box.project, OLD)
    scripts("go", call("delegate", task="one", worktree=True), "done")
    scripts("one", READ, REWRITE, "written")
    box.start(patch=DIE_BEFORE_B)
    session = await box.session(mode="full-access")
    await session.send()
    wait_for(lambda: not box.running)
    session = await box.restart(session)
    await session.next("turn_ended")
    assert (session.all("tool_result")[-1]["status"], texts(box)) == ("ok", dict.fromkeys(OLD, "new\n"))
    await session.call("undo")
    assert texts(box) == OLD


async def test_an_undo_that_meets_a_full_disk_changes_nothing_and_can_be_tried_again(own_box):
    box, old = own_box, OLD | {"b": "old\n" * 10_000}
    repository(box.project, old)
    box.start(patch=LIMIT_SIZE)
    make = call("write_file", path="made", content="new\n")
    session = await box.session(READ, REWRITE, "ok", make, "ok", mode="full-access")
    for _ in range(2):
        await session.turn()
    new = dict.fromkeys(OLD, "new\n")
    # First the log has no room for the event, and then the project has none for the large file.
    for before, after in (new | {"made": "new\n"}, new), (new, old):
        os.kill(box.address["pid"], signal.SIGUSR1)
        await session.call("get")
        with pytest.raises(RpcError, match="Nothing was changed"):
            await session.call("undo")
        assert texts(box) == before
        os.kill(box.address["pid"], signal.SIGUSR2)
        await session.call("get")
        assert ((await session.call("undo"))["left"], texts(box)) == ({}, after)
