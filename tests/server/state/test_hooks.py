import pytest

from harness_protocol import events as ev
from support.folding import (
    call,
    compaction,
    hook,
    in_turn,
    nudge,
    pause,
    reply,
    result,
    shell,
    started,
    texts,
)


def hooks(*items):
    return in_turn(*items).turn.hooks


def test_a_hooks_result_is_kept_under_its_call():
    state = hooks(shell(), hook("PostToolUse", "block", "c"), hook("Stop"))
    assert (state.on("c")["key"].decision, state.on(None)["key"].decision) == ("block", "pass")


def test_only_a_call_that_ran_is_due_for_post_tool_hooks():
    (finished,) = hooks(
        reply(), call("a"), call("b"), started("a"), result("a"), result("b", "denied")
    ).finished
    assert (finished.result.call_id, finished.arguments) == ("a", {"command": "make"})


def test_a_reply_makes_hooks_run_afresh():
    state = hooks(shell(), hook("Stop"), reply())
    assert (state.on(None), state.finished) == ({}, [])


@pytest.mark.parametrize(
    ("event", "decision", "stops"),
    [("PostToolUse", "stop", True), ("PostToolUse", "block", False), ("Stop", "stop", False)],
)
def test_a_hook_can_stop_a_turn_that_is_not_ending_anyway(event, decision, stops):
    assert bool(hooks(hook(event, decision)).stopped_by) == stops


def test_blocked_endings_are_counted_until_the_turn_pauses_for_them():
    assert hooks([reply(), nudge("hook")] * 2, nudge("checks")).sent_back == 2
    assert hooks(nudge("hook"), pause("looping"), ev.TurnResumed()).sent_back == 0


def test_session_start_hooks_are_due_at_the_start_and_after_a_compaction():
    found = [in_turn(items).session_start.source for items in ([], reply(), [reply(), compaction()])]
    assert found == ["startup", None, "compact"]


def test_a_session_start_hook_has_run_until_the_next_compaction():
    assert in_turn(hook("SessionStart"), hook("Stop", hook="other")).session_start.hook_results == {"key"}
    assert in_turn(hook("SessionStart"), compaction()).session_start.hook_results == set()


def test_only_lasting_context_is_resent_after_a_compaction():
    ran = [hook("SessionStart", context="Kept.", lasting=True), hook("SessionStart", context="Rerun.")]
    _, context = texts(in_turn(ran, compaction()))
    assert "Kept." in context
