import asyncio

from support.acp_editor import open_editor
from support.codecompanion import CodeCompanion
from support.model_server import call


def write(name):
    return call("write_file", path=name, content="text\n")


async def test_a_task_that_is_shared_with_a_terminal(box):
    notes = box.write("my notes.txt", "on disk\n")
    ask = call("question", text="Which store?", choices=["SQLite", "Files", "None"])
    async with open_editor(box, kind=CodeCompanion, name=CodeCompanion.NAME, fs=CodeCompanion.FS) as nvim:
        await nvim.new(ask, ask, write("a"), write("b"), "Done.", "From afar.", ask, "Thanks.")
        terminal = await nvim.beside()
        nvim.buffers[str(box.project / "a")] = "typed, and not saved"

        assert "Which store?\n1. SQLite\n2. Files\n3. None" in await nvim.say("store it", attach=notes)
        assert "on disk" in box.conversation()[0]["content"]
        assert "harness attach" in await nvim.say("/status", attach=notes)
        assert "Which store?" in await nvim.say("2", attach=notes)
        assert box.messages()[-1]["content"] == "The user answered: Files"

        turn = asyncio.create_task(nvim.say("Neither: use Redis"))
        assert "`a`" in (await nvim.shown()).call.title
        assert box.messages()[-1]["content"] == "The user answered: Neither: use Redis"
        [waiting] = (await terminal.rpc.call("approval/list"))["approvals"]
        answer = {"approval_id": waiting["approval_id"], "edited": {str(box.project / "a"): "mine\n"}}
        await terminal.rpc.call("approval/resolve", decision="allow", **answer)
        assert "allowed with changes" in (said := await turn)
        assert "Send `/go`" in said
        assert "mine" in str(nvim.updates("tool_call_update")[-1]["content"])
        turn = asyncio.create_task(nvim.say("/go"))
        assert "`b`" in (await nvim.shown()).call.title
        await nvim.press("allow_once")
        assert "Done." in await turn
        assert list(nvim.buffers.values()) == ["typed, and not saved"]
        assert (box.project / "a").read_text() == "mine\n"

        assert "removed" in await nvim.say("/undo", attach=notes)
        assert [each.name for each in box.project.iterdir()] == [notes.name]

        await terminal.next("turn_ended")
        await terminal.send("and from here?", context=[{"path": "x.py", "start_line": 2, "text": "x"}])
        await terminal.next("turn_ended")
        assert "elsewhere: and from here?\n> \n> Attached: x.py:2\n\nFrom afar." in await nvim.say("/go")
        assert "nothing was missed" in await nvim.say("/go")

        # A message is no answer to a question that the user has not seen.
        await terminal.send("ask me")
        await terminal.next("approval_requested")
        assert "Which store?" in await nvim.say("1")
        assert (await terminal.call("get"))["status"] == "paused"
        await nvim.say("/stop")
