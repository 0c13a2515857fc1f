import pytest

from harness_protocol import events as ev
from harness_server.state.baseline import SnapshotSpan, WritingCall
from support.folding import call, edit, end, in_turn, pause, record, reply, result, saved, started

COMMAND_STARTS = [reply(), call(), started(saved=saved(snapshot="before"))]
JOB_STARTS = [COMMAND_STARTS, result(saved=saved(snapshot="after", jobs=("c",)))]


def span(*items):
    return in_turn(*items).baseline.span


def compared(**fields):
    return record(ev.Checkpoint(()), saved=saved(snapshot="later", **fields), compared=True)


def test_a_span_lasts_from_a_calls_start_to_the_snapshot_after_it():
    assert span(COMMAND_STARTS) == SnapshotSpan("before", WritingCall("c"), ())
    assert span(COMMAND_STARTS, result(saved=saved(snapshot="after"))) is None


def test_a_call_that_was_cut_off_waits_for_a_comparison_even_through_the_pause_after_a_crash():
    cut_off = [COMMAND_STARTS, pause("interrupted", recovered=True), result()]
    assert span(cut_off) == SnapshotSpan("before", WritingCall("c", ended=True), ())
    assert span(cut_off, compared()) is None


@pytest.mark.parametrize("stop", [end(), pause("awaiting_human")])
def test_only_a_job_is_covered_after_a_pause_or_the_end(stop):
    assert span(COMMAND_STARTS, result(), stop) is None
    assert span(JOB_STARTS, stop) == SnapshotSpan("after", None, ("c",))
    assert span(JOB_STARTS, stop, compared()) is None


def test_a_span_lists_the_edits_since_its_snapshot():
    assert span(JOB_STARTS, edit("/p/b")).edited == {"/p/b": "1"}
    assert span(JOB_STARTS, edit("/p/b"), compared(jobs=("c",))).edited == {}


def test_a_fork_has_none_of_its_originals_jobs():
    assert span(JOB_STARTS, end(), ev.SessionForked("original", None)) is None


def test_an_outside_agent_counts_as_one_running_call():
    assert span(record(ev.Checkpoint(()), saved=saved(snapshot="before"))).call == WritingCall("agent")


def test_a_traced_call_opens_no_span():
    assert span(reply(), call(), started(saved=saved(traced=True))) is None
