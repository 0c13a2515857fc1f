from datetime import UTC, datetime, timedelta

import pytest

from harness_protocol import events as ev
from harness_server.sessions.recovery import note_stop, recover
from support.folding import EPOCH, fold, in_turn, pause, restart, start


def recovered(minutes_ago, *items):
    """Returns the state after a restart, for a turn whose last event was that long ago."""
    then = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    return fold(then - EPOCH, start(), *items, recover)


@pytest.mark.parametrize(("minutes_ago", "paused"), [(20, None), (70, "interrupted")])
def test_a_turn_goes_on_within_an_hour_of_a_crash(minutes_ago, paused):
    assert recovered(minutes_ago).turn.paused == paused


@pytest.mark.parametrize(("minutes_ago", "paused"), [(5, None), (20, "interrupted")])
def test_a_turn_goes_on_within_ten_minutes_of_a_deliberate_stop(minutes_ago, paused):
    assert recovered(minutes_ago, note_stop).turn.paused == paused


@pytest.mark.parametrize(("restarts", "paused"), [(2, None), (3, "interrupted")])
def test_a_turn_pauses_if_the_daemon_keeps_stopping(restarts, paused):
    assert recovered(0, [restart()] * restarts).turn.paused == paused


def test_a_turn_that_was_being_cancelled_is_left_to_end_however_old():
    assert recovered(70, ev.CancelRequested(None)).running.cancel


def test_a_compaction_that_was_cut_off_is_given_up():
    assert recovered(0, ev.CompactionStarted("full")).compacting is None


def test_a_paused_turn_is_left_alone():
    assert recover(in_turn(pause())) == note_stop(in_turn(pause())) == []
