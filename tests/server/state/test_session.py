import pytest

from harness_protocol import events as ev
from harness_protocol.values import Check, Image, Limits, RecordedReply, Restrictions, Usage
from harness_server.providers.conversation import Call, CallResult, NativeBlocks
from harness_server.state.session import SessionState
from harness_server.store.values import Checkout, Location, Origin, StoredEnv
from support.folding import (
    WORKTREE,
    Log,
    answer,
    approval,
    call,
    check,
    compaction,
    created,
    delegated,
    edit,
    end,
    fold,
    hook,
    in_turn,
    merge_call,
    message,
    nudge,
    pause,
    record,
    reply,
    result,
    saved,
    shell,
    start,
    steer,
    texts,
    through_snapshot,
    undone,
    wait,
)

MAIN, OTHER = Location(1, "main"), Location(1, "other")
ON_MAIN = [record(message("go"), location=MAIN), start()[1:]]
MODE_NOTICE = record(ev.SessionConfigured(None, mode="ask"), notice="Mode.")
READ = shell(seen={"/p/a": "old"})


def moved(**meta):
    return record(ev.SessionConfigured(None, folder="/q"), root="/q", **meta)


def test_a_session_starts_idle_with_what_it_was_created_with():
    given = {
        "effort": "low",
        "bare": True,
        "limits": Limits(steps=5),
        "checks": (Check("tests", "make"),),
        "instructions": "Be brief.",
        "restrictions": Restrictions(confined=True),
        "agent": "external",
    }
    state = Log(created("/p/sub", "ask", given, prompt_id="prompt")).state
    assert {name: getattr(state, name) for name in given} == given
    assert (state.folder, state.root, state.project) == ("/p/sub", "/p", "/p")
    assert (state.model, state.mode, state.prompt_id, state.has_work) == ("test/m", "ask", "prompt", False)


def test_a_session_in_a_worktree_works_there_and_belongs_to_the_project():
    state = Log(created("/p/sub", checkout=WORKTREE)).state
    assert (state.folder, state.root, state.project) == ("/tree/sub", "/tree", "/p")


def test_a_session_keeps_the_environment_that_it_was_created_with():
    env = StoredEnv({"A": "1"}, ("KEY",))
    assert Log(created(env=env), ev.SessionConfigured(None, mode="ask")).state.env == env


def test_configuring_changes_only_what_it_names():
    env = StoredEnv({"A": "1"}, ())
    first = record(ev.SessionConfigured(None, model="test/big", effort="high"), env=env)
    state = fold(first, ev.SessionConfigured(None, mode="ask"))
    assert (state.model, state.effort, state.env, state.mode) == ("test/big", "high", env, "ask")


def test_a_fork_of_a_subagent_has_no_parent():
    log = Log(created(origin=Origin("parent", "c")))
    assert log.state.parent_id == "parent"
    assert log.add(ev.SessionForked("original", None)).parent_id is None


def test_known_paths_follow_a_project_that_moves():
    state = in_turn(READ, edit(), merge_call(), moved())
    assert (state.folder, state.root, state.project) == ("/q", "/q", "/q")
    assert set(state.seen) == state.turn.check_state.changed == {"/q/a"}
    assert state.file_changes.net(None) == [("/q/a", "0", "1")]
    assert state.turn.calls["merge"].checkout.origin == "/q"


def test_a_session_stays_in_its_worktree_when_the_project_moves():
    checkout = Checkout("/tree", "/q", "/tree/sub", "/tree")
    state = Log(created(checkout=WORKTREE), moved(checkout=checkout)).state
    assert (state.root, state.project, state.checkout) == ("/tree", "/q", checkout)


@pytest.mark.parametrize(
    ("reason", "needs_resume"), [("awaiting_human", False), ("awaiting_child", False), ("step_limit", True)]
)
def test_a_paused_turn_has_no_work_and_needs_a_resume_unless_it_is_waiting(reason, needs_resume):
    state = in_turn(pause(reason))
    assert (state.has_work, state.needs_resume) == (False, needs_resume)


@pytest.mark.parametrize(("mode", "effective"), [("full-access", "ask"), ("read-only", "read-only")])
def test_a_careful_message_tightens_the_mode_until_its_turn_ends(mode, effective):
    log = Log(created(mode=mode), start(careful=True), steer())
    assert log.state.effective_mode == effective
    assert log.add(end()).effective_mode == mode


def test_a_message_reaches_the_model_only_when_it_is_delivered():
    state = in_turn(message("later"), message("now", "steer"))
    assert (texts(state), list(state.inbox)) == (["go"], ["later", "now"])
    assert [each.text for each in state.steering] == ["now"]


def test_a_withdrawn_message_leaves_the_inbox():
    assert in_turn(message("later"), ev.MessageWithdrawn("later")).inbox == {}


def test_the_model_gets_a_slash_commands_prompt_in_place_of_its_text():
    assert texts(fold(start("/review", prompt="Review the diff."))) == ["Review the diff."]


def test_a_reply_is_followed_by_its_calls_results_under_the_providers_ids():
    request = record(call(), wire_id="wire", fault="bad JSON")
    _, made, outcome = in_turn(reply(), request, result(status="denied")).history.messages
    assert made.calls == (Call("wire", "shell", {"command": "make"}, "bad JSON"),)
    assert outcome == CallResult("wire", "out", failed=True)


def test_a_wrapped_mcp_call_runs_under_its_real_name_and_is_resent_as_the_model_wrote_it():
    state = in_turn(reply(), record(call(tool="mcp__db__query"), wrapper={"tool": "query"}))
    assert state.turn.calls["c"].request.tool == "mcp__db__query"
    assert state.history.messages[-1].calls == (Call("c", "mcp", {"tool": "query"}),)


def test_a_reply_keeps_its_providers_own_blocks():
    state = in_turn(reply(native=("test/m", "[]")))
    assert state.history.messages[-1].native == NativeBlocks("test/m", "[]")


def test_each_reply_uses_up_one_recorded_reply():
    replies = (RecordedReply("one"), RecordedReply("two"))
    assert Log(created(replies=replies), start(), reply()).state.replies == replies[1:]


def test_the_providers_token_count_is_kept_and_an_estimate_is_not():
    state = in_turn(reply(usage=Usage(500)), reply(usage=Usage(900, estimated=True)))
    assert state.history.measured == (500, in_turn().history.tokens)


def test_a_notice_waits_while_a_request_may_be_in_flight():
    assert texts(in_turn(MODE_NOTICE, reply("done"))) == ["go", "done"]


def test_a_notice_comes_after_the_whole_batch_of_results():
    state = in_turn(reply(), call("a"), call("b"), MODE_NOTICE, result("a"), nudge("write_set"), result("b"))
    assert texts(state)[2:] == ["out", "out", "<harness>Mode.</harness>"]


def test_a_notice_between_turns_comes_before_the_next_message():
    state = in_turn(reply("done"), end(), MODE_NOTICE, start("next"))
    assert texts(state)[2:] == ["<harness>Mode.</harness>", "next"]


BEFORE_A_REQUEST = [
    ev.NotesLoaded((), 0),
    ev.SkillsListed((), 0),
    ev.FilesChanged(()),
    hook("SessionStart"),
    ev.TurnResumed(),
    nudge("looping"),
    ev.PlanUpdated((), False),
    record(ev.Warned("Moved."), location=OTHER),
]


@pytest.mark.parametrize("event", [*BEFORE_A_REQUEST, ev.Warned("Later.", kind="instructions_deferred")])
def test_a_notice_is_sent_at_an_event_that_precedes_a_request(event):
    assert texts(in_turn(MODE_NOTICE, event)) == ["go", "<harness>Mode.</harness>"]


@pytest.mark.parametrize("event", BEFORE_A_REQUEST)
def test_a_notice_is_not_sent_once_the_model_has_answered(event):
    assert texts(in_turn(reply("done"), MODE_NOTICE, event)) == ["go", "done"]


def test_a_compaction_replaces_the_history():
    state = in_turn(shell(), compaction())
    assert (texts(state), state.compacting) == (["summary"], None)


def test_a_compaction_is_work_until_it_fails():
    log = Log(created(), ev.CompactionStarted("request"))
    assert log.state.has_work
    assert not log.add(ev.Warned("No.", kind="compaction_failed")).has_work


def test_a_compaction_keeps_pending_notices_but_not_those_that_are_sent_afresh():
    listed = [record(event((), 0), notice="List.") for event in (ev.NotesLoaded, ev.SkillsListed)]
    state = fold(listed, MODE_NOTICE, compaction(), start())
    assert texts(state) == ["summary", "<harness>Mode.</harness>", "go"]


@pytest.mark.parametrize("event", [ev.NotesLoaded((), 0), reply()])
def test_the_index_of_notes_is_due_at_the_start_and_after_a_compaction(event):
    found = [in_turn(items).index_due for items in ([], event, [event, compaction()])]
    assert found == [True, False, True]


@pytest.mark.parametrize("change", [ev.FilesChanged(("/p/a",)), undone("/p/a"), shell(changed=("/p/a",))])
def test_a_file_that_the_model_knows_has_changed_is_outdated(change):
    assert in_turn(READ, change).outdated == {"/p/a"}


@pytest.mark.parametrize("again", [shell(seen={"/p/a": "new"}), record(message("see"), seen={"/p/a": "new"})])
def test_reading_or_attaching_a_file_brings_it_up_to_date(again):
    state = in_turn(READ, ev.FilesChanged(("/p/a",)), again)
    assert (state.seen, state.outdated) == ({"/p/a": "new"}, set())


def test_a_file_that_a_hook_formats_counts_as_seen():
    assert in_turn(READ, hook("PostToolUse", seen={"/p/a": "new"})).seen == {"/p/a": "new"}


@pytest.mark.parametrize("change", [edit(), shell(unsaved=True)])
def test_the_last_edit_is_the_models_own_and_in_the_project(change):
    log = Log(created(), start(), change)
    seq = len(log.records)
    others = [edit("/elsewhere/a"), check(wrote=["/p/a"]), hook("Stop", saved=saved("/p/a"))]
    assert log.add(others).last_edit == seq


@pytest.mark.parametrize("item", [shell(location=OTHER), [end(), record(message("next"), location=OTHER)]])
def test_the_turns_own_branch_switch_or_a_new_turn_moves_the_location(item):
    assert fold(ON_MAIN, item).location == OTHER


@pytest.mark.parametrize("item", [pause(location=OTHER), record(message("now", "steer"), location=OTHER)])
def test_a_pause_or_a_message_within_a_turn_does_not_accept_another_location(item):
    assert fold(ON_MAIN, item).location == MAIN


def test_folding_through_a_snapshot_at_any_point_equals_folding_at_once():
    log = Log(created(origin=Origin("parent", "c")), start(images=(Image("image/png", "blob"),)), READ)
    log.add(edit(), reply(), check(passed=False), nudge("checks", notice="Fix it."), compaction())
    log.add(delegated(checkout=WORKTREE), merge_call(), approval("merge"), pause("awaiting_human"), wait(5))
    log.add(answer("allow", "merge"), ev.TurnResumed(), result("merge"), reply("done"), end(), undone("/p/a"))
    at_once = SessionState().fold(log.records)
    for cut in range(len(log.records)):
        assert through_snapshot(SessionState().fold(log.records[:cut])).fold(log.records[cut:]) == at_once
