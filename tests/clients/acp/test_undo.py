import pytest
from acp import RequestError, schema

from support.acp_editor import open_editor
from support.model_server import call

# The command does not name its file, so in `full-access` anyone may have written that.
UNCERTAIN = call("shell", command="echo guess > $(echo c).txt")


async def test_rewind_and_undo_ask_about_uncertain_changes_and_a_load_leaves_out_rewound_turns(box, editor):
    steps = [call("write_file", path="a.txt", content="a\n"), "Wrote a."]
    steps += [call("write_file", path="b.txt", content="b\n"), UNCERTAIN]
    await editor.new(*steps, "Wrote b and c.", "Nothing to write.")
    await editor.agent.set_session_mode(session_id=editor.session_id, mode_id="full-access")
    await editor.prompt("first")
    await editor.prompt("second")

    def files():
        return "".join(sorted(path.stem for path in box.project.iterdir()))

    async def said(*blocks, answers=()):
        before, running = len(editor.text()), editor.start(*blocks)
        for answer in answers:
            (await editor.questions.get()).choose(answer)
        await running
        return editor.text()[before:]

    assert "2  second\n     2 files: b.txt, c.txt" in await said("/rewind")
    refused = await said("/rewind 2", answers=["no", "no"])
    assert ("+guess" in refused, "Nothing was taken back" in refused, files()) == (True, True, "abc")
    assert (await said("/rewind 2", answers=["yes"])).endswith("Your message was:\n\n```\nsecond\n```")
    assert files() == "a"

    async with open_editor(box) as other:
        await other.load(editor.session_id)
        assert (other.text("user_message_chunk"), "Wrote b" in other.text()) == ("first", False)
        await other.prompt("/redo")
        assert (other.text("user_message_chunk"), "Wrote b" in other.text()) == ("firstsecond", True)
    assert files() == "abc"

    # A yes must not apply to another turn than the one that was asked about.
    late = editor.start("/undo")
    question = await editor.questions.get()
    beside = await editor.beside()
    await beside.send("third")
    for _ in range(3):
        await beside.stopped()
    question.choose("yes")
    with pytest.raises(RequestError, match="moved on"):
        await late

    await said("/undo", schema.ResourceContentBlock(name="a", uri=(box.project / "a.txt").as_uri()))
    assert files() == "bc"
    assert "left" in await said("/undo", answers=["no", "yes"])
    assert files() == "c"

    await said("/redo")
    assert "Your message was" not in await said("/rewind 1 files", answers=["yes"])
    assert (files(), "3  third" in await said("/rewind")) == ("", True)
    await said("/redo")
    assert (await said("/rewind 2 conversation")).endswith("second\n```")
    assert (files(), "second" in await said("/rewind")) == ("bc", False)
