from support.model_server import call


async def test_the_model_gets_the_prompt_and_the_log_keeps_what_was_typed(box):
    session = await box.session("written")
    assert "init" in [each["name"] for each in (await session.call("commands"))["commands"]]
    await session.turn("/init be brief", expand=True)
    [message] = session.all("user_message")
    assert message["text"] == "/init be brief"
    assert message["prompt"].startswith("Study this project")
    assert message["prompt"].endswith("\n\nbe brief")
    assert box.conversation()[0]["content"] == message["prompt"]


async def test_only_a_command_is_expanded_and_only_on_request(box):
    session = await box.session("one", "two")
    await session.turn("/init")
    await session.turn("/etc/hosts is wrong", expand=True)
    assert [m["content"] for m in box.conversation() if m["role"] == "user"] == [
        "/init",
        "/etc/hosts is wrong",
    ]


async def test_an_unknown_command_names_the_nearest_and_stores_nothing(box):
    session = await box.session()
    error = await session.rpc.error("session/send", session_id=session.id, text="/inti", expand=True)
    assert (error.kind, error.message) == ("unknown_command", "There is no /inti. Did you mean /init?")
    assert (await session.call("get"))["title"] is None


async def test_init_asks_before_it_shadows_a_claude_file(box):
    box.write("CLAUDE.md", "mine\n")
    session = await box.session(call("write_file", path="AGENTS.md", content="new\n"), mode="full-access")
    assert (await session.turn("/init", expand=True))["stop_reason"] == "awaiting_human"
