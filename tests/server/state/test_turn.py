import pytest

from harness_protocol import events as ev
from harness_protocol.values import Usage
from harness_server.state.turn import SUBAGENT, Spent
from harness_server.store.values import Location
from support.folding import (
    WORKTREE,
    answer,
    approval,
    call,
    check,
    compaction,
    delegated,
    edit,
    hook,
    in_turn,
    merge_call,
    message,
    nudge,
    pause,
    record,
    reply,
    restart,
    result,
    shell,
    started,
    steer,
    texts,
    wait,
)

RESUMED = ev.TurnResumed()
CALLED = [reply(), call()]
USAGE = Usage(100, 10)
OTHER_BRANCH = Location(1, "other")
SANDBOX_QUESTION = ev.ToolCall("q", "unsandboxed", {"rule": "checks"}, by_daemon=True)


def turn(*items):
    return in_turn(*items).turn


def subagent_result(cost):
    return record(ev.ToolResult("c", "delegate", "ok", "", 0, usage=USAGE, cost=cost), effort=(4, 30.0))


def test_a_reply_without_calls_answers_the_turn():
    found = turn(reply("Four."))
    assert (found.answered, found.last_reply) == (True, "Four.")


@pytest.mark.parametrize(
    "items",
    [
        CALLED,
        reply(more=True),
        [reply(), steer()],
        [reply(), pause("repair_limit")],
        *([reply(), nudge(reason)] for reason in ("checks", "plan", "hook", "schema")),
    ],
)
def test_a_call_a_message_or_a_nudge_needs_another_reply(items):
    assert not turn(items).answered


@pytest.mark.parametrize("item", [nudge("write_set"), pause("awaiting_human")])
def test_a_report_or_an_approval_leaves_the_turn_answered(item):
    assert turn(reply(), item).answered


def test_only_a_plan_nudge_counts_as_the_plan_reminder():
    assert [turn(nudge(reason)).reminded_of_plan for reason in ("plan", "checks")] == [True, False]


def test_schema_retries_are_counted_until_a_new_schema_comes():
    retried = [nudge("schema"), nudge("checks"), nudge("schema")]
    assert turn(retried).schema_retries == 2
    assert turn(retried, steer(schema={})).schema_retries == 0


def test_a_call_is_open_until_its_result():
    assert list(turn(reply(), call("a"), call("b"), result("a")).calls) == ["b"]


def test_a_started_call_is_remembered_so_that_it_never_runs_twice():
    assert not turn(CALLED).calls["c"].started
    found = turn(CALLED, started(), restart())
    assert (found.calls["c"].started, found.started_calls) == (True, ["c"])


def test_a_call_waits_with_what_the_person_was_shown():
    waiting = turn(CALLED, call("d"), approval("d", fingerprint="shown", grants=("shell(make)",))).waiting
    assert (waiting.id, waiting.fingerprint, waiting.grants) == ("d", "shown", ("shell(make)",))


@pytest.mark.parametrize("decision", ["allow", "deny", "expired", "stale", "cancelled"])
def test_any_decision_ends_the_wait_and_only_allow_allows(decision):
    found = turn(CALLED, approval(), answer(decision))
    assert (found.waiting, found.calls["c"].approved) == (None, decision == "allow")


def test_a_question_keeps_its_answer():
    assert turn(CALLED, approval(), answer("allow", answer="2")).calls["c"].answer == "2"


@pytest.mark.parametrize(("decision", "allowed"), [("ask", False), ("pass", True)])
def test_a_hook_that_asks_after_an_approval_needs_one_of_its_own(decision, allowed):
    found = turn(CALLED, approval(), answer("allow"), hook("PreToolUse", decision, "c")).calls["c"]
    assert (found.approved, found.hook_results["key"].decision) == (allowed, decision)


@pytest.mark.parametrize(("own", "call_id"), [(SANDBOX_QUESTION, "q"), (merge_call(), "merge")])
def test_the_daemons_own_call_goes_before_the_models(own, call_id):
    assert list(turn(CALLED, call("d"), own).calls) == [call_id, "c", "d"]


def test_the_daemons_question_is_hidden_from_the_model():
    state = in_turn(reply("done"), SANDBOX_QUESTION, result("q"))
    assert (state.turn.answered, texts(state), state.history.messages[-1].calls) == (True, ["go", "done"], ())


@pytest.mark.parametrize(
    ("status", "expected"), [("ok", {"checks": True}), ("denied", {"checks": False}), ("error", {})]
)
def test_a_persons_answer_about_the_sandbox_lasts_for_the_turn_unless_it_went_stale(status, expected):
    asked = [SANDBOX_QUESTION, approval("q", fingerprint="shown")]
    assert turn(asked, result("q", status)).unsandboxed == expected


def test_a_sandbox_question_that_could_not_be_asked_counts_as_refused():
    assert turn(SANDBOX_QUESTION, result("q", "error")).unsandboxed == {"checks": False}


def test_a_running_subagent_is_found_by_its_session_id():
    assert turn(CALLED, call("d"), started("d", "child")).delegated["child"].id == "d"


def test_a_subagents_approval_is_relayed_until_it_is_resolved():
    request = ev.ChildApproval("c", approval().event)
    assert turn(request).relayed.event.approval_id == "ask"
    assert turn(request, ev.ChildApproval("c", answer("allow"))).relayed is None


@pytest.mark.parametrize(("status", "unmerged"), [("ok", ["other"]), ("denied", ["child", "other"])])
def test_a_subagents_worktree_is_unmerged_until_its_changes_are_accepted(status, unmerged):
    subagents = [delegated(checkout=WORKTREE), delegated("other", checkout=WORKTREE), delegated("in place")]
    assert turn(subagents, merge_call(), result("merge", status)).unmerged == unmerged


def test_each_reply_spends_a_step_its_tokens_and_its_cost():
    assert turn([reply(usage=USAGE, cost=0.25)] * 2).spent == Spent(2, 220, 0.5)


def test_a_compaction_spends_tokens_and_cost_but_no_step():
    assert turn(compaction(usage=USAGE, cost=0.25)).spent == Spent(0, 110, 0.25)


def test_a_subagents_spending_counts_against_its_parent():
    assert turn(CALLED, subagent_result(0.25)).spent == Spent(5, 110, 0.25, 30)


def test_paused_time_is_free():
    assert turn(wait(3), pause("awaiting_human"), wait(100), RESUMED, wait(4), reply()).spent.seconds == 7


def test_time_with_no_daemon_is_free():
    assert turn(wait(3), CALLED, wait(100), restart(), wait(4), result()).spent.seconds == 7


def test_a_clock_that_is_set_back_refunds_no_time():
    assert turn(wait(3), CALLED, wait(-100), result()).spent.seconds == 3


@pytest.mark.parametrize(
    ("items", "unpriced"),
    [
        (reply(cost=None), "test/m"),
        ([CALLED, subagent_result(None)], SUBAGENT),
        (shell(), None),
        (compaction(cost=None), None),
        ([reply(cost=None), pause("cost_limit"), RESUMED], None),
    ],
)
def test_spending_at_an_unknown_price_is_noted_until_the_budget_is_renewed(items, unpriced):
    assert turn(items).unpriced == unpriced


@pytest.mark.parametrize("reason", ["step_limit", "token_limit", "cost_limit", "looping", "interrupted"])
def test_going_on_after_a_limit_renews_the_budget(reason):
    found = turn([reply(), pause(reason), RESUMED] * 2)
    assert (found.paused, found.spent, found.spent_before) == (None, Spent(), Spent(steps=2))


@pytest.mark.parametrize("reason", ["awaiting_human", "awaiting_child"])
def test_an_approval_or_a_subagent_does_not_renew_the_budget(reason):
    found = turn(reply(), pause(reason), RESUMED)
    assert (found.paused, found.spent.steps, found.renewed) == (None, 1, False)


def test_a_renewal_covers_what_running_subagents_had_spent():
    renewed = [CALLED, pause(of_children=(3, 100, 0.125, 20.0)), RESUMED]
    assert turn(renewed, subagent_result(0.25)).spent == Spent(1, 10, 0.125, 10)


def test_a_renewal_is_owed_to_subagents_until_the_next_call_or_pause():
    renewed = [CALLED, pause(), RESUMED]
    found = [turn(renewed, then).renewed for then in ([], started(), pause("awaiting_child"))]
    assert found == [True, False, False]


@pytest.mark.parametrize(("reason", "mode"), [("repair_limit", "ask"), ("step_limit", "full-access")])
def test_going_on_at_the_repair_limit_makes_every_change_ask(reason, mode):
    assert in_turn(pause(reason), RESUMED).effective_mode == mode


def test_a_cancel_wakes_a_paused_turn_so_that_it_can_end():
    assert in_turn(pause(), ev.CancelRequested(None)).running.cancel


def test_restarts_are_counted_while_no_call_finishes():
    assert turn(CALLED, restart(), result(status="unknown"), restart()).recoveries == 2


@pytest.mark.parametrize("progress", [shell(), check(), [pause("interrupted"), RESUMED]])
def test_progress_or_going_on_resets_the_count_of_restarts(progress):
    assert turn(restart(), progress).recoveries == 0


def test_a_deliberate_stop_is_remembered_only_until_the_next_event():
    stopping = record(ev.Warned("Stopping."), stopping=True)
    assert (turn(stopping).stopped, turn(stopping, restart()).stopped) == (True, False)


@pytest.mark.parametrize("items", [CALLED, [edit(), reply()], restart(), [pause(), RESUMED]])
def test_a_turn_needs_location_check_before_a_command_before_its_checks_and_after_a_break(items):
    assert turn(items).needs_location_check


@pytest.mark.parametrize(
    "items",
    [[], edit(), [restart(), reply()], [reply(), call(tool="question")], [CALLED, started(child_id="child")]],
)
def test_a_turn_that_only_talks_or_waits_for_a_subagent_does_not_act(items):
    assert not turn(items).needs_location_check


def test_the_location_that_a_turn_paused_for_is_kept_across_a_message():
    sent = record(message("go on", "steer"), location=Location(1, "third"))
    assert turn(pause(location=OTHER_BRANCH), sent, RESUMED).reported_location == OTHER_BRANCH


@pytest.mark.parametrize("then", [reply(), started(), record(ev.Warned("Moved."), location=OTHER_BRANCH)])
def test_the_location_that_a_turn_paused_for_is_dropped_once_it_goes_on(then):
    assert turn(CALLED, pause(location=OTHER_BRANCH), RESUMED, then).reported_location is None
