from harness_protocol import events as ev
from harness_server.store.values import InstructionSources
from support.folding import compaction, fold, record, reply, shell, start, steer, texts

ROOT, NESTED = "/p/AGENTS.md", "/p/sub/AGENTS.md"


def opening(text="Rules.", files=(ROOT,), readable=(), stale=()):
    sources = InstructionSources(dict.fromkeys(files, text), readable, settings={}, stale=stale)
    return record(ev.Instructions((), (), text), sources=sources)


def nested():
    return record(ev.Instructions((), (), "Nested."), sources=InstructionSources({NESTED: "n"}, (), "/p/sub"))


def after_opening(*items):
    return fold(opening(), start(), *items)


def test_the_opening_instructions_start_the_first_message():
    assert texts(after_opening(steer())) == ["Rules.\n\ngo", "also"]


def test_a_subfolders_instructions_are_sent_at_once():
    state = after_opening(nested())
    assert (texts(state)[-1], state.instruction_state.sent) == ("Nested.", {ROOT, NESTED})


def test_touched_paths_are_kept_until_the_next_reply():
    touching = [shell(touched=("/p/lib/a",)), nested()]
    assert after_opening(touching).instruction_state.touched == {"/p/lib/a", "/p/sub"}
    assert after_opening(touching, reply()).instruction_state.touched == set()


def test_a_reload_is_appended_and_leaves_the_first_message_alone():
    first, reload, _ = texts(after_opening(opening("New rules."), steer()))
    assert (first, reload.endswith("</harness>\n\nNew rules.")) == ("Rules.\n\ngo", True)


def test_a_reload_that_changes_nothing_sends_nothing():
    assert texts(after_opening(opening(), steer()))[1:] == ["also"]


def test_a_reload_that_finds_no_files_says_so():
    state = after_opening(opening("", files=()), steer())
    assert texts(state)[1].endswith("There are none now.")
    assert (state.instruction_state.sent, state.instruction_state.sources) == (set(), {})


def test_a_reload_keeps_nested_files_that_have_not_changed():
    state = after_opening(nested(), opening()).instruction_state
    assert (state.sent, state.to_resend) == ({ROOT, NESTED}, set())


def test_a_nested_file_that_changed_is_resent_after_a_reload():
    reloaded = [nested(), opening(stale=(NESTED,))]
    state = after_opening(reloaded).instruction_state
    assert (state.sent, state.to_resend) == ({ROOT}, {"/p/sub"})
    assert after_opening(reloaded, nested()).instruction_state.to_resend == set()


def test_a_compaction_opens_with_the_latest_instructions_and_drops_nested_ones():
    state = after_opening(nested(), opening("New rules."), compaction(), steer())
    assert (texts(state), state.instruction_state.sent) == (["New rules.\n\nsummary", "also"], {ROOT})


def test_a_warning_about_a_changed_file_is_remembered_until_a_reload():
    warning = record(ev.Warned("Changed."), changed=(ROOT,))
    assert after_opening(warning).instruction_state.changed == {ROOT}
    assert after_opening(warning, opening()).instruction_state.changed == set()


def test_a_file_that_was_cut_for_size_is_readable():
    assert fold(opening(readable=(ROOT,))).instruction_state.readable == {ROOT}
