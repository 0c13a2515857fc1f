from support.model_server import call


async def test_a_waiting_edit_and_then_the_change_come_whole(box):
    path = box.write("a.py", "one\r\ntwo\r\n")
    session = await box.session(call("edit_file", path="a.py", old_string="two", new_string="2"), "done")
    await session.turn()
    asked = session.all("approval_requested")[0]
    both = {"path": str(path), "before": "one\r\ntwo\r\n", "after": "one\r\n2\r\n"}
    assert await session.call("versions", approval_id=asked["approval_id"]) == both

    await session.answer("allow")
    await session.stopped()
    path.write_text("the user's own")
    assert await session.call("versions", path="a.py") == both
    assert await session.call("versions", path=str(path), turn_id=asked["turn_id"]) == both
    for params in ({"approval_id": asked["approval_id"]}, {"path": "b.py"}, {"path": "a.py", "turn_id": "x"}):
        assert (await session.rpc.error("session/versions", session_id=session.id, **params)).code == -32004


async def test_what_cannot_be_shown_is_named(box):
    script = "printf 'a\\0b' > binary; seq 300000 > large; echo $MY_TOKEN > secret"
    env = box.env | {"MY_TOKEN": "hunter2hunter2hunter2"}
    session = await box.session(call("shell", command=script), "done", mode="full-access", env=env)
    await session.turn()

    async def kind(**params):
        return (await session.rpc.error("session/versions", session_id=session.id, **params)).kind

    assert [await kind(path="binary"), await kind(path="large")] == ["not_text", "too_large"]
    assert await kind() == "invalid_params"
    secret = await session.call("versions", path="secret")
    assert secret["before"] is None
    assert "REDACTED" in secret["after"]

    await session.call("configure", mode="ask")
    box.model.script(call("write_file", path="new", content="x"))
    await session.turn()
    box.write("new", "someone else's")
    assert await kind(approval_id=session.all("approval_requested")[0]["approval_id"]) == "stale"
