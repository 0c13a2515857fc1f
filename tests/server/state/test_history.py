from harness_protocol import events as ev
from harness_protocol.values import Image
from harness_server.providers.outcome import TOKENS_PER_PICTURE
from harness_server.state.history import estimate_tokens, total_tokens
from harness_server.store.values import InstructionSources
from support.folding import compaction, edit, fold, in_turn, record, reply, shell, start, steer

OPENING = record(ev.Instructions((), (), "Rules."), sources=InstructionSources({}, (), settings={}))


def test_the_running_count_of_tokens_equals_a_recount():
    history = fold(OPENING, start(), shell(), edit(), reply("done")).history
    assert history.tokens == total_tokens(history.entries) > 0


def test_text_that_is_not_ascii_takes_more_tokens_for_its_bytes():
    assert estimate_tokens("é" * 100) > estimate_tokens("ee" * 100)


def test_an_image_is_listed_and_has_a_fixed_cost():
    history = fold(start(images=(Image("image/png", "blob"),))).history
    assert (history.image_ids, history.tokens) == ({"blob"}, in_turn().history.tokens + TOKENS_PER_PICTURE)


def test_a_compaction_drops_images_and_the_providers_token_count():
    history = fold(start(images=(Image("image/png", "blob"),)), reply(), compaction()).history
    assert (history.image_ids, history.measured) == (set(), None)


def test_the_opening_instructions_can_be_taken_off_again():
    assert fold(OPENING, start(), reply()).history.without_opening()[0].message.text == "go"


def test_a_history_with_no_opening_instructions_is_left_as_it_is():
    history = in_turn(reply()).history
    assert history.without_opening() == history.entries


def test_compactions_and_overflows_are_counted_until_the_next_reply_or_message():
    three = [compaction("overflow"), compaction("full"), compaction("overflow")]
    histories = [in_turn(three, then).history for then in ([], reply(), steer())]
    assert [(each.passes, each.overflows) for each in histories] == [(3, 2), (0, 0), (0, 0)]
