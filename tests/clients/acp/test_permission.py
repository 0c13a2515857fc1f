import pytest

from support.model_server import call

WRITE = call("write_file", path="new.txt", content="text\n")


async def test_an_edit_shows_the_whole_file_and_each_answer_reaches_the_daemon(box, editor):
    before = "".join(f"line {n}\n" for n in range(30))
    path = box.write("a.txt", before)
    await editor.new(
        call("read_file", path="a.txt"),
        call("edit_file", path="a.txt", old_string="line 20", new_string="LINE"),
        call("shell", command="touch no\u200bpe"),
        call("shell", command="touch one"),
        call("shell", command="touch one"),
        "Done.",
    )
    turn = editor.start()
    question = await editor.questions.get()
    diff = question.call.content[0]
    assert (diff.path, diff.old_text, diff.new_text) == (str(path), before, before.replace("line 20", "LINE"))
    kinds = ["allow_once", "allow_always", "reject_once"]
    assert [option.kind for option in question.options] == kinds
    assert path.read_text() == before
    question.choose("once")

    question = await editor.questions.get()
    assert path.read_text() == diff.new_text
    assert question.call.content[0].content.text == "```\ntouch no\\u200bpe\n```"
    assert "sandbox" in question.call.content[1].content.text
    question.choose("deny")
    (await editor.questions.get()).choose("session")
    assert (await turn).stop_reason == "end_turn"
    assert sorted(each.name for each in box.project.iterdir()) == ["a.txt", "one"]
    answers = (await editor.beside()).rpc
    events = (await answers.call("session/events", session_id=editor.session_id))["events"]
    assert [(e["decision"], e.get("scope"), e["by"]["client"]) for e in events if "decision" in e] == [
        ("allow", "once", "editor"),
        ("deny", None, "editor"),
        ("allow", "session", "editor"),
    ]


async def test_a_patch_is_one_question_with_each_file_s_diff(box, editor):
    config = box.home / "config.toml"
    config.write_text(config.read_text().replace("test/m", "test/gpt-5"))
    old, new = box.write("old", "x\n"), box.project / "new"
    patch = "*** Begin Patch\n*** Delete File: old\n*** Add File: new\n+y\n*** End Patch"
    await editor.new(
        call("apply_patch", patch=patch),
        call("apply_patch", patch=patch.replace("new", "b").replace("old", "new")),
        "Done.",
    )
    turn = editor.start()
    question = await editor.questions.get()
    diffs = [
        (each.path, each.old_text, each.new_text) for each in question.call.content if each.type == "diff"
    ]
    assert diffs == [(str(old), "x\n", ""), (str(new), None, "y\n")]
    question.choose("session")
    await turn
    unasked = editor.updates("tool_call_update")[-1]
    assert [each["path"] for each in unasked["content"][:2]] == [str(new), str(box.project / "b")]


async def test_an_answer_from_elsewhere_releases_the_editors_turn(box, editor):
    await editor.new(WRITE, "Done.")
    turn, other = editor.start(), await editor.beside()
    question = await editor.questions.get()
    await other.next("approval_requested")
    await other.answer("allow")
    assert (await turn).stop_reason == "end_turn"
    assert "allowed by owner (terminal)" in editor.text()
    await editor.until(question.answer.cancelled)


async def test_a_question_that_gets_no_real_answer_waits_and_is_asked_again(box, editor):
    await editor.new(WRITE, "Done.", "Second.")
    turn = editor.start()
    (await editor.questions.get()).choose("yes please")
    await editor.until(lambda: "harness approve" in editor.text())
    assert not (box.project / "new.txt").exists()
    second = editor.start("well?")
    (await editor.questions.get()).choose("once")
    assert [(await each).stop_reason for each in (turn, second)] == ["end_turn"] * 2
    assert editor.text().endswith("Done.Second.")


@pytest.mark.parametrize("stop", ["cancel", "/stop"])
async def test_stopping_at_a_question_runs_nothing(box, editor, stop):
    await editor.new(WRITE)
    turn = editor.start()
    (await editor.questions.get()).dismiss()
    await (editor.agent.cancel(session_id=editor.session_id) if stop == "cancel" else editor.prompt(stop))
    assert (await turn).stop_reason == "cancelled"
    assert editor.updates("tool_call_update")[-1]["status"] == "failed"
    assert box.json("approvals") == []
    assert not (box.project / "new.txt").exists()


async def test_a_subagents_approval_is_sent_to_the_editor_that_has_its_parent(box, editor):
    await editor.new(call("delegate", task="write"), WRITE, "Wrote.", "Done.")
    turn = editor.start()

    question = await editor.questions.get()
    assert question.call.content[0].new_text == "text\n"
    question.choose("once")

    assert (await turn).stop_reason == "end_turn"
    assert (box.project / "new.txt").exists()
    assert {
        frame["params"]["sessionId"] for _, frame in editor.frames if "sessionId" in frame.get("params", {})
    } == {editor.session_id}
