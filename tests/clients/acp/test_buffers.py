import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest
from acp import RequestError, schema

from harness_acp.buffers import Buffers
from harness_acp.open_files import OpenFiles
from harness_protocol.editors import EditorRequest
from support.acp_editor import Editor, open_editor
from support.model_server import call
from support.repos import repository

FS = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)


class Buffered(Editor):
    """Reads its buffers and saves at each write, with Unix line endings. It never reloads by itself."""

    def __init__(self, box=None):
        super().__init__(box)
        self.buffers, self.writes = {}, 0

    async def read_text_file(self, path, **_):
        if path not in self.buffers:
            raise RequestError.resource_not_found(path)
        return schema.ReadTextFileResponse(content=self.buffers[path])

    async def write_text_file(self, path, content, **_):
        self.buffers[path] = content
        self.writes += 1
        Path(path).write_text(content)
        return schema.WriteTextFileResponse()


def lines(letters):
    return "".join(f"{letter}\n" for letter in letters)


# Each text has a letter to a line. Both sides begin as "abcde", and then change.
@pytest.mark.parametrize(
    ("reload", "buffer", "disk", "both"),
    [
        (False, "Abcde", None, "Abcde"),
        (True, "abcde", "abcdE", "abcdE"),
        (True, "Abcde", "abcdE", "AbcdE"),
        (False, "Abcde", "abcdE", "AbcdE"),
        (True, "Abcde", "Xbcde", None),
        (False, "Abcde", "Xbcde", None),
    ],
)
async def test_both_sides_changes_are_kept_or_neither_is_touched(tmp_path, reload, buffer, disk, both):
    (file := tmp_path / "f").write_text(lines("abcde"))
    editor, path = Buffered(), str(file)
    buffers = Buffers(editor, can_write=True, reloads_itself=False)
    editor.buffers[path] = lines("abcde")
    await buffers.sync("s", path, reload=False)
    editor.buffers[path] = lines(buffer)
    if disk:
        file.write_text(lines(disk))
    outcome = await buffers.sync("s", path, reload=reload)
    assert (editor.buffers[path], file.read_text()) == (lines(both or buffer), lines(both or disk))
    assert outcome.unsaved == (both is None)


async def test_a_buffer_that_may_be_older_is_never_saved(tmp_path):
    repository(tmp_path, {"pulled": "committed\n"})
    (tmp_path / "pulled").write_text("newer\n")
    editor = Buffered()
    buffers = Buffers(editor, can_write=True, reloads_itself=False)

    async def save(name, text):
        editor.buffers[str(tmp_path / name)] = text
        return await buffers.sync("s", str(tmp_path / name), reload=False)

    assert (await save("pulled", "committed\n")).unsaved
    assert (await save("deleted", "text\n")).unsaved
    # A file's clock is coarser than the process's.
    await asyncio.sleep(0.02)
    (tmp_path / "late").write_text("newer\n")
    assert (await save("late", "older\n")).unsaved
    await save("late", "newer\n")
    (tmp_path / "late").write_text("newest\n")
    assert not (await save("late", "newer\n")).unsaved
    for name, content in {
        "binary": b"\0",
        "latin": b"\xe9",
        "huge": b"x" * 2_000_001,
        "dos": b"a\r\nb",
    }.items():
        (tmp_path / name).write_bytes(content)
        assert not (await save(name, "a\nb\n")).unsaved
    assert editor.writes == 0


@pytest.mark.parametrize(
    ("committed", "disk", "buffer", "saved"),
    [
        (["abcde"], "abcdE", "AbcdE", True),
        (["abcde"], "AbcdE", "Abcde", False),
        (["abcde"], "Abcd", "Abcde", False),
        (["abcde", "abcdE"], "abcdE", "AbcdE", True),
        (["abcde", "AbcdE"], "AbcdE", "Abcde", False),
        ([], "abcd", "abcde", False),
    ],
)
async def test_a_buffer_seen_first_is_saved_only_with_the_disks_last_change(
    tmp_path, monkeypatch, committed, disk, buffer, saved
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for text in committed:
        repository(tmp_path, {"f": lines(text)})
    (file := tmp_path / "f").write_text(lines(disk))
    editor = Buffered()
    editor.buffers[str(file)] = lines(buffer)
    outcome = await Buffers(editor, can_write=True, reloads_itself=False).sync("s", str(file), reload=False)
    assert file.read_text() == lines(buffer if saved else disk)
    assert outcome.unsaved == bool(outcome.undecided) == (not saved)


@pytest.mark.parametrize("can_write", [True, False])
async def test_a_save_keeps_the_files_line_endings_and_a_copy(tmp_path, monkeypatch, can_write):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    repository(tmp_path, {"f": "\ufeffa\r\nb\r\n"})
    before = (file := tmp_path / "f").read_bytes()
    editor = Buffered()
    editor.buffers[str(file)] = "a\nB"
    outcome = await Buffers(editor, can_write=can_write, reloads_itself=False).sync(
        "s", str(file), reload=False
    )
    assert outcome.unsaved != can_write
    assert file.read_bytes() == (before.replace(b"b\r", b"B\r") if can_write else before)
    assert Path(outcome.copy or file).read_bytes() == before


async def test_an_editor_that_reloads_by_itself_is_not_sent_a_write(tmp_path):
    (file := tmp_path / "f").write_text("old\n")
    editor, texts = Buffered(), iter(["old\n", "old\n", "new\n"])
    editor.read_text_file = lambda **_: asyncio.sleep(0, schema.ReadTextFileResponse(content=next(texts)))
    buffers = Buffers(editor, can_write=True, reloads_itself=True)
    await buffers.sync("s", str(file), reload=False)
    file.write_text("new\n")
    assert not (await buffers.sync("s", str(file), reload=True)).unsaved
    assert editor.writes == 0


async def test_an_editor_that_ignores_reads_is_reported_and_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("harness_acp.open_files._SECONDS", 0)
    editor, notes = Buffered(), asyncio.Queue()
    editor.read_text_file = lambda **_: asyncio.Future()
    buffers = Buffers(editor, can_write=True, reloads_itself=False)
    info = SimpleNamespace(session_id="s", folder="/on/the/server")
    files = OpenFiles(buffers, SimpleNamespace(is_remote=True), info, str(tmp_path), notes.put, None)
    await files.handle(EditorRequest("1", "save", "s", ["/elsewhere/f"]))
    assert notes.empty()
    for _ in range(2):
        assert await files.handle(EditorRequest("1", "save", "s", ["/on/the/server/f"])) == []
    assert "did not answer" in notes.get_nowait()
    assert notes.empty()


@pytest.mark.parametrize("answer", [True, False, None])
async def test_a_doubtful_buffer_met_in_a_turn_is_saved_only_on_a_yes(tmp_path, monkeypatch, answer):
    monkeypatch.setattr("harness_acp.open_files._SECONDS", 30)
    (file := tmp_path / "f").write_text("disk\n")
    editor, asked = Buffered(), asyncio.Queue()
    editor.buffers[str(file)] = "buffer\n"
    buffers = Buffers(editor, can_write=True, reloads_itself=False)
    info = SimpleNamespace(session_id="s", folder=str(tmp_path))
    files = OpenFiles(
        buffers,
        None,
        info,
        str(tmp_path),
        None,
        lambda *what: asked.put_nowait(what) or asyncio.sleep(0, answer),
    )
    for _ in range(2):
        assert await files.handle(EditorRequest("1", "save", "s", [str(file)])) == [str(file)] * (not answer)
    assert (asked.qsize(), file.read_text()) == (1, "buffer\n" if answer else "disk\n")


async def test_the_model_reads_unsaved_text_and_no_edit_or_undo_is_lost(box):
    file = box.write("calc.py", text := "# one\n\nx = a * b\n\n# two\n")
    (link := box.project.parent / "link").symlink_to(box.project)
    path = str(link / "calc.py")
    async with open_editor(box, kind=Buffered, fs=FS, env={"TMPDIR": str(box.project.parent)}) as editor:
        editor.buffers[path] = text.replace("one", "typed")
        box.model.script(
            call("read_file", path="calc.py"),
            call("edit_file", path="calc.py", old_string="a * b", new_string="b * a"),
            "Done.",
        )
        editor.session_id = (await editor.agent.new_session(cwd=str(link), mcp_servers=[])).session_id
        # Nothing shows which text is the newer, so the user is asked. Stopping there sends nothing.
        attachment = f"Sharing the following file as context: {path}"
        turn = editor.start(attachment, "go")
        await editor.questions.get()
        await editor.agent.cancel(session_id=editor.session_id)
        assert ((await turn).stop_reason, file.read_text()) == ("cancelled", text)
        turn = editor.start(attachment, "go")
        question = await editor.questions.get()
        assert (question.call.content[0].old_text, "typed" in question.call.content[0].new_text) == (
            text,
            True,
        )
        question.choose("yes")
        (await editor.questions.get()).choose("once")
        await turn
        await editor.until(lambda: "b * a" in editor.buffers[path])
        assert "typed" in box.messages(1)[-1]["content"]
        assert editor.buffers[path] == file.read_text() == "# typed\n\nx = b * a\n\n# two\n"

        # A prompt with an attachment waits for the last reload to end.
        await editor.prompt(attachment, "/status")
        editor.buffers[path] = editor.buffers[path].replace("two", "more")
        await editor.prompt("/undo")
        await editor.until(lambda: "a * b" in editor.buffers[path])
        assert editor.buffers[path] == file.read_text() == "# typed\n\nx = a * b\n\n# more\n"

        await editor.prompt(attachment, "/status")
        editor.buffers[path] = "mine\n"
        file.write_text("theirs\n")
        with pytest.raises(RequestError, match="could not save"):
            await editor.prompt("/redo")
        assert (editor.buffers[path], file.read_text()) == ("mine\n", "theirs\n")
