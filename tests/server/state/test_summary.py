import pytest

from harness_protocol import events as ev
from harness_protocol.values import Usage
from harness_server.state.summary import BLANK, TITLE_LENGTH, summarise
from support.folding import EPOCH, Log, call, compaction, created, message, pause, reply, shell, start, wait

USAGE = Usage(100, 10)


def summary(*items, **event):
    return summarise(BLANK, Log(created(event=event), *items).records)


def test_a_new_session_is_idle():
    info = summary(parent_id="parent")
    assert (info.session_id, info.folder, info.model, info.parent_id) == ("session", "/p", "test/m", "parent")
    assert (info.status, info.last_seq, info.created) == ("idle", 1, EPOCH.isoformat())


def test_configuring_changes_only_what_it_names():
    info = summary(ev.SessionConfigured(None, mode="ask", title="Mine"), message("first"))
    assert (info.model, info.mode, info.title) == ("test/m", "ask", "Mine")


def test_a_jobs_writes_do_not_make_an_idle_session_the_latest():
    assert summary(wait(60), ev.Checkpoint(("/p/log",))).updated == EPOCH.isoformat()


def test_a_rewind_drops_the_last_turns_outcome():
    turn = start("go"), ev.TurnEnded("done", None, verdict="failed")
    assert summary(*turn).verdict == "failed"
    info = summary(*turn, ev.Rewound("go", (), {}, turn=1))
    assert (info.status, info.stop_reason, info.verdict) == ("idle", None, None)


def test_a_fork_is_new_and_has_no_parent():
    info = summary(wait(60), ev.SessionForked("original", None), parent_id="parent")
    assert (info.created, info.parent_id) == ((EPOCH + wait(60)).isoformat(), None)


@pytest.mark.parametrize(("text", "title"), [("\n fix \t it\nplease", "fix it"), ("", "An image")])
def test_the_title_is_the_first_line_of_the_first_message(text, title):
    assert summary(message(text), message("second")).title == title


def test_a_long_title_is_cut():
    assert len(summary(message("x" * 500)).title) == TITLE_LENGTH


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([], ("running", None, None)),
        (pause(), ("paused", "step_limit", None)),
        ([pause(), ev.TurnResumed()], ("running", None, None)),
        ([pause(), ev.CancelRequested(None)], ("running", None, None)),
        (ev.TurnEnded("done", None, "verified"), ("idle", "done", "verified")),
        ([ev.TurnEnded("done", None, "verified"), start("next")], ("running", None, None)),
    ],
)
def test_the_status_follows_the_turn(items, expected):
    info = summary(start(), items)
    assert (info.status, info.stop_reason, info.verdict) == expected


def test_a_compaction_shows_until_it_ends_or_fails():
    began, ended = compaction()
    endings = [], reply(), ended, ev.Warned("No.", kind="compaction_failed")
    assert [summary(start(), began, each).compacting for each in endings] == [True, True, False, False]


def test_replies_compactions_and_subagents_add_to_usage_and_cost():
    subagent = ev.ToolResult("c", "delegate", "ok", "", 0, usage=USAGE, cost=4.0)
    info = summary(
        start(), shell(), reply(usage=USAGE, cost=1.0), call(), subagent, compaction("full", USAGE, 2)
    )
    assert (info.usage, info.cost) == (Usage(300, 30), 7.0)


def test_one_unknown_price_makes_the_total_cost_unknown():
    assert summary(start(), reply(cost=None), reply(cost=1.0)).cost is None


def test_a_warning_does_not_make_a_session_the_latest():
    info = summary(wait(1), message("go"), wait(60), ev.Warned("A file changed."))
    assert (info.updated, info.last_seq) == ((EPOCH + wait(1)).isoformat(), 3)


def test_a_reply_does_not_show_as_a_compaction():
    assert not summary(start(), reply()).compacting
