from pathlib import Path

import pytest

from harness_protocol import events as ev
from harness_server.state.checks import UNSEEN
from support.folding import (
    Log,
    call,
    check,
    created,
    edit,
    end,
    hook,
    in_turn,
    nudge,
    pause,
    record,
    reply,
    restart,
    result,
    saved,
    shell,
    start,
    started,
    undone,
)

DONE = reply("done")
CHANGED = [edit(), DONE]
FAILED_ROUND = [check(passed=False), nudge("checks")]


def checks(*items):
    return in_turn(*items).turn.check_state


def verdict(*items, finished=True):
    return checks(*items).verdict(Path("/p"), finished=finished)


def due(*items):
    return [name for name, run in checks(*items).round.items() if run.due_again]


def test_a_turn_that_changed_no_file_has_no_verdict():
    assert verdict(shell(), DONE) == (None, None)


def test_a_write_outside_the_project_calls_for_no_check():
    assert verdict(edit("/elsewhere/a"), DONE) == (None, None)


@pytest.mark.parametrize(
    "change", [edit(), shell(saved=saved("/p/a")), shell(saved=saved(kept=("/p/a",))), shell(unsaved=True)]
)
def test_a_change_that_no_check_covers_is_unchecked(change):
    assert verdict(change, DONE) == ("unchecked", "no check covers these changes")


def test_a_change_whose_checks_all_pass_is_verified():
    assert verdict(CHANGED, check(), check("lint")) == ("verified", None)


def test_one_failing_check_fails_the_turn():
    assert verdict(CHANGED, check("lint"), check(passed=False)) == ("failed", "the check tests did not pass")


def test_a_turn_stopped_during_a_repair_has_failed():
    assert verdict(CHANGED, FAILED_ROUND, edit(), finished=False)[0] == "failed"


def test_a_turn_stopped_after_the_failing_check_has_passed_is_unchecked():
    found = verdict(CHANGED, FAILED_ROUND, CHANGED, check(), finished=False)
    assert found == ("unchecked", "the turn stopped before its checks were done")


def test_another_checks_pass_does_not_clear_a_failure():
    assert verdict(CHANGED, FAILED_ROUND, CHANGED, check("lint"), finished=False)[0] == "failed"


def test_a_repair_that_passes_is_verified():
    assert verdict(CHANGED, FAILED_ROUND, CHANGED, check()) == ("verified", None)


def test_a_skipped_check_leaves_the_turn_unchecked():
    skipped = record(ev.Warned("Denied."), skipped="lint")
    assert verdict(CHANGED, check(), skipped) == ("unchecked", "the check lint was not run")


def test_a_pass_in_doubt_is_unchecked():
    found = verdict(CHANGED, check(doubt="it ran without DATABASE"))
    assert found == ("unchecked", "the check tests passed, but it ran without DATABASE")


def test_a_reply_starts_a_new_round():
    state = checks(CHANGED, check(saved=saved(snapshot="tree")), DONE)
    assert (state.round, state.snapshot) == ({}, None)


def test_a_round_keeps_the_latest_snapshot_that_a_check_took():
    assert checks(CHANGED, check(saved=saved(snapshot="tree")), check("lint", saved=None)).snapshot == "tree"


@pytest.mark.parametrize(
    "change",
    [
        check("format", wrote=["/p/lib"]),
        check("generate", wrote=[("/p/new", None, "1")]),
        check("lint", changed=("/p/lib",)),
        record(ev.CheckStarted("lint", "lint", "lint"), changed=("/p/lib",)),
        hook("Stop", saved=saved("/p/lib")),
        record(ev.Checkpoint(("/p/lib",)), saved=saved("/p/lib")),
    ],
    ids=["formatter", "new file", "someone during a check", "someone between checks", "hook", "job"],
)
def test_a_check_that_passed_runs_again_after_any_change(change):
    assert "tests" in due(CHANGED, check(), change)


def test_a_check_that_changes_a_file_itself_runs_again():
    assert due(CHANGED, check(wrote=["/p/lib"])) == ["tests"]


def test_a_check_that_failed_does_not_run_again_in_its_round():
    assert due(CHANGED, check(passed=False, wrote=["/p/a"]), check("format", wrote=["/p/lib"])) == ["format"]


def test_a_formatter_that_leaves_the_files_alone_the_second_time_is_verified():
    assert verdict(CHANGED, check(wrote=["/p/a"]), check()) == ("verified", None)


def test_a_check_that_creates_a_report_runs_once():
    assert verdict(CHANGED, check(wrote=[("/p/report", None, "1")])) == ("verified", None)


def test_a_check_in_a_tree_without_checkpoints_runs_once():
    assert verdict(CHANGED, check(changed=(UNSEEN,))) == ("verified", None)


def test_two_checks_that_rewrite_reports_on_every_run_are_verified():
    first = [check(wrote=["/p/tests.xml"]), check("lint", wrote=[("/p/lint.json", None, "1")])]
    assert due(CHANGED, first) == ["tests"]
    assert verdict(CHANGED, first, check(wrote=["/p/tests.xml"])) == ("verified", None)


def test_a_file_that_another_check_rewrites_on_every_run_outdates_a_check_that_writes_nothing():
    formatter = check("format", wrote=["/p/lib"])
    assert due(CHANGED, formatter, check(), formatter) == ["tests"]


@pytest.mark.parametrize(
    "run", [check(wrote=["/p/a"]), check(changed=("/p/lib",))], ids=["the model's file", "someone else"]
)
def test_a_file_that_keeps_changing_during_a_check_leaves_the_turn_unchecked(run):
    assert due(CHANGED, run, run) == []
    found, reason = verdict(CHANGED, run, run)
    assert found == "unchecked"
    assert reason.split()[:3] in (["a", "kept", "changing"], ["lib", "kept", "changing"])


def test_unknown_changes_after_a_pass_are_reported_without_a_name():
    assert verdict(CHANGED, check(), check("lint", changed=(UNSEEN,)))[1].startswith("files kept changing")


@pytest.mark.parametrize(("runs", "expected"), [(3, ["tests"]), (4, [])])
def test_a_check_runs_at_most_four_times_in_a_round(runs, expected):
    job = record(ev.Checkpoint(("/p/log",)), saved=saved("/p/log"))
    assert due(CHANGED, [check(), job] * runs) == expected


def test_a_hooks_change_lets_a_check_run_again_however_often_it_has_run():
    assert due(CHANGED, [check()] * 4, hook("Stop", saved=saved("/p/a"))) == ["tests"]


@pytest.mark.parametrize("gap", [restart(), [pause("awaiting_human"), ev.TurnResumed()]])
def test_a_pause_or_a_restart_drops_passes_and_keeps_failures(gap):
    assert list(checks(CHANGED, check("lint"), check(passed=False), gap).round) == ["tests"]


def test_a_turn_has_three_repairs():
    assert [checks(CHANGED, [FAILED_ROUND, DONE] * n).repairs_left for n in range(4)] == [3, 2, 1, 0]


def test_going_on_at_the_repair_limit_gives_three_more_counting_the_one_that_it_starts():
    at_limit = [CHANGED, [FAILED_ROUND, DONE] * 3, check(passed=False), pause("repair_limit")]
    assert checks(at_limit, ev.TurnResumed()).repairs_left == 2


def test_each_repair_lists_the_models_changes_and_not_the_checks():
    repairs = [FAILED_ROUND, edit("/p/b"), DONE, check("format", wrote=["/p/c"]), FAILED_ROUND, DONE]
    assert checks(CHANGED, repairs).repairs == [{"/p/b"}, set()]


@pytest.mark.parametrize(("status", "passed"), [("ok", True), ("error", False)])
def test_a_command_run_before_any_change_shows_how_a_check_stood(status, passed):
    assert checks(shell(" run tests\n", status)).before == {"run tests": passed}


@pytest.mark.parametrize(
    "items",
    [
        [edit(), shell(status="error")],
        shell(status="error", arguments={"cwd": "sub"}),
        shell(arguments={"background": True}),
        shell(status="cancelled"),
        [reply(), call(), result(status="error")],
        [reply(), call(tool="other"), started(), result()],
    ],
    ids=["after a change", "in another folder", "as a job", "cut off", "never started", "another tool"],
)
def test_other_commands_do_not_show_how_a_check_stood(items):
    assert checks(items).before == {}


def test_a_command_in_a_session_below_the_root_does_not_show_how_a_check_stood():
    assert Log(created("/p/sub"), start(), shell(status="error")).state.turn.check_state.before == {}


def test_the_next_turn_knows_how_the_checks_stood():
    last_turn = [CHANGED, check("lint"), check(passed=False), end()]
    assert checks(last_turn, start("next")).before == {"run lint": True, "run tests": False}


def test_a_turn_that_changes_nothing_passes_on_how_the_checks_stood():
    assert checks(CHANGED, check(), end(), start("talk"), end(), start("next")).before == {"run tests": True}


def test_an_outdated_pass_is_not_passed_on():
    assert checks(CHANGED, check(wrote=["/p/a"]), end(), start("next")).before == {}


USER_COMMAND = ev.UserCommand("item", "git pull", "ok", "", None)


@pytest.mark.parametrize(
    "change",
    [
        [undone("/p/a"), start("next")],
        [ev.WorktreeChanged("updated", ""), start("next")],
        [USER_COMMAND, start("next")],
        [start("next"), USER_COMMAND],
        [start("next"), ev.FilesChanged(("/p/a",))],
    ],
)
def test_how_the_checks_stood_is_forgotten_when_the_user_changes_files(change):
    assert checks(CHANGED, check(passed=False), end(), change).before == {}


def test_an_ordinary_warning_leaves_a_pass_standing():
    assert verdict(CHANGED, check(), ev.Warned("Something else.")) == ("verified", None)


def test_a_skipped_check_stays_skipped_after_a_change_and_a_restart():
    skipped = record(ev.Warned("Denied."), skipped="lint")
    found = verdict(CHANGED, skipped, check(wrote=["/p/a"]), restart())
    assert found == ("unchecked", "the check lint was not run")
