import msgspec
import pytest

from harness_protocol import events as ev
from harness_protocol.values import PlanStep
from harness_server.state import rewind
from harness_server.store.values import InstructionSources, LoadedSkill, Plan, Restored, StartedJob
from support.folding import (
    Log,
    compaction,
    created,
    end,
    hook,
    message,
    record,
    reply,
    shell,
    start,
    texts,
)


def turn(text, *steps, **meta):
    return [*start(text), *steps, reply(f"re {text}", **meta), end()]


def rewind_to(log, text):
    since = next(each.seq for each in log.state.timeline.standing if each.id == text)
    conversation = rewind.before_turn(log.records, since)
    event = ev.Rewound(text, (), {}, restore="conversation", since=since)
    log.add(stored(record(event, conversation=conversation, restored=Restored("/p"))))
    return len(log.records)


def redo(log, seq):
    event = ev.Redone("", (), {}, rewind=seq)
    conversation = rewind.without_rewind(log.records, seq)
    log.add(stored(record(event, conversation=conversation, restored=Restored("/p", undo=seq))))


def stored(each):
    meta = msgspec.json.decode(msgspec.json.encode(each.meta), type=type(each.meta))
    return msgspec.structs.replace(each, meta=meta)


def beliefs(state):
    known = state.instruction_state
    return msgspec.json.decode(
        msgspec.json.encode(
            [
                (state.history.entries, state.history.tokens, state.pending_notices, state.index_due),
                (state.seen, sorted(state.outdated), state.plan_state.plan, state.plan_state.open),
                (sorted(known.sent), known.files_by_directory, state.session_start),
                (state.skills.sent, state.skills.loaded, state.skills.folders),
            ],
            # A set's order depends on the hash seed.
            order="deterministic",
        )
    )


def instructions(text, directory=None):
    sources = InstructionSources({f"{directory or '/p'}/AGENTS.md": text}, (), directory, {})
    return record(ev.Instructions((), (), text), sources=sources)


def learning(name):
    """Steps that change each kind of thing that the model believes."""
    plan, skill = Plan((PlanStep(name, "pending"),), accepted=True), LoadedSkill(name, f"/skills/{name}")
    return [
        hook("SessionStart", context=name, hook=name, lasting=True),
        record(ev.SkillsListed((name,), 1), skills={name: "digest"}, notice=name),
        shell(seen={"/p/a": name, f"/p/{name}": name}, plan=plan, skill=skill),
        instructions(name, f"/p/{name}"),
        record(ev.FilesChanged((f"/p/{name}",)), notice="changed"),
    ]


@pytest.mark.parametrize("target", ["one", "two", "three"])
def test_a_rewind_and_its_redo_return_all_that_the_model_believed_across_compactions(target):
    log, before = Log(created(), instructions("rules")), {}
    for name in ("one", "two", "three"):
        before[name] = beliefs(log.state)
        log.add(turn(name, learning(name), compaction() if name == "two" else [], native=("x", name)))
        log.add(ev.Warned("between"), record(ev.Warned(""), notice=f"after {name}"))
    last = beliefs(log.state)
    seq = rewind_to(log, target)
    assert beliefs(log.state) == before[target] != last
    redo(log, seq)
    assert beliefs(log.state) == last
    assert [each.number for each in log.state.timeline.standing] == [1, 2, 3]


def test_what_is_true_of_the_world_stays_and_the_model_is_told_again():
    old, new = StartedJob("old", 1, "serve"), StartedJob("new", 2, "watch")
    log = Log(created(), instructions("rules"), turn("one", shell(job=old)))
    log.add(turn("two", shell(job=new, ended_jobs=("old",))), instructions("new rules"))
    log.add(record(ev.SessionConfigured(None, model="test/other", mode="ask"), notice="The mode is ask."))
    log.add(record(ev.Undone("one", (), {}), notice="Undid one."))
    log.add(record(ev.Undone("two", (), {}), notice="Undid two."))
    rewind_to(log, "two")
    state = log.add(start("next"))
    assert (state.model, state.mode, list(state.jobs.open)) == ("test/other", "ask", ["new"])
    assert state.instruction_state.opening == "new rules"
    first, _, _, _, *notices, last = texts(state)
    assert (first, last) == ("rules\n\none", "next")
    expected = ["new rules", "The mode is ask.", "Undid one.", "Job 1 has ended", "Job 2 was started"]
    assert all(words in text for words, text in zip(expected, notices, strict=True))


def test_a_message_that_waited_for_its_turn_goes_with_that_turn():
    log = Log(created(), start("one"), record(message("two"), seen={"/p/attached": "digest"}))
    waited = log.records[-1].event
    log.add(reply("re one"), end(), start("two")[1:], reply(), end())
    rewind_to(log, "two")
    assert (texts(log.state), log.state.seen) == (["one", "re one"], {})
    assert [log.state.timeline.is_rewound(each) for each in (log.records[1].event, waited)] == [False, True]


def test_redo_after_further_turns_and_rewinds_loses_neither_side():
    log = Log(created(), turn("one"), turn("two", native=("x", "old")))
    first = rewind_to(log, "two")
    log.add(turn("three", compaction(), native=("x", "new")))
    second = rewind_to(log, "one")
    assert (texts(log.state), log.state.timeline.standing) == ([], [])
    redo(log, second)
    assert texts(log.state) == ["summary", "re three"]
    redo(log, first)
    assert texts(log.state) == ["one", "re one", "two", "re two", "three", "re three"]
    # The later reply was signed after other messages than those that it now follows.
    assert [bool(each.native) for each in log.state.history.messages[3::2]] == [True, False]
    rewind_to(log, "three")
    assert texts(log.state) == ["one", "re one", "two", "re two"]
