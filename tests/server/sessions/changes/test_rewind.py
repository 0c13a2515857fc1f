from support.model_server import call


def write(path, content):
    return call("write_file", path=path, content=content)


def sent(box):
    return "\n".join(str(message["content"]) for message in box.messages())


async def numbers(session):
    return [turn["turn"] for turn in (await session.call("turns"))["turns"]]


async def test_rewind_and_redo_across_a_subagent_a_compaction_and_a_restart(own_box):
    box, a, b = own_box, own_box.project / "a", own_box.project / "b"
    delegated = [call("delegate", task="make b"), write("b", "child"), "made", "delegated"]
    steps = [write("a", "one"), "first", write("a", "two"), "zebra", *delegated]
    session = await box.session(*steps, mode="sandbox-edit")
    await session.turn("make a")
    await session.turn("change a")
    original = box.messages(2)
    await session.send("have b made")
    await session.next("turn_ended")
    box.model.script("a summary")
    await session.call("compact")
    await session.next("compacted", "warning")
    turns = (await session.call("turns"))["turns"]
    assert [(turn["text"], turn["paths"]) for turn in turns[1:]] == [
        ("change a", [str(a)]),
        ("have b made", [str(b)]),
    ]

    await session.call("rewind", turn=2)
    rewound = await session.next("rewound")
    assert (rewound["turn"], rewound["text"], a.read_text(), b.exists()) == (2, "change a", "one", False)
    assert (
        "rewound already"
        in (await session.rpc.error("session/rewind", session_id=session.id, turn=3)).message
    )
    session = await box.restart(session)
    box.model.script(call("history", query="zebra"), "second try")
    await session.turn("change a")
    # The provider's cache still holds this very request.
    assert box.messages(-2) == original
    assert "No entry has that text" in sent(box)
    assert await numbers(session) == [1, 4]
    assert [turn["rewound"] for turn in (await session.call("trace"))["turns"]] == [False, True, True, False]
    assert "zebra" not in box.cli("memory", "search", "zebra").stdout

    await session.call("redo")
    assert (a.read_text(), b.read_text(), await numbers(session)) == ("two", "child", [1, 2, 3, 4])
    assert "zebra" in box.cli("memory", "search", "zebra").stdout
    box.model.script("ok")
    await session.turn("go on")
    assert "have b made" in sent(box)
    assert "second try" in sent(box)


async def test_the_model_is_told_what_a_rewind_of_one_half_leaves(box):
    a = box.write("a", "zero")
    edit = call("edit_file", path="a", old_string="o", new_string="O")
    steps = [call("read_file", path="a"), "read", write("a", "one"), "wrote"]
    session = await box.session(*steps, edit, "refused", "ok", mode="sandbox-edit")
    await session.turn("read a")
    await session.turn("change a")
    await session.call("rewind", turn=2, restore="conversation")
    await session.turn("edit a")
    assert "change a" not in sent(box)
    assert 'still have changes from those turns: ["a"]' in sent(box)
    assert "has changed since you last saw it" in sent(box)
    assert a.read_text() == "one"

    await session.call("rewind", turn=1, restore="files")
    await session.turn("and now?")
    assert (a.read_text(), await numbers(session)) == ("zero", [1, 3, 4])
    assert "edit a" in sent(box)
    assert '["a"]' in box.messages()[-2]["content"]

    await session.call("redo")
    fork = await session.rpc.attach((await session.call("fork"))["session_id"])
    assert (await fork.call("rewind", turn=1))["left"].keys() == {str(a)}
    assert (a.read_text(), await numbers(fork), await numbers(session)) == ("one", [], [1, 3, 4])


async def test_a_running_turn_refuses_a_rewind_and_a_paused_one_is_cancelled(box):
    session = await box.session(call("shell", command="touch a; sleep 60"), write("b", "b"), "ok")
    await session.turn("wait")
    await session.answer("allow")
    await session.next("tool_started")
    assert (await session.rpc.error("session/rewind", session_id=session.id, turn=1)).data["kind"] == "busy"
    await session.call("cancel")
    await session.stopped()
    await session.turn("ask me")
    await session.call("rewind", turn=2)
    assert (await session.stopped())["stop_reason"] == "cancelled"
    assert not (await session.rpc.call("approval/list"))["approvals"]
    await session.turn("instead")
    assert "ask me" not in sent(box)


async def test_a_changed_file_whose_read_was_rewound_does_not_stop_the_next_turn(box):
    box.write("a", "one")
    session = await box.session(call("read_file", path="a"), "read", mode="full-access")
    await session.turn()
    box.write("a", "two")
    # An untraced command waits for the watcher, which the two sessions share.
    other = await box.session(call("shell", command="touch b"), "done", mode="full-access")
    await other.turn()
    await session.call("rewind", turn=1)
    box.model.script(write("c", "new"), "done")
    assert (await session.turn())["stop_reason"] == "done"


async def test_pythons_caches_are_not_listed_as_changes_but_installed_packages_are(box):
    caches = call(
        "shell", command="mkdir -p __pycache__ .pytest_cache; touch __pycache__/a.pyc .pytest_cache/b"
    )
    install = call("shell", command="mkdir node_modules; touch node_modules/x __pycache__/c.pyc")
    session = await box.session(caches, "tested", install, "installed", mode="sandbox-edit")
    await session.turn("test")
    await session.turn("install")
    turns = (await session.call("turns"))["turns"]
    assert [turn["paths"] for turn in turns] == [[], [str(box.project / "node_modules")]]
