"""The cases follow "Loops" in docs/reference/checks.md."""

from itertools import pairwise
from pathlib import Path

import pytest

from harness_protocol import events as ev
from support.folding import (
    call,
    compaction,
    edit,
    in_turn,
    nudge,
    pause,
    reply,
    restart,
    result,
    saved,
    shell,
    steer,
)

FAIL = shell(status="error")
NUDGED = [FAIL * 3, nudge("looping")]


def response(*items):
    return in_turn(*items).turn.loops.respond(Path("/p"))


def edits(versions):
    return [edit("/p/a", before, after) for before, after in pairwise(versions)]


def test_two_failures_are_no_loop():
    assert response(FAIL * 2) is None


@pytest.mark.parametrize("status", ["error", "denied"])
def test_the_third_failure_of_a_call_gets_a_nudge(status):
    found = response(shell(status=status) * 3)
    assert found.event.reason == "looping"
    assert found.meta.notice.startswith('The same "shell" call has failed 3 times. Do not repeat it.')


def test_the_model_is_nudged_once():
    assert response(NUDGED, FAIL) is None


def test_two_more_failures_after_the_nudge_pause_the_turn():
    assert response(NUDGED, FAIL * 2).event.stop_reason == "looping"


def test_many_failures_in_one_batch_get_a_nudge_before_a_pause():
    assert isinstance(response(FAIL * 8).event, ev.Nudge)
    assert response(FAIL * 8, nudge("looping")) is None


@pytest.mark.parametrize("status", ["ok", "cancelled", "unknown"])
def test_repeating_a_call_that_does_not_fail_is_no_loop(status):
    assert response(shell(status=status) * 6) is None


def test_failures_with_different_arguments_are_counted_apart():
    assert response([shell(command, "error") for command in "abcabc"]) is None


def test_the_order_of_arguments_does_not_make_a_call_different():
    calls = [call(tool="t", a=1, b=2), call(tool="t", b=2, a=1), call(tool="t", a=1, b=2)]
    assert response([[reply(), each, result(status="error")] for each in calls])


def test_a_success_of_the_call_starts_its_count_afresh():
    assert response(FAIL * 2, shell(), FAIL * 2) is None


def test_a_file_changed_by_another_call_starts_the_count_afresh():
    assert response(FAIL * 2, edit(), FAIL * 2) is None


def test_a_failing_command_that_writes_files_is_still_a_loop():
    assert response(shell(status="error", saved=saved("/p/log")) * 3)


@pytest.mark.parametrize("person", [steer(), [pause("looping"), ev.TurnResumed()]])
def test_a_message_or_going_on_starts_the_counts_afresh(person):
    assert response(NUDGED, FAIL * 2, person, FAIL * 2) is None


@pytest.mark.parametrize("gap", [[pause("awaiting_human"), ev.TurnResumed()], compaction(), restart()])
def test_the_counts_survive_an_approval_a_compaction_and_a_restart(gap):
    assert response(FAIL * 2, gap, FAIL)


def test_a_different_error_after_a_successful_command_is_progress():
    assert response([[shell("install"), shell(status="error", output=name)] for name in "abcdef"]) is None


def test_an_error_that_differs_only_in_numbers_is_no_progress():
    assert response([[shell("install"), shell(status="error", output=f"pid {n} 0xa{n}f")] for n in range(3)])


def test_a_different_error_with_no_command_in_between_is_no_progress():
    read = [reply(), call(tool="read_file"), result()]
    assert response([[read, shell(status="error", output=name)] for name in "abc"])


def test_taking_an_edit_back_is_no_loop():
    assert response(edits("aba")) is None


def test_the_second_return_to_an_earlier_version_gets_a_nudge():
    assert response(edits("abab")).meta.notice.startswith('Edits keep taking "a" back to an earlier version.')


def test_two_more_returns_after_the_nudge_pause_the_turn():
    assert response(edits("abab"), nudge("looping"), edits("ba")) is None
    assert response(edits("abab"), nudge("looping"), edits("bab")).event.stop_reason == "looping"


def test_a_new_version_starts_the_count_of_returns_afresh():
    assert response(edits("abacdcefe")) is None


def test_commands_that_take_a_file_back_and_forth_are_no_loop():
    assert response([shell(saved=saved(("/p/a", *pair))) for pair in pairwise("ababab")]) is None
