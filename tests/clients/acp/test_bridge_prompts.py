import base64
import io
import threading

import pytest
from acp import RequestError, schema
from acp.connection import StreamDirection
from jsonschema import ValidationError
from PIL import Image

from support.acp_editor import check
from support.checks_and_plans import planned_work
from support.model_server import Fail, Reply, call, sse


def test_the_schema_check_can_fail():
    update = {"sessionId": "s", "update": {"sessionUpdate": "tool_call", "toolCallId": "1"}}
    with pytest.raises(ValidationError):
        check([(StreamDirection.INCOMING, {"method": "session/update", "params": update})])


async def test_a_turn_streams_once_and_shows_its_calls(box, editor):
    box.configure(provider="context_window = 50000")
    box.write("a.py", "one\ntwo\nthree")
    hold = threading.Event()
    made = await editor.new(
        Reply("Looking.", [call("read_file", path="a.py", offset=2)], thinking="hm, well", hold=hold),
        call("edit_file", path="a.py", old_string="three", new_string="3"),
        call("shell", command="echo '```'; false"),
        "Done.",
    )
    # Nothing may come before the reply that names the session.
    assert [frame.get("method") for _, frame in editor.frames[:4]] == [
        "initialize",
        None,
        "session/new",
        None,
    ]
    await editor.agent.set_session_mode(session_id=made.session_id, mode_id="full-access")
    turn = editor.start("fix it")
    assert await editor.until(editor.text) == "Look"
    hold.set()
    assert (await turn).stop_reason == "end_turn"

    assert (editor.text(), editor.text("agent_thought_chunk")) == ("Looking.Done.", "hm, well")
    assert not editor.updates("user_message_chunk")
    path = str(box.project / "a.py")
    read, edit, shell = editor.updates("tool_call")
    assert (read["kind"], read["title"], read["locations"]) == (
        "read",
        "Read `a.py`",
        [{"path": path, "line": 2}],
    )
    assert (edit["kind"], shell["kind"], shell["title"]) == ("edit", "execute", "echo '```'; false")
    last = {update["toolCallId"]: update for update in editor.updates("tool_call_update")}
    assert last[read["toolCallId"]]["title"].startswith("Read `a.py` · line")
    assert last[edit["toolCallId"]]["content"] == [
        {"type": "diff", "path": path, "oldText": "one\ntwo\nthree", "newText": "one\ntwo\n3"}
    ]
    assert last[shell["toolCallId"]]["status"] == "failed"
    assert last[shell["toolCallId"]]["content"][0]["content"]["text"].startswith("````\n```\n")
    assert editor.updates("session_info_update")[0]["title"] == "fix it"
    assert editor.updates("usage_update")[-1]["size"] == 50000


async def test_files_selections_and_images_reach_the_model(box, editor):
    linked = box.write("my notes.txt", "on disk\n")
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    selection = schema.TextResourceContents(uri=f"{box.project.as_uri()}/b.py#L3:4", text="unsaved\f\r\n```")
    secret = schema.TextResourceContents(uri=f"{box.project.as_uri()}/.env", text="hunter2")
    await editor.new("Seen.")
    await editor.prompt(
        "Compare",
        schema.ResourceContentBlock(name="my notes.txt", uri=linked.as_uri()),
        "with \ud83d",
        schema.EmbeddedResourceContentBlock(resource=selection),
        schema.EmbeddedResourceContentBlock(resource=secret),
        schema.ImageContentBlock(data=base64.b64encode(picture.getvalue()).decode(), mime_type="image/png"),
    )
    parts = {part["type"]: part for part in box.conversation()[0]["content"]}
    assert parts["text"]["text"].startswith("Compare @my notes.txt with ? @b.py#L3:4 @.env")
    assert 'lines 3-4 of "b.py"' in parts["text"]["text"]
    assert "unsaved\f\n```" in parts["text"]["text"]
    assert "hunter2" not in parts["text"]["text"]
    assert "on disk" in parts["text"]["text"]
    assert parts["image_url"]["image_url"]["url"].startswith("data:image/png")

    for block, cause in [
        (schema.AudioContentBlock(data="AAAA", mime_type="audio/wav"), "takes text, images and files"),
        (schema.ImageContentBlock(data="A", mime_type="image/png"), "not valid base64"),
        ("/inti", "Did you mean /init"),
        ("/redo it", "takes nothing"),
        ("/rewind 1 everything", "/rewind N files"),
    ]:
        with pytest.raises(RequestError, match=cause):
            await editor.prompt(block)
    assert len(box.model.requests) == 1


async def test_cancel_ends_the_turn_and_the_session_goes_on(box, editor):
    await editor.new(Reply("Long answer", hold=threading.Event()), "Next.")
    turn = editor.start()
    await editor.until(editor.text)
    await editor.agent.cancel(session_id=editor.session_id)
    assert (await turn).stop_reason == "cancelled"
    assert await editor.prompt() == "end_turn"
    assert editor.text() == "Long aNext."


async def test_errors_pauses_and_broken_replies_are_reported(box, editor):
    box.configure("limits.steps = 1")
    broken = sse({"choices": [{"index": 0, "delta": {"content": "Half"}}]}, drop=True)
    await editor.new(Fail(400, "no such thing"), call("list_files", path="~a\0"), broken, "Whole.")
    with pytest.raises(RequestError, match="no such thing"):
        await editor.prompt()
    assert not editor.text()
    assert await editor.prompt() == "max_turn_requests"
    assert "`/go` carries on" in editor.text()
    assert await editor.prompt("/go") == "end_turn"
    assert editor.text().endswith("> That reply was cut off.\n\nWhole.")


async def test_the_menu_gains_a_command_file_that_a_turn_wrote(box, editor):
    await editor.new(call("write_file", path=".claude/commands/jobs.md", content="Greet $1."), "ok", "ok")
    await editor.agent.set_session_mode(session_id=editor.session_id, mode_id="sandbox-edit")
    await editor.prompt("write it")
    await editor.until(lambda: "skill:jobs" in str(editor.updates("available_commands_update")))
    await editor.prompt("/skill:jobs Ada")
    assert box.conversation()[-1]["content"] == "Greet Ada."


async def test_slash_commands(box, editor):
    await editor.new(call("write_file", path="AGENTS.md", content="new\n"), "Written.", "The summary.")
    menu, *_ = await editor.until(lambda: editor.updates("available_commands_update"))
    assert {"init", "undo", "compact"} <= {each["name"] for each in menu["availableCommands"]}
    await editor.agent.set_session_mode(session_id=editor.session_id, mode_id="sandbox-edit")
    await editor.prompt("/init")
    assert box.conversation(0)[0]["content"].startswith("Study this project")

    async def said(command):
        before = len(editor.text())
        assert await editor.prompt(command) == "end_turn"
        return editor.text()[before:]

    assert "+new" in await said("/diff")
    assert "removed" in await said("/undo")
    assert not (box.project / "AGENTS.md").exists()
    assert "restored" in await said("/redo")
    assert "nothing to redo" in await said("/redo")
    assert "ompact" in await said("/compact")
    assert "test/other" in await said("/model test/other")
    assert f"harness attach {editor.session_id[:8]}" in await said("/status")
    assert "30 days" in await said("/usage")
    assert "no skills" in await said("/skills")
    assert "[providers.test]" in await said("/config")
    assert "Close the thread" in await said("/exit")
    assert "/redo" in await said("/clear")
    assert "nothing to clear" in await said("/clear")
    box.model.script("fresh", "whole")
    await said("again")
    assert b"Study this project" not in box.model.requests[-1].raw
    await said("/redo")
    await said("once more")
    assert all(part in box.model.requests[-1].raw for part in (b"The summary.", b"fresh"))
    assert (box.project / "AGENTS.md").read_text() == "new\n"


async def test_a_question_a_plan_and_checks_reach_the_editor(box, editor):
    await editor.new(*planned_work(box))
    await editor.prompt()
    await editor.prompt("2")
    assert box.messages(1)[-1]["content"] == "The user answered: Files"
    assert [entry["status"] for entry in editor.updates("plan")[-1]["entries"]] == [
        "completed",
        "in_progress",
    ]
    checks = [each["toolCallId"] for each in editor.updates("tool_call") if each["kind"] == "execute"]
    last = {update["toolCallId"]: update.get("status") for update in editor.updates("tool_call_update")}
    assert [last[each] for each in checks] == ["failed", "completed"]
    assert "✓ verified" in editor.text()
    assert "says: All tidy" in editor.text()
