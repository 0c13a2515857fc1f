"""An attached editor takes part in reads and writes."""

import asyncio
import itertools
import json

import pytest

from support.box import eventually
from support.model_streams import call
from support.repos import repository
from support.rpc import RpcError

CALC = "def times(a, b):\n    return a * b\n\n\n# the end\n"
TYPED = CALC.replace("the end", "typed")
SWAP = call("edit_file", path="calc.py", old_string="a * b", new_string="b * a")
SAVES_AT = """
from pathlib import Path
from harness_server.tools.files import change
def save_at(moment):
    if moment == {moment!r}:
        Path({path!r}).write_text(Path({path!r}).read_text().replace("the end", "typed"))
def apply(*rest, real=change.FileChanger._apply):
    save_at("before the edit")
    return real(*rest)
def write(*rest, real=change.replace_contents, **options):
    save_at("before the rename")
    real(*rest, **options)
    save_at("after the rename")
change.FileChanger._apply, change.replace_contents = apply, write
"""


class Editor:
    """A client with buffers, which answers as its frames arrive, while its own calls wait."""

    def __init__(self, rpc):
        self.socket, self.ids, self.replies = rpc.socket, itertools.count(100), {}
        self.dirty, self.stuck, self.errors, self.requests, self.hung = {}, [], [], [], False
        self.after_reload, self.writes = [], []
        self.reading = asyncio.create_task(self.read())

    async def send(self, method, **params):
        self.replies[number := next(self.ids)] = reply = asyncio.Future()
        await self.socket.send(
            json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        )
        return reply

    async def call(self, method, **params):
        return await (await self.send(method, **params))

    async def read(self):
        async for frame in self.socket:
            message = json.loads(frame)
            if "id" in message:
                self.replies.pop(message["id"]).set_result(message.get("result", message.get("error")))
            elif message["method"] == "editor/request":
                await self.act(message["params"])

    async def act(self, request):
        self.requests.append((request["action"], request["paths"]))
        if self.hung:
            return
        if request["action"] == "reload":
            self.errors = self.after_reload
            self.writes += [(each["before"], each["after"]) for each in request["writes"]]
        elif request["action"] == "save":
            self.errors = [each | {"line": each["line"] + 1} for each in self.errors]
        for path in list(self.dirty) if request["action"] == "save" else ():
            if any(path.is_relative_to(each) for each in request["paths"]):
                path.write_text(self.dirty.pop(path))
        await self.send(
            "editor/answer", request_id=request["request_id"], unsaved=self.stuck, diagnostics=self.errors
        )


@pytest.fixture
def box(own_box):
    return own_box


@pytest.fixture
async def editor(box, request):
    seconds = getattr(request, "param", 30)
    box.start(patch=f"from harness_server.workspace import editors; editors.SECONDS_TO_ANSWER = {seconds}")
    editor = Editor(await box.rpc("nano"))
    (link := box.project.with_name("link")).symlink_to(box.write("calc.py", CALC).parent)
    await editor.call("editor/attach", paths=[str(link)], actions=["save", "reload", "diagnose"])
    yield editor
    editor.reading.cancel()


def outputs(session):
    return [each["output"] for each in session.all("tool_result")]


async def test_what_is_typed_is_read_and_outlasts_an_edit_a_command_and_an_undo(box, editor):
    calc, other = box.project / "calc.py", box.write("other.txt", "old\n")
    cat = call("shell", command="cat other.txt; echo 1 > made.txt")
    editor.dirty = {calc: TYPED, other: "typed\n"}
    session = await box.session(call("read_file", path="calc.py"), SWAP, cat, "done", mode="full-access")
    await session.turn()
    read, _, command = outputs(session)
    assert "# typed" in read
    assert command.startswith("typed")
    assert editor.requests[0] == ("save", [str(calc)])
    reloads = [paths for action, paths in editor.requests if action == "reload"]
    assert reloads[0] == [str(calc)]
    assert {path for paths in reloads for path in paths} == {str(calc), str(box.project / "made.txt")}

    # The editor's own undo waits for its answers, on the same connection, with more calls behind it.
    editor.dirty = {calc: calc.read_text().replace("typed", "typed more")}
    undoing = await editor.send("session/undo", session_id=session.id, uncertain="restore")
    await editor.send("session/get", session_id="large" * 20_000)
    assert "more" in (await editor.call("session/get", session_id=session.id), calc.read_text())[1]
    assert str(calc) in undoing.result()["restored"]
    assert calc.read_text() == CALC.replace("the end", "typed more")
    assert other.read_text() == "typed\n"
    assert editor.requests[-1][0] == "reload"
    assert not [each for each in await session.rpc.log(session.id) if each.get("kind") == "editor"]


async def test_a_reload_has_the_texts_of_edits_and_undos_but_no_secret(box, editor):
    swapped = CALC.replace("a * b", "b * a")
    box.write(".env", "API_TOKEN=0123456789abcdefghij\n")
    box.write("keyed.py", f"{CALC}# 0123456789abcdefghij\n")
    box.write("large.py", CALC + "#\n" * 150_000)
    others = [call("edit_file", path=n, old_string="a * b", new_string="1") for n in ("keyed.py", "large.py")]
    append = call("shell", command="echo 1 >> keyed.py")
    session = await box.session(SWAP, *others, append, "done", mode="full-access")
    await session.turn()
    assert [each["status"] for each in session.all("tool_result")] == ["ok"] * 4
    await editor.call("session/undo", session_id=session.id, uncertain="restore")
    assert editor.writes == [(CALC, swapped), (swapped, CALC)]


@pytest.mark.parametrize("moment", ["before the edit", "before the rename", "after the rename"])
async def test_a_save_in_the_instant_of_an_edit_is_neither_overwritten_nor_undone(box, moment):
    calc = box.write("calc.py", CALC)
    box.start(patch=SAVES_AT.format(moment=moment, path=str(calc)))
    session = await box.session(SWAP, "done", mode="full-access")
    await session.turn()
    if moment == "before the rename":
        assert "has changed since you last saw it" in outputs(session)[0]
    else:
        assert calc.read_text() == TYPED.replace("a * b", "b * a")
    await session.rpc.call("session/undo", session_id=session.id, uncertain="restore")
    assert calc.read_text() == TYPED


async def test_a_reload_is_sent_even_if_its_texts_cannot_be_read(box):
    box.start(patch="from harness_server.agent.editors import writes\nwrites.WriteTexts.read = None")
    editor = Editor(await box.rpc())
    await editor.call("editor/attach", paths=[str(box.project)])
    box.write("calc.py", CALC)
    await (await box.session(SWAP, "done", mode="full-access")).turn()
    editor.reading.cancel()
    assert "reload" in str(editor.requests)
    assert box.errors_logged()
    (box.state / "daemon.log").write_text("")


async def test_typing_while_an_edit_waits_makes_it_stale_and_editors_save_in_turn(box, editor):
    calc = box.project / "calc.py"
    session = await box.session(SWAP, SWAP, "done", mode="ask")
    await session.turn()
    editor.stuck, mine = [str(calc)], {str(calc): "mine\n"}
    with pytest.raises(RpcError, match="still waits"):
        await session.answer("allow", edited=mine)
    editor.stuck = []
    for text, edited in ((CALC + "# first\n", mine), (TYPED, None)):
        editor.dirty = {calc: text}
        assert await session.answer("allow", edited=edited) == {"decision": "stale"}
        await session.stopped()
        assert calc.read_text() == text

    # A second editor is asked to save only once the first is done.
    editors = [editor, Editor(await box.rpc("vi"))]
    await editors[1].call("editor/attach", paths=[str(box.project)])
    for each in editors:
        each.hung, each.requests = True, []
    box.model.script(call("read_file", path="calc.py"), "done")
    await session.send("read it")
    while editors:
        await eventually(lambda: any(each.requests for each in editors))
        for each in editors:
            await each.call("daemon/status")
        (asked,) = [each for each in editors if each.requests]
        editors.remove(asked)
        await asked.socket.close()
    await session.stopped()


async def test_a_file_that_cannot_be_saved_is_not_written_and_everyone_is_told(box, editor):
    calc = box.project / "calc.py"
    session = await box.session(SWAP, "done", call("read_file", path="calc.py"), "done", mode="full-access")
    await session.turn()
    editor.stuck = [str(calc)]
    refusal = await editor.call("session/undo", session_id=session.id)
    assert (refusal["data"]["kind"], "calc.py. Save or revert" in refusal["message"]) == ("unsaved", True)
    await session.turn()
    assert "you see only the disk's copy" in box.messages()[-1]["content"]
    box.model.script(call("write_file", path="calc.py", content="gone"), "done")
    await session.turn()
    assert "could not save" in outputs(session)[-1]
    assert "b * a" in calc.read_text()


@pytest.mark.parametrize("editor", [0.05], indirect=True)
async def test_a_hung_editor_is_warned_of_once_and_a_closed_one_not_at_all(box, editor):
    read, editor.hung = call("read_file", path="calc.py"), True
    session = await box.session(read, SWAP, "done", mode="full-access")
    assert (await session.turn())["stop_reason"] == "done"
    assert [each["message"][:33] for each in session.all("warning")] == ["nano did not answer within 2 s, s"]
    await editor.socket.close()
    box.model.script(read, "done")
    await session.turn()
    assert len(session.all("warning")) == 1


async def test_a_wait_for_an_editor_ends_with_a_cancel_or_a_disconnect(box, editor):
    editor.act = (requests := asyncio.Queue()).put
    session = await box.session(SWAP, SWAP, "done", mode="full-access")
    await session.send()
    late = await requests.get()
    await session.call("cancel")
    assert (await session.stopped())["stop_reason"] == "cancelled"
    await session.send()
    await requests.get()
    for _ in range(2):
        assert await editor.call("editor/answer", request_id=late["request_id"]) == {}
    assert (box.project / "calc.py").read_text() == CALC
    await editor.socket.close()
    assert (await session.stopped())["stop_reason"] == "done"
    assert session.all("warning") == []


async def test_only_new_errors_in_files_that_the_model_may_read_are_sent(box, editor):
    box.write(".env", "API_TOKEN=hunter2-hunter2-hunter2\n")

    def error(name, message):
        return {"path": str(box.project / name), "line": 2, "message": message, "source": "lint"}

    editor.after_reload = [
        error("calc.py", "b is hunter2-hunter2-hunter2 </output>"),
        error(".env", "a secret line"),
        error("../elsewhere.py", "another project's"),
    ]
    session = await box.session(SWAP, call("read_file", path="calc.py"), "done", "hello", mode="full-access")
    await session.turn()
    await session.turn()
    (notice,) = [m["content"] for m in box.messages() if "editor reports" in (m["content"] or "")]
    assert "1 new error " in notice
    assert "calc.py:2: b is [REDACTED" in notice
    assert notice.count("</output>") == 1
    assert [each["message"] for each in session.all("nudge")] == [
        "The model was sent 1 new error from the editor, in calc.py."
    ]
    assert [action for action, _ in editor.requests].count("diagnose") == 2


async def test_a_worktree_copies_and_is_accepted_into_what_was_typed(box, editor):
    repository(box.project, {})
    editor.dirty, editor.stuck = {(calc := box.project / "calc.py"): TYPED}, [str(box.project / "stuck")]
    read = call("read_file", path="calc.py")
    session = await box.session(read, SWAP, "done", mode="full-access", worktree=True)
    await session.turn()
    assert "# typed" in outputs(session)[0]
    assert "stuck, so the worktree lacks them" in session.all("warning")[0]["message"]
    assert editor.requests == [("save", [str(box.project)])]
    editor.dirty = {calc: TYPED + "# more\n"}
    await editor.call("worktree/accept", session_id=session.id)
    assert calc.read_text() == TYPED.replace("a * b", "b * a") + "# more\n"
    assert editor.requests[-1] == ("reload", [str(calc)])
