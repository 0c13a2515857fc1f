import pytest

from harness_protocol import events as ev
from harness_server.state.baseline import WritingCall
from support.folding import (
    EPOCH,
    call,
    edit,
    end,
    in_turn,
    pause,
    record,
    reply,
    result,
    saved,
    started,
    wait,
)

COMMAND_STARTS = [reply(), call(), started(saved=saved(snapshot="before", named=("/p/a",)))]
T0 = EPOCH.timestamp()


def baseline(*items):
    return in_turn(*items).baseline


def test_a_command_covers_the_time_that_it_ran():
    command = baseline(wait(10), COMMAND_STARTS, wait(5), result()).span.commands["c"]
    assert command == WritingCall(T0 + 10, T0 + 15, ("/p/a",))
    assert [command.covers(T0 + time) for time in (9, 9.995, 15, 16)] == [False, True, True, False]


def test_a_running_command_covers_any_later_time():
    assert baseline(COMMAND_STARTS).span.commands["c"].covers(T0 + 1000)


def test_a_new_snapshot_keeps_the_commands_and_lists_only_later_edits():
    span = baseline(COMMAND_STARTS, wait(1), result(saved=saved("/p/a", snapshot="after")), edit("/p/b")).span
    assert (span.snapshot, span.since) == ("after", T0 + 1)
    assert (list(span.commands), span.edited) == (["c"], {"/p/b": "1"})


def test_an_external_agent_counts_as_one_running_command():
    span = baseline(record(ev.Checkpoint(()), saved=saved(snapshot="before"))).span
    assert span.commands == {"agent": WritingCall(T0, None, ())}


@pytest.mark.parametrize(
    "event", [ev.CheckStarted("h", "tests", "make"), ev.HookStarted("h", "Stop", "make")]
)
def test_a_check_or_hook_ends_a_command_that_has_no_result(event):
    span = baseline(COMMAND_STARTS, wait(5), record(event, saved=saved())).span
    assert span.commands == {"c": WritingCall(T0, T0 + 5, ("/p/a",)), "h": WritingCall(T0 + 5, None, ())}


@pytest.mark.parametrize("stop", [end(), pause("awaiting_human")])
def test_changes_after_a_pause_or_the_end_are_not_the_turns(stop):
    assert baseline(COMMAND_STARTS, result(), stop).span is None


def test_a_pause_after_a_crash_keeps_the_snapshot_for_the_command_that_was_cut_off():
    assert baseline(COMMAND_STARTS, pause("interrupted", recovered=True)).span.snapshot == "before"


def test_a_check_does_not_extend_a_command_that_has_ended():
    began = record(ev.CheckStarted("h", "tests", "make"), saved=saved())
    assert baseline(COMMAND_STARTS, result(), wait(5), began).span.commands["c"].ended == T0


def test_a_call_that_takes_no_checkpoint_is_not_a_writer():
    assert list(baseline(COMMAND_STARTS, call("d"), started("d"), ev.Checkpoint(())).span.commands) == ["c"]


def test_nothing_is_tracked_in_a_tree_that_has_no_snapshot():
    assert baseline(reply(), call(), started(saved=saved())).span is None
