import base64
import io
import threading

import pytest
from acp import RequestError, schema
from PIL import Image

from support.acp_editor import open_editor
from support.model_server import Reply, call


def current(options):
    return {option.id: option.current_value for option in options}


async def test_a_session_outlives_the_editor_and_loads_whole(box):
    box.write("a.txt", "text\n")
    async with open_editor(box) as first:
        await first.new()
        unused = first.session_id
        await first.new(
            Reply("Reading.", [call("read_file", path="a.txt")]),
            call("write_file", path="b.txt", content="new\n"),
            "Done.",
        )
        turn = first.start("copy it")
        await first.questions.get()
        assert unused in [info["session_id"] for info in box.json("sessions")]
    with pytest.raises(ConnectionError):
        await turn
    assert [info["session_id"] for info in box.json("sessions")] == [first.session_id]

    async with open_editor(box) as second:
        [listed] = (await second.agent.list_sessions(cwd=str(box.project))).sessions
        assert (listed.session_id, listed.title) == (first.session_id, "copy it")
        assert not (await second.agent.list_sessions(cwd=str(box.home))).sessions
        await second.load(listed.session_id)
        assert [update["sessionUpdate"] for update in second.updates()][:6] == [
            "user_message_chunk",
            "agent_message_chunk",
            "tool_call",
            "tool_call_update",
            "tool_call_update",
            "tool_call",
        ]
        (await second.questions.get()).choose("once")
        await second.until(lambda: second.text() == "Reading.Done.")
        assert (box.project / "b.txt").read_text() == "new\n"

        # This editor may have dropped what came outside a prompt.
        await second.until(lambda: "○ unchecked" in str(second.updates()))
        await second.prompt("/go")
        assert second.text() == "Reading.Done.Done."

        await second.agent.resume_session(session_id=listed.session_id, cwd=str(box.project))
        await second.prompt("/status")
        assert second.text().count("Reading.") == 1
        with pytest.raises(RequestError, match="no session") as caught:
            await second.load(listed.session_id[:6])
        assert caught.value.code == -32002
        await second.agent.delete_session(session_id=listed.session_id)
        assert box.json("sessions") == []


async def test_other_clients_turns_appear_and_are_not_the_editors_to_cancel(box, editor):
    hold = threading.Event()
    await editor.new(Reply("Theirs.", hold=hold), "Mine.")
    other = await editor.beside()
    await other.send("from the terminal")
    await editor.until(editor.text)
    assert editor.text("user_message_chunk") == "from the terminal"

    queued = editor.start("never mind")
    await other.next("user_message")
    await other.next("user_message")
    for _press in range(2):
        await editor.agent.cancel(session_id=editor.session_id)
    assert (await queued).stop_reason == "cancelled"

    queued = editor.start("after that")
    await other.next("user_message")
    hold.set()
    assert (await queued).stop_reason == "end_turn"
    assert (editor.text(), editor.text("user_message_chunk")) == ("Theirs.Mine.", "from the terminal")

    await other.call("delete")
    await editor.until(lambda: "was deleted" in editor.text())


async def test_opening_a_session_in_the_middle_of_a_turn(box, editor):
    write = call("write_file", path="a.txt", content="text\n")
    other = await box.session(write, "Theirs.", Reply("Mine.", hold=(hold := threading.Event())))
    await other.turn()
    editor.session_id = other.id
    await editor.agent.resume_session(session_id=other.id, cwd=str(box.project))
    assert (await editor.questions.get()).call.title.startswith("Write `a.txt`\n")
    assert not editor.updates("user_message_chunk", "tool_call")

    turn = editor.start()
    (await editor.questions.get()).choose("once")
    await editor.until(lambda: editor.text() == "Theirs.Min")
    assert editor.updates("tool_call_update")[-1]["status"] == "completed"

    await editor.load(other.id)
    hold.set()
    assert (await turn).stop_reason == "end_turn"
    assert editor.text() == "Theirs.Min" + "Theirs.Mine."


async def test_model_mode_and_effort_go_both_ways(box, editor):
    box.model.models = ["m", "big"]
    made = await editor.new("Hi.")
    assert current(made.config_options) == {"mode": "ask", "model": "test/m", "effort": "default"}
    assert [each.value for each in made.config_options[1].options] == ["test/big", "test/m"]

    async def choose(name, value):
        return await editor.agent.set_config_option(config_id=name, session_id=made.session_id, value=value)

    await choose("effort", "high")
    chosen = await choose("model", "test/big")
    assert current(chosen.config_options) == {"mode": "ask", "model": "test/big", "effort": "high"}
    await editor.prompt()
    assert box.model.requests[0].body["model"] == "big"
    for name, value, cause in [
        ("mode", "wild", "mode"),
        ("colour", "red", "no option"),
        ("model", "x", "provider/"),
    ]:
        with pytest.raises(RequestError, match=cause):
            await choose(name, value)

    await (await editor.beside()).call("configure", mode="read-only")
    [update] = await editor.until(lambda: editor.updates("current_mode_update"))
    assert update["currentModeId"] == "read-only"


async def test_a_prompt_survives_a_restart_of_the_daemon(own_box):
    async with open_editor(own_box) as editor:
        await editor.new(call("write_file", path="new.txt", content="text\n"), "Done.")
        turn = editor.start()
        question = await editor.questions.get()
        own_box.kill()
        question.choose("once")
        assert (await turn).stop_reason == "end_turn"
        assert (own_box.project / "new.txt").exists()
        own_box.stop()
    assert not own_box.running


async def test_a_session_of_images_alone_is_listed_and_kept(box):
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    data = base64.b64encode(picture.getvalue()).decode()
    async with open_editor(box) as editor:
        await editor.new("Seen.")
        await editor.prompt(schema.ImageContentBlock(data=data, mime_type="image/png"))
        assert (await editor.agent.list_sessions()).sessions
    assert box.json("sessions")


async def test_a_daemon_on_another_machine(own_box):
    box = own_box
    box.configure('[server]\nlisten = "127.0.0.1:0"')
    box.write("a.txt", "on disk\n")
    owner = await box.rpc()

    async def pair(role):
        code = (await owner.call("device/pair", name=role, role=role))["code"]
        return {"HARNESS_TOKEN": (await (await box.socket()).call("device/claim", code=code))["token"]}

    async def offered(editor):
        loaded = await editor.load(first.session_id)
        assert (loaded.modes, loaded.config_options) == (None, None)
        assert not editor.greeting.agent_capabilities.session_capabilities.delete
        for prompt in ("/undo", "do more"):
            with pytest.raises(RequestError, match="owner"):
                await editor.prompt(prompt)
        menu, *_ = await editor.until(lambda: editor.updates("available_commands_update"))
        return {each["name"] for each in menu["availableCommands"]}

    remote = "--url", box.address["url"], "--folder", str(box.project)

    async with open_editor(box, *remote, env={"HARNESS_TOKEN": box.token}) as first:
        box.model.script(call("write_file", path="b.txt", content="new\n"), "Done.")
        first.session_id = (await first.agent.new_session(cwd="/laptop/p", mcp_servers=[])).session_id
        turn = first.start(schema.ResourceContentBlock(name="a.txt", uri="file:///laptop/p/a.txt"))
        asked = (await first.questions.get()).call
        assert asked.content[0].path == asked.locations[0].path == "/laptop/p/b.txt"
        assert "on disk" in box.messages()[0]["content"]
    with pytest.raises(ConnectionError):
        await turn

    reading = {"go", "diff", "worktree", "jobs", "status", "usage"}
    token = await pair("viewer")
    async with open_editor(box, *remote, env=token, name="CodeCompanion.nvim") as nvim:
        assert (await nvim.new()).session_id == first.session_id
        await nvim.prompt("/status")
        assert "follows the latest session" in nvim.text()
    async with open_editor(box, *remote, env=token) as viewer:
        assert await offered(viewer) == reading
        await viewer.until(lambda: "waits for an answer from an owner" in viewer.text())
        assert viewer.questions.empty()

    async with open_editor(box, *remote, env=await pair("approver")) as second:
        assert await offered(second) == {*reading, "stop"}
        question = await second.questions.get()
        assert [option.option_id for option in question.options] == ["once", "deny"]
        question.choose("session")
        await second.until(lambda: "The call still waits" in second.text())
        turn = second.start("/go")
        (await second.questions.get()).choose("once")
        assert (await turn).stop_reason == "end_turn"
        assert (box.project / "b.txt").exists()


async def test_with_no_model_the_editor_is_offered_a_login(box):
    (box.home / "config.toml").unlink()
    async with open_editor(box, auth=schema.AuthCapabilities(terminal=True)) as editor:
        assert editor.greeting.auth_methods[0].args == ["--login"]
        with pytest.raises(RequestError, match="harness login") as caught:
            await editor.new()
        assert caught.value.code == -32000


def test_the_bridge_says_what_it_is_for_when_run_by_hand(box):
    with box.spawn("acp") as process:
        assert "An editor starts this" in process.communicate()[1]
    assert process.returncode == 2
