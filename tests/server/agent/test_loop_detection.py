import pytest

from support.checks_and_plans import last_notice, write
from support.model_server import Reply, call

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


async def test_one_batch_is_nudged_before_it_is_paused(box):
    session = await box.session(Reply(calls=[MISSING] * 8), "Sorry.")
    assert (await session.turn())["stop_reason"] == "done"
    assert len(session.all("nudge")) == 1


async def test_a_failing_command_cannot_hide_by_writing(box):
    session = await box.session(*[call("shell", command="echo x >> log; false")] * 6, mode="full-access")
    assert (await session.turn())["stop_reason"] == "looping"


async def test_real_progress_is_not_taken_for_a_loop(box):
    test, steps = call("shell", command="false"), []
    for number in range(6):
        steps += [test, write(f"try {number}"), write("debugging"[: number + 1]), write(f"try {number}")]
    session = await box.session(*steps, *[call("shell", command="true")] * 6, "done", mode="full-access")
    assert (await session.turn())["stop_reason"] == "done"
    assert not session.all("nudge")


async def test_edits_that_go_back_and_forth_are_counted_across_a_compaction_and_a_restart(own_box):
    box = own_box
    steps = [write("a"), write("b"), write("a"), write("b"), write("a"), call("shell", command="git push")]
    session = await box.session(*steps, "The summary.", write("b"), mode="sandbox-edit")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert 'Edits keep taking "state.txt" back' in last_notice(box, 4)
    await session.call("compact")
    await session.next("compacted")
    session = await box.restart(session)
    await session.rpc.until(lambda: session.all("approval_requested"))
    await session.answer("deny")
    assert (await session.stopped())["stop_reason"] == "looping"


@pytest.mark.parametrize(("needs", "end"), [("abcdef", "done"), ("aaaaaa", "looping")])
async def test_a_command_that_gets_further_after_each_remedy_is_no_loop(box, needs, end):
    missing = box.project.parent / f"missing-{needs}"
    test, steps = call("shell", command=f"cat {missing}; echo $$; false"), []
    for name in needs:
        steps += [call("shell", command=f"echo No module named {name} > {missing}"), test]
    session = await box.session(*steps, "done", mode="full-access")
    assert (await session.turn())["stop_reason"] == end
