from functools import partial

import pytest

from harness_protocol import events as ev
from harness_protocol.values import Actor, Preview
from harness_server.sessions import host_approvals, recovery
from harness_server.sessions.fork import forked
from harness_server.state import transitions
from harness_server.state.session import SessionState
from harness_server.state.summary import BLANK, summarise
from support.folding import (
    Log,
    answer,
    approval,
    call,
    check,
    created,
    end,
    in_turn,
    pause,
    record,
    reply,
    restart,
    result,
    start,
    started,
    wait,
)

RUNNING = [reply(), call(), started()]
USER = Actor("device", "someone", "test")
CANCEL = partial(transitions.cancel, by=USER, close=lambda each: transitions.result(each, "cancelled", ""))


def asks(name="a", running="command", call_id="c", **fields):
    event = ev.ApprovalRequested(
        name, call_id, "network", "why", Preview("text", ""), (), running=running, **fields
    )
    return record(event, grants=(f"network({name})",))


def allowed(name="a", call_id="c"):
    return ev.ApprovalResolved(name, call_id, "allow", None)


def test_several_are_open_at_once_and_the_turn_is_not_paused():
    state = in_turn(RUNNING, asks("a"), asks("b"), asks("c"), allowed("b"))
    assert list(state.host_approvals.own) == ["a", "c"]
    assert state.host_approvals.own["a"].grants == ("network(a)",)
    assert state.running
    assert not state.turn.waiting


def test_its_answer_does_not_approve_a_call_that_is_waiting():
    asking = [reply(), call("next"), approval("next"), pause("awaiting_human")]
    state = in_turn(RUNNING, result(), asks(running="job"), asking, allowed())
    assert not state.turn.waiting.approved
    assert state.turn.paused == "awaiting_human"


def test_a_calls_answer_leaves_it_open():
    answered = [reply(), call("next"), approval("next"), answer("allow", "next")]
    state = in_turn(RUNNING, result(), asks(running="job"), answered)
    assert list(state.host_approvals.own) == ["a"]


def test_a_job_asks_and_is_answered_after_its_turn():
    log = Log(created(), start(), RUNNING, result(), end())
    idle = summarise(BLANK, log.records)
    assert list(log.add(wait(9), asks(running="job")).host_approvals.own) == ["a"]
    asking = summarise(BLANK, log.records)
    assert (asking.status, asking.host_approvals, asking.updated) == ("idle", ("a",), idle.updated)
    assert not log.add(allowed()).host_approvals.own
    assert not summarise(BLANK, log.records).host_approvals


@pytest.mark.parametrize(
    "waiting",
    [
        [RUNNING, asks(), wait(600), allowed()],
        [RUNNING, asks("a"), wait(60), asks("b"), allowed("a"), wait(600), allowed("b")],
        [RUNNING, asks(), wait(600), result()],
        [asks(call_id="tests"), wait(600), check()],
    ],
)
def test_the_clock_stops_only_while_a_command_waits(waiting):
    assert in_turn(wait(2), waiting, wait(3), reply()).turn.spent.seconds == 5


def test_the_clock_runs_while_a_job_waits():
    state = in_turn(RUNNING, result(), asks(running="job"), wait(60), allowed(), wait(3), reply())
    assert state.turn.spent.seconds == 63


def test_a_cancel_withdraws_only_those_of_its_own_turn():
    earlier = [reply(), call("old"), started("old"), result("old"), asks("kept", "job", "old"), end()]
    log = Log(
        created(), start(), earlier, start("again"), RUNNING, asks("a"), asks("b", call_id="check"), CANCEL
    )
    assert list(log.state.host_approvals.own) == ["kept"]
    answers = [each.event for each in log.records if isinstance(each.event, ev.ApprovalResolved)]
    assert [(each.decision, each.by) for each in answers] == [("cancelled", USER)] * 2


def test_recovery_withdraws_it_with_no_turn():
    log = Log(created(), start(), RUNNING, result(), end(), asks(running="job"), recovery.recover)
    assert log.records[-1].event.decision == "cancelled"
    assert not log.state.host_approvals.own


def test_the_time_with_no_daemon_stays_free():
    state = in_turn(RUNNING, asks(), wait(600), restart(), host_approvals.withdraw_all, wait(3), result())
    assert state.turn.spent.seconds == 3


def test_a_fork_withdraws_each_once():
    log = Log(created(), start(), RUNNING, asks("a"), asks("b", "job", "old"))
    copy = forked(log.records, len(log.records), "fork", USER)
    assert [each.event.approval_id for each in copy if isinstance(each.event, ev.ApprovalResolved)] == [
        "a",
        "b",
    ]
    assert not SessionState().fold(copy).host_approvals.own


def test_only_those_that_are_due_expire():
    log = Log(created(), asks("due", expires="2001"), asks("later", expires="9999"), asks("never"))
    assert list(log.add(host_approvals.expire).host_approvals.own) == ["later", "never"]
    assert log.records[-1].event.decision == "expired"


def test_a_subagents_requests_are_relayed_once_beside_its_calls_and_end_with_the_turn():
    relay = partial(host_approvals.relay, children={"child": in_turn(RUNNING, asks("a"), asks("b", "job"))})
    for_call = ev.ChildApproval("c", approval().event)
    log = Log(created(), start(), reply(), call(), started(child_id="child"), for_call, relay)
    assert relay(log.state) == []
    state = log.add(ev.ChildApproval("c", allowed("a")))
    assert list(state.host_approvals.relayed) == ["b"]
    assert state.turn.relayed.event.approval_id == "ask"
    assert not log.add(CANCEL).host_approvals.relayed
