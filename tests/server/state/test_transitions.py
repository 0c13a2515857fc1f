from functools import partial

import pytest

from harness_protocol import events as ev
from harness_protocol.values import Actor, Failure, PlanStep
from harness_server.state import transitions
from harness_server.store.values import Plan
from support.folding import (
    WORKTREE,
    approval,
    call,
    check,
    compaction,
    delegated,
    edit,
    fold,
    in_turn,
    merge_call,
    message,
    record,
    reply,
    result,
    shell,
    start,
    started,
    texts,
)

USER = Actor("owner", "laptop", "cli")
FAILURE = Failure("provider", "No.")
COMPACTING = ev.CompactionStarted("request")


def close(call):
    return transitions.result(call, "cancelled", "Cut off.")


cancel = partial(transitions.cancel, by=USER, close=close)
fail = partial(transitions.end, failure=FAILURE, close=close)
request_cancel = partial(transitions.request_cancel, by=USER)
give_up = partial(transitions.give_up_compaction, why="Too short.")


def events(records):
    return [each.event for each in records]


def types(records):
    return [type(each.event) for each in records]


def test_starting_a_turn_delivers_its_message():
    state = fold(message("go"), transitions.start_turn("go"))
    assert (state.has_work, texts(state), state.inbox) == (True, ["go"], {})


def test_a_pause_gives_its_reason():
    assert transitions.pause("step_limit", "Why.").event == ev.TurnPaused("step_limit", "Why.")


def test_finishing_ends_the_turn_with_its_verdict_and_answer():
    records = transitions.finish(in_turn(edit(), reply(), check()), "42")
    assert events(records) == [ev.TurnEnded("done", None, "verified", "42")]


def test_finishing_delivers_late_steering_messages_in_place_of_ending():
    state = in_turn(reply("done"), message("a", "steer"), message("later"), message("b", "steer"))
    assert events(transitions.finish(state)) == [ev.MessageDelivered("a"), ev.MessageDelivered("b")]


@pytest.mark.parametrize("ending", [transitions.finish, fail])
def test_the_oldest_queued_message_starts_the_next_turn(ending):
    state = in_turn(message("second"), message("third"), reply(), ending)
    assert (state.turn.id != "go", texts(state)[-1], list(state.inbox)) == (True, "second", ["third"])


def test_a_changed_plan_is_announced_before_the_turn_ends():
    state = in_turn(shell(plan=Plan((PlanStep("build", "active"),))))
    assert types(cancel(state)) == [ev.PlanUpdated, ev.TurnEnded]


def test_a_failure_gives_every_open_call_a_result():
    records = fail(in_turn(reply(), call("a"), call("b")))
    assert types(records) == [ev.ToolResult, ev.ToolResult, ev.TurnEnded]
    assert records[-1].event == ev.TurnEnded("error", FAILURE)


def test_ending_with_no_failure_is_done():
    assert events(transitions.end(in_turn(), None, close)) == [ev.TurnEnded("done", None)]


@pytest.mark.parametrize("ending", [cancel, fail])
def test_a_turn_that_is_cut_short_is_never_verified(ending):
    ended = ending(in_turn(edit(), reply(), check()))[-1].event
    assert (ended.verdict, ended.verdict_reason) == (
        "unchecked",
        "the turn stopped before its checks were done",
    )


def test_a_cancel_is_requested_once():
    assert events(request_cancel(in_turn())) == [ev.CancelRequested(USER)]
    assert request_cancel(in_turn(request_cancel)) == []


def test_cancelling_an_idle_session_does_nothing():
    assert request_cancel(fold()) == cancel(fold()) == []


def test_a_cancel_withdraws_waiting_messages():
    state = in_turn(message("later"), message("now", "steer"), cancel)
    assert (state.turn, state.inbox, texts(state)) == (None, {}, ["go"])


def test_a_cancel_resolves_a_pending_approval_before_its_call():
    assert events(cancel(in_turn(reply(), call(), approval()))) == [
        ev.ApprovalResolved("ask", "c", "cancelled", USER),
        ev.ToolResult("c", "shell", "cancelled", "Cut off.", 0),
        ev.TurnEnded("cancelled", None),
    ]


def test_a_cancel_resolves_a_subagents_relayed_approval():
    state = in_turn(reply(), call(), ev.ChildApproval("c", approval("inner").event))
    assert cancel(state)[0].event == ev.ChildApproval(
        "c", ev.ApprovalResolved("ask", "inner", "cancelled", USER)
    )


def test_the_model_learns_of_a_cancel_with_the_next_message():
    assert "The user stopped that turn." in texts(in_turn(cancel, start("next")))[-2]


def test_a_cancel_stops_a_compaction():
    assert not fold(COMPACTING, message("later"), cancel).has_work


@pytest.mark.parametrize("ending", [transitions.finish, cancel, fail])
def test_ending_with_a_subagents_changes_unmerged_warns_the_user(ending):
    warning, _ = events(ending(in_turn(delegated("0123456789", checkout=WORKTREE))))
    assert "`harness worktree diff 01234567`" in warning.message


def test_a_subagent_that_is_cut_off_with_changes_is_warned_of_too():
    state = in_turn(reply(), call(), started(child_id="child"))
    records = transitions.cancel(state, USER, lambda call: result(status="cancelled", checkout=WORKTREE))
    assert types(records) == [ev.ToolResult, ev.Warned, ev.TurnEnded]


def test_a_merge_that_is_cut_off_says_where_the_changes_are():
    assert "The changes stay in the worktree /tree." in cancel(in_turn(merge_call()))[0].event.output


def test_a_message_that_waited_for_a_compaction_starts_a_turn():
    done = partial(transitions.end_compaction, outcome=compaction()[1])
    assert texts(fold(COMPACTING, message("waited"), done)) == ["summary", "waited"]


def test_a_compaction_within_a_turn_starts_no_other():
    (warning,) = events(give_up(in_turn(COMPACTING, message("later"))))
    assert (warning.kind, warning.message.endswith("Too short.")) == ("compaction_failed", True)


def test_giving_up_a_compaction_that_has_ended_does_nothing():
    assert give_up(fold(compaction())) == []


def test_a_warning_about_an_instruction_file_is_not_repeated():
    old, new = (record(ev.Warned("Changed."), changed=(path,)) for path in ("/p/old", "/p/new"))
    assert transitions.drop_repeated_warnings(fold(old), [old, new, reply()]) == [new, reply()]
