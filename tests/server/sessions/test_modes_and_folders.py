from support.model_server import call

STEPS = [{"text": "Write it", "writes": ["a"], "check": "test -f a && touch a"}]


def write(path):
    return call("write_file", path=str(path), content="x")


def decisions(session):
    return [(each["by"]["client"], each.get("reason")) for each in session.all("approval_resolved")]


async def test_a_new_mode_settles_the_calls_that_it_allows_and_no_others(box):
    box.configure('permissions.ask = ["edit(ruled)"]')
    steps = [call("delegate", task="t"), write("a"), "did it", call("shell", command="rm -r a")]
    session = await box.session(*steps, write("ruled"), call("question", question="Which?"), "done")
    other = await (await box.rpc("phone")).attach(session.id)
    await session.send()
    await session.next("child_approval")
    await other.call("configure", mode="sandbox-edit")
    settled = (await session.next("child_approval"))["event"]
    assert (settled["by"]["client"], settled["reason"]) == ("phone", "the mode is now sandbox-edit")
    await session.next("approval_requested")
    assert (await other.call("configure", mode="read-only"))["stop_reason"] == "awaiting_human"
    assert (box.project / "a").exists()
    await other.call("configure", mode="full-access")
    for _ in ("the rule", "the question"):
        request = await session.next("approval_requested")
        await other.call("configure", mode="full-access")
        await session.rpc.call("approval/resolve", approval_id=request["approval_id"], decision="deny")
    await session.next("turn_ended")
    assert decisions(session) == [("phone", "the mode is now full-access"), ("test", None), ("test", None)]
    assert not (box.project / "a").exists()


async def test_plan_mode_changes_nothing_until_a_plan_is_accepted_in_the_chosen_mode(box):
    plan = call("plan", steps=STEPS)
    session = await box.session(write("a"), plan, write("a"), call("plan", done=1), "done", mode="plan")
    await session.turn()
    assert "accepts a plan" in session.all("tool_result")[0]["output"]
    [request] = session.all("approval_requested")
    # Leaving plan mode neither accepts the plan nor makes it stale.
    assert (await session.call("configure", mode="ask"))["stop_reason"] == "awaiting_human"
    answer = {"approval_id": request["approval_id"], "decision": "allow"}
    refusal = await session.rpc.error("approval/resolve", **answer, mode="full-access")
    assert "can be: sandbox-edit" in str(refusal)
    await session.answer("allow", mode="sandbox-edit")
    assert (await session.stopped())["stop_reason"] == "done"
    assert session.all("plan_updated")[-1]["steps"][0]["status"] == "verified"

    box.model.script(plan, write("a"))
    await session.call("configure", mode="plan")
    await session.turn()
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "awaiting_human"
    assert (await session.call("get"))["mode"] == "ask"


async def test_an_added_folder_is_usable_guarded_and_can_be_taken_back(box, tmp_path):
    lib = tmp_path / "lib"
    (lib / ".git").mkdir(parents=True)
    (lib / ".env").write_text("API_TOKEN=hunter2hunter2hunter2\n")
    (lib / ".claude").mkdir()
    (lib / ".claude/settings.json").write_text('{"permissions": {"deny": ["Read(./kept)", "Bash(touch *)"]}}')
    for name in "kept", "pay.csv":
        (lib / name).write_text("confidential")
    box.configure('[permissions]\ndeny = ["read(*.csv)"]')
    script = (
        "cd ../lib; touch made; d=.git; touch $d/config; cat $(echo kept pay.csv); grep TOKEN $(echo .env)"
    )
    steps = [
        write(lib / "a"),
        call("read_file", path=str(lib / "kept")),
        call("read_file", path=str(lib / "pay.csv")),
        call("shell", command=script),
        "done",
        call("read_file", path=str(lib / "made")),
    ]
    session = await box.session(*steps, mode="sandbox-edit", add_folders=[str(lib)])
    assert (await session.turn())["stop_reason"] == "done"
    assert f'by full path: ["{lib}"]' in str(box.messages(0)[0]["content"])
    output = session.all("tool_result")[-1]["output"]
    assert ("API_TOKEN" in output, "hunter2" in output, (lib / ".git/config").exists()) == (
        True,
        False,
        False,
    )
    assert "confidential" not in str(box.messages())
    await session.call("undo")
    assert sorted(each.name for each in lib.iterdir()) == [
        ".claude",
        ".env",
        ".git",
        "kept",
        "made",
        "pay.csv",
    ]

    for name, words in {"/": "home folder", ".": "part of the project", "../none": "not a folder"}.items():
        assert words in str(
            await session.rpc.error("session/configure", session_id=session.id, add_folders=[name])
        )
    assert not (await session.call("configure", remove_folders=["../lib"]))["added_folders"]
    await session.turn()
    assert "taken these added folders away" in str(box.messages())
