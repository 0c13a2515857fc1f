import pytest

from harness_protocol import events as ev
from support.folding import (
    call,
    check,
    edit,
    end,
    in_turn,
    redone,
    reply,
    result,
    saved,
    shell,
    start,
    started,
    undone,
)

TWO_TURNS = [edit("/p/a", "0", "1"), end(), start("second"), edit("/p/a", "1", "2"), end()]


def changes(*items):
    return in_turn(*items).file_changes


def test_a_turns_edits_to_one_file_add_up():
    assert changes(edit("/p/a", "0", "1"), edit("/p/a", "1", "2")).net("go") == [("/p/a", "0", "2")]


def test_a_turn_that_puts_a_file_back_leaves_nothing_to_undo():
    assert changes(edit("/p/a", "0", "1"), edit("/p/a", "1", "0")).to_undo is None


def test_only_the_later_change_is_undone_if_someone_else_wrote_in_between():
    turn = changes(edit("/p/a", "0", "1"), edit("/p/a", "mine", "2")).to_undo
    assert (turn.changes, turn.shared) == ([("/p/a", "mine", "2")], {"/p/a"})


def test_what_a_check_changes_is_undone_with_the_turn():
    turn = changes(edit(), reply(), check(wrote=["/p/b"])).to_undo
    assert list(turn.files) == ["/p/a", "/p/b"]


def test_a_file_that_was_moved_in_is_named_by_undo():
    assert changes(shell(saved=saved(kept=("/p/db",)))).to_undo.kept == {"/p/db"}


def test_a_diff_is_of_one_turn_or_of_the_whole_session():
    state = changes(TWO_TURNS)
    assert [state.net(turn) for turn in ("go", "second", None)] == [
        [("/p/a", "0", "1")],
        [("/p/a", "1", "2")],
        [("/p/a", "0", "2")],
    ]


def test_a_file_that_a_later_turn_put_back_is_not_in_the_sessions_diff():
    assert changes(TWO_TURNS, start("third"), edit("/p/a", "2", "0")).net(None) == []


def test_undo_skips_turns_that_changed_nothing():
    assert changes(TWO_TURNS, start("talk"), shell(saved=saved()), end()).to_undo.turn_id == "second"


def test_each_undo_goes_one_turn_further_back():
    assert changes(TWO_TURNS, undone("/p/a")).to_undo.turn_id == "go"
    assert changes(TWO_TURNS, [undone("/p/a")] * 2).to_undo is None


def test_an_undone_change_leaves_the_sessions_diff_but_not_its_turns():
    state = changes(TWO_TURNS, undone("/p/a"))
    assert (state.net(None), state.net("second")) == ([("/p/a", "0", "1")], [("/p/a", "1", "2")])


def test_a_file_that_undo_left_alone_stays_in_the_sessions_diff():
    assert changes(edit("/p/a"), edit("/p/b"), end(), undone("/p/a")).net(None) == [("/p/b", "0", "1")]


def test_redo_takes_back_the_last_undo():
    state = changes(TWO_TURNS, [undone("/p/a")] * 2, redone("/p/a"))
    assert (state.to_undo.turn_id, state.to_redo.turn_id) == ("go", "second")


def test_there_is_nothing_to_redo_before_an_undo():
    assert changes(TWO_TURNS).to_redo is None


def test_what_a_turn_changes_after_it_was_undone_can_be_undone_separately():
    assert changes(edit("/p/a"), undone("/p/a"), edit("/p/b")).to_undo.changes == [("/p/b", "0", "1")]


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
    assert (state.to_undo, state.to_redo) == (None, None)


def test_a_running_edit_is_known_until_its_result():
    editing = [reply(), call(), started(saved=saved(editing=("/p/a", "0")))]
    assert changes(editing).editing == ("/p/a", "0")
    assert changes(editing, result()).editing is None
