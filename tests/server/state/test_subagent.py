from harness_protocol import events as ev
from harness_protocol.values import Actor
from harness_server.state.subagent import SubagentReport, changes_by_report
from harness_server.store.values import Origin
from support.folding import (
    Log,
    created,
    edit,
    end,
    in_turn,
    pause,
    record,
    reply,
    saved,
    shell,
    start,
    steer,
    wait,
)


def report(*items):
    return Log(created(origin=Origin("parent", "c")), start("the task"), *items).state.report


def test_a_session_with_no_parent_keeps_no_report():
    assert in_turn(edit(), reply("done"), end()).report == SubagentReport()


def test_a_persons_message_does_not_replace_the_task():
    assert report(steer(by=Actor("owner", "laptop", "cli"))).task == "the task"


def test_the_answer_is_the_last_reply_that_has_text():
    assert report(reply("first"), reply("second"), reply(" \n")).answer == "second"


def test_the_answers_of_earlier_turns_are_kept():
    found = report(reply("first"), end(), start("more"), reply("second"))
    assert (found.earlier, found.answer) == (["first"], "second")


def test_the_latest_pause_or_end_is_why_it_stopped():
    assert report(pause()).stop.stop_reason == "step_limit"
    assert report(pause(), ev.TurnResumed(), end()).stop.stop_reason == "done"


def test_spending_adds_up_across_renewals_and_turns():
    assert (
        report(reply(), pause(), ev.TurnResumed(), reply(), end(), start(), reply(), end()).spent.steps == 3
    )


def test_denied_calls_are_counted():
    assert report(shell(status="denied") * 2, shell(status="error")).denials.count == 2


def test_a_write_with_no_checkpoint_in_any_turn_is_reported():
    assert report(shell(unsaved=True), end(), start(), end()).unsaved


def test_subagents_changes_to_one_file_are_joined_in_order_of_time():
    early_and_late = report(edit("/p/a", "0", "1"), wait(2), edit("/p/a", "2", "3"), edit("/p/own") * 2)
    between = report(wait(1), edit("/p/a", "1", "2"))
    first, second = changes_by_report([between, early_and_late], "/p")
    assert first.changes == (("/p/a", "0", "1"), ("/p/a", "1", "2"), ("/p/a", "2", "3"))
    assert {path for path, _, _ in second.changes} == {"/p/own"}


def test_all_that_undo_needs_reaches_the_parent_even_from_between_turns():
    made = saved(
        "/p/a", "/p/.git/HEAD", uncertain=("/p/a",), git_folders=("/p/.git",), not_saved={"/p/x": "why"}
    )
    late = report(end(), record(ev.Checkpoint(()), saved=made))
    (found,) = changes_by_report([late], "/p")
    assert (found, changes_by_report([report()], "/p")) == (made, [None])
