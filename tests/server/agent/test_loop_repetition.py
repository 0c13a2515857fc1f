from support.checks_and_plans import last_notice, write
from support.model_server import call

MISSING = call("read_file", path="missing.txt")


async def test_the_same_failing_call_gets_a_nudge_and_then_a_pause(box):
    session = await box.session(*[MISSING, call("list_files")] * 4, MISSING, MISSING, "I give up.")
    pause = await session.turn()
    assert (pause["stop_reason"], len(box.model.requests)) == ("looping", 9)
    assert [nudge["reason"] for nudge in session.all("nudge")] == ["looping"]
    assert 'The same "read_file" call has failed 3 times. Do not repeat it' in last_notice(box, 5)
    # Resuming resets the count.
    await session.call("resume")
    assert (await session.stopped())["stop_reason"] == "done"


async def test_edits_that_go_back_and_forth_get_a_nudge_and_then_a_pause(box):
    session = await box.session(*map(write, "ababab"), mode="sandbox-edit")
    assert (await session.turn())["stop_reason"] == "looping"
    assert 'Edits keep taking "state.txt" back' in last_notice(box, 4)
