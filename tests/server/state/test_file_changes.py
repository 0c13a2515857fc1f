import pytest

from harness_protocol import events as ev
from harness_server.state.file_changes import KEPT
from harness_server.store.values import Step
from support.folding import (
    call,
    check,
    edit,
    end,
    in_turn,
    record,
    redone,
    reply,
    result,
    saved,
    shell,
    start,
    started,
    steer,
    undone,
)

TWO_TURNS = [edit("/p/a", "0", "1"), end(), start("second"), edit("/p/a", "1", "2"), end()]


def changes(*items):
    return in_turn(*items).file_changes


def test_a_turns_edits_to_one_file_add_up():
    assert changes(edit("/p/a", "0", "1"), edit("/p/a", "1", "2")).net("go") == [("/p/a", "0", "2")]


def test_a_turn_that_puts_a_file_back_leaves_nothing_to_undo():
    assert changes(edit("/p/a", "0", "1"), edit("/p/a", "1", "0")).steps(None) == {}


def test_both_changes_are_kept_if_someone_else_wrote_in_between():
    steps = changes(edit("/p/a", "0", "1"), edit("/p/a", "mine", "2")).steps("go")
    assert steps == {"/p/a": (Step("0", "1"), Step("mine", "2"))}


def test_what_a_check_changes_is_undone_with_the_turn():
    assert list(changes(edit(), reply(), check(wrote=["/p/b"])).steps("go")) == ["/p/a", "/p/b"]


def test_a_file_that_was_moved_in_is_named_by_undo():
    assert changes(shell(saved=saved(kept=("/p/db",)))).turns[0].not_saved == {"/p/db": KEPT}


def test_every_turn_has_its_number_and_first_message():
    turns = changes(steer("also"), end(), start("only\n talk")).turns
    assert [(turn.number, turn.title) for turn in turns] == [(1, "go"), (2, "only talk")]


def test_a_write_between_turns_belongs_to_the_latest():
    assert changes(end(), record(ev.Checkpoint(()), saved=saved("/p/a"))).net("go") == [("/p/a", "0", "1")]


def test_a_diff_is_of_one_turn_or_of_the_whole_session():
    state = changes(TWO_TURNS)
    assert [state.net(turn) for turn in ("go", "second", None)] == [
        [("/p/a", "0", "1")],
        [("/p/a", "1", "2")],
        [("/p/a", "0", "2")],
    ]


def test_a_file_that_a_later_turn_put_back_is_not_in_the_sessions_diff():
    assert changes(TWO_TURNS, start("third"), edit("/p/a", "2", "0")).net(None) == []


def test_each_undo_of_the_first_release_went_one_changing_turn_further_back():
    talk = [start("talk"), shell(saved=saved()), end()]
    state = changes(TWO_TURNS, talk, undone("/p/a", turn="second"))
    assert [turn.undone for turn in state.turns] == [False, True, False]
    state = changes(TWO_TURNS, undone("/p/a", turn="second"), undone("/p/a"))
    assert ([turn.undone for turn in state.turns], state.net(None)) == ([True, True], [])


def test_an_undone_change_leaves_the_sessions_diff_but_not_its_turns():
    state = changes(TWO_TURNS, undone("/p/a", turn="second"))
    assert (state.net(None), state.net("second")) == ([("/p/a", "0", "1")], [("/p/a", "1", "2")])


def test_a_file_that_undo_left_alone_stays_in_the_sessions_diff():
    assert changes(edit("/p/a"), edit("/p/b"), end(), undone("/p/a")).net(None) == [("/p/b", "0", "1")]


def test_redo_takes_back_the_last_undo():
    state = changes(TWO_TURNS, undone("/p/a", turn="second"), undone("/p/a"), redone("/p/a"))
    assert ([turn.undone for turn in state.turns], len(state.undone)) == ([False, True], 1)
    assert state.net(None) == [("/p/a", "0", "1")]


def test_what_a_turn_changes_after_it_was_undone_can_be_undone_separately():
    turns = changes(edit("/p/a"), undone("/p/a"), edit("/p/b")).turns
    assert [(turn.number, turn.undone, list(turn.files)) for turn in turns] == [
        (1, True, ["/p/a"]),
        (1, False, ["/p/b"]),
    ]


@pytest.mark.parametrize(
    "event",
    [
        ev.SessionForked("original", None),
        ev.WorktreeChanged("discarded", ""),
        ev.WorktreeChanged("renewed", ""),
    ],
)
def test_a_fork_or_a_new_worktree_has_nothing_to_undo_or_redo(event):
    state = changes(TWO_TURNS, undone("/p/a"), event)
    assert (state.steps(None), state.undone) == ({}, [])


def test_a_running_edit_is_known_until_its_result():
    editing = [reply(), call(), started(saved=saved(editing=("/p/a", "0")))]
    assert changes(editing).editing == ("/p/a", "0")
    assert changes(editing, result()).editing is None
