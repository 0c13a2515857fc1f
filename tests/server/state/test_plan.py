"""The cases follow "What a step can declare" in docs/reference/checks.md."""

import pytest

from harness_protocol import events as ev
from harness_protocol.values import PlanStep
from harness_server.store.values import Origin, Plan
from support.folding import (
    Log,
    call,
    check,
    compaction,
    created,
    edit,
    end,
    fold,
    in_turn,
    record,
    redone,
    reply,
    result,
    saved,
    shell,
    start,
    texts,
    undone,
)

FINISHED = PlanStep("study", "done", reads=("src",), writes=("notes",))
ACTIVE = PlanStep("build", "active", reads=("src",), writes=("out",))
UNVERIFIED = PlanStep("test", "active", check="make")


def announce(state):
    return state.plan_state.pending_records()


def plan_call(*steps, accepted=False, **meta):
    return [reply(), call(tool="plan"), result(plan=Plan(steps, accepted, "/p"), **meta)]


def planned(*steps):
    return [plan_call(*steps), announce]


def statuses(*items):
    return [step.status for step in in_turn(*items).plan_state.plan.steps]


def reminder(*items, planning=False, wrote=True):
    return in_turn(*items).plan_state.reminder(planning=planning, wrote=wrote)


def test_a_new_plan_is_announced_to_clients_once():
    (update,) = announce(in_turn(plan_call(ACTIVE, accepted=True)))
    assert (update.event, update.meta.notice) == (ev.PlanUpdated((ACTIVE,), True), None)
    assert announce(in_turn(planned(ACTIVE))) == []


@pytest.mark.parametrize(
    "change",
    [
        edit("/p/src/a"),
        shell(saved=saved("/p/src/a")),
        record(ev.Checkpoint(("/p/src/a",)), saved=saved("/p/src/a")),
        ev.FilesChanged(("/p/src/a",)),
        undone("/p/src/a"),
        [edit("/p/other"), undone("/p/other"), redone("/p/src/a")],
    ],
    ids=["edit", "command", "job", "user", "undo", "redo"],
)
def test_a_change_to_what_a_finished_step_read_makes_it_stale(change):
    assert statuses(planned(FINISHED, ACTIVE), change) == ["stale", "active"]


def test_undoing_what_a_step_wrote_makes_it_stale():
    assert statuses(planned(FINISHED), undone("/p/notes")) == ["stale"]


@pytest.mark.parametrize(
    "change",
    [edit("/p/notes"), [reply(), check(wrote=["/p/src/a"])], plan_call(FINISHED, saved=saved("/p/src/a"))],
    ids=["a file that it wrote", "a check", "a step's check"],
)
def test_other_changes_leave_a_step_finished(change):
    assert statuses(planned(FINISHED), change) == ["done"]


@pytest.mark.parametrize(
    ("steps", "named"), [((ACTIVE, FINISHED), "step 2"), ((FINISHED, FINISHED, ACTIVE), "steps 1, 2")]
)
def test_the_model_is_notified_of_stale_steps(steps, named):
    state = in_turn(planned(*steps), edit("/p/src/a"), announce)
    assert f"The files of plan {named} have changed." in texts(state)[-1]


def test_the_model_is_not_notified_of_stale_steps_in_a_closed_plan():
    (update,) = announce(in_turn(planned(FINISHED), end(), start("next"), edit("/p/src/a")))
    assert (update.event.steps[0].status, update.meta.notice) == ("stale", None)


def test_a_plan_applies_until_a_turn_ends_with_no_step_left():
    assert in_turn(planned(FINISHED, ACTIVE), end()).write_set
    assert in_turn(planned(FINISHED)).write_set
    assert in_turn(planned(FINISHED), end()).write_set is None


def test_a_dropped_plan_is_closed():
    assert not in_turn(planned(ACTIVE), planned()).plan_state.open


def test_a_subagent_has_its_parents_write_set():
    origin = Origin("parent", "c", plan=Plan((ACTIVE,), folder="/p"))
    assert Log(created(origin=origin)).state.write_set == in_turn(planned(ACTIVE)).write_set


@pytest.mark.parametrize(
    "step", [shell(saved=saved("/p/out/a", "/p/b")), plan_call(ACTIVE, saved=saved("/p/out/a", "/p/b"))]
)
def test_a_commands_write_outside_the_write_set_is_reported_once(step):
    report = announce(in_turn(planned(ACTIVE), step))[-1]
    assert report.event == ev.Nudge("write_set", 'A command wrote outside the plan: ["b"].')
    assert announce(in_turn(planned(ACTIVE), step, announce)) == []


def test_an_approved_edit_outside_the_write_set_is_not_reported():
    assert announce(in_turn(planned(ACTIVE), edit("/p/b"))) == []


def test_a_plan_that_declares_no_writes_allows_any():
    assert announce(in_turn(planned(UNVERIFIED), shell(saved=saved("/p/b")))) == []


def test_planning_is_read_only_until_a_plan_is_accepted():
    planning = start(planning=True)
    assert fold(planning, plan_call(ACTIVE)).effective_mode == "read-only"
    assert fold(planning, plan_call(ACTIVE, accepted=True)).effective_mode == "full-access"


def test_planning_ends_with_its_turn():
    assert fold(start(planning=True), end(), start("next")).effective_mode == "full-access"


def test_a_model_that_owes_a_plan_is_asked_for_one():
    assert "Call the plan tool" in reminder(planning=True, wrote=False).meta.notice


def test_a_model_that_stops_short_of_a_steps_check_is_reminded():
    assert "Call plan with done=2" in reminder(planned(FINISHED, UNVERIFIED)).meta.notice


def test_there_is_no_reminder_in_a_turn_that_changed_nothing():
    assert reminder(planned(UNVERIFIED), wrote=False) is None


def test_there_is_no_reminder_once_every_check_has_passed():
    assert reminder(planned(PlanStep("test", "verified", check="make"))) is None


def test_there_is_no_reminder_of_a_closed_plan():
    assert reminder(planned(PlanStep("test", "stale", check="make")), end()) is None


def test_an_open_plan_is_restated_once_after_any_number_of_compactions():
    state = in_turn(planned(ACTIVE), end(), compaction(), compaction(), start("next"))
    summary, plan, _ = texts(state)
    assert (summary, "1. [active] build" in plan) == ("summary", True)
