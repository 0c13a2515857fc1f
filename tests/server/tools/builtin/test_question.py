from support.checks_and_plans import outputs, write
from support.model_server import call

QUESTION = call("question", text="Which store?", choices=["SQLite", "Files"])


async def test_a_question_waits_in_any_mode_and_through_a_restart(own_box):
    box = own_box
    box.configure('permissions.allow = ["*"]')
    session = await box.session(QUESTION, "ok", mode="full-access")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    session = await box.restart(session)
    [request] = box.json("approvals")
    assert (request["preview"]["text"], request["choices"]) == ("Which store?", ["SQLite", "Files"])
    assert "2. Files" in box.cli("approvals").stdout
    box.cli("approve", request["approval_id"], "--answer", "2")
    await session.stopped()
    assert outputs(session) == ["The user answered: Files"]


async def test_other_answers(box):
    session = await box.session(QUESTION, QUESTION, QUESTION, write("x"))
    await session.turn()
    asked = session.all("approval_requested")[0]["approval_id"]
    assert "blank" in box.cli("approve", asked, "--answer", " ", status=1).stderr
    for decision, more in [
        ("allow", {"answer": "Neither"}),
        ("allow", {}),
        ("deny", {"reason": "ask later"}),
    ]:
        await session.answer(decision, **more)
        await session.stopped()
    assert outputs(session) == [
        "The user answered: Neither",
        "The user leaves it to you. Go on.",
        "The user chose not to answer. They said: ask later",
    ]
    # An edit's approval takes no answer, so one meant for a question cannot allow it.
    approval_id = session.all("approval_requested")[-1]["approval_id"]
    error = await session.rpc.error("approval/resolve", approval_id=approval_id, decision="allow", answer="1")
    assert "only to a question" in error.message
