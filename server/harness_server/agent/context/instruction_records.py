"""The `instructions` records: the opening block, a reload, and nested files. Everything here blocks."""

from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from harness_protocol import events as ev
from harness_server.common.file_list import file_list
from harness_server.common.text import clean
from harness_server.instructions import load
from harness_server.instructions.block import Block, with_client_text
from harness_server.instructions.place import Place
from harness_server.providers.conversation import UserMessage
from harness_server.settings.schema import InstructionSettings
from harness_server.state.history import message_tokens
from harness_server.state.instructions import InstructionState
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import InstructionSources

# Kept back from an allowance, for the words that say what did not fit.
NOTICE_TOKENS = 200


def opening(
    place: Place,
    settings: InstructionSettings,
    earlier: InstructionState | None = None,
    given: str | None = None,
) -> Record:
    """With `earlier` it is a reload, which also withdraws the nested files that have changed."""
    block, stale = load.initial_block(place, settings), []
    if given and given.strip():
        block = with_client_text(block, given)
    if earlier:
        nested = {
            path: text for path, text in earlier.sources.copy().items() if path not in earlier.opening_files
        }
        stale = [path for path, text in nested.items() if load.read_source(Path(path)) != text]
    sources = InstructionSources(
        block.sources, block.readable, settings=msgspec.to_builtins(settings), stale=tuple(stale)
    )
    sent = [path for path in stale if earlier and path in earlier.sent]
    notice = f"The earlier text of these instruction files is void: {file_list(sent, place.root)}"
    return _record(block, sources, notice if sent else None)


def nested(
    place: Place,
    known: InstructionState,
    touches: Sequence[Collection[Path]],
    room: int | None,
    warned: Collection[str],
) -> list[Record]:
    """`touches` come most important first. What does not fit in `room` tokens waits for its next touch."""
    sent, found = set(known.sent), []
    for touched in touches:
        for directory, block in load.nested_blocks(place, known.settings, touched, sent, known.sources):
            found.append((directory, block))
            sent.update(block.sources)
    records = [
        Record(ev.Warned(w))
        for _, block in found
        if not block.text
        for w in block.warnings
        if w not in warned
    ]
    blocks = [(directory, block) for directory, block in found if block.text]
    sent, left = set(known.sent), None
    if room is not None and sum(_tokens(block) for _, block in blocks) > room:
        left = room - NOTICE_TOKENS
    while blocks and (left is None or _tokens(blocks[0][1]) <= left):
        directory, block = blocks.pop(0)
        records.append(_nested_record(directory, block))
        sent.update(block.sources)
        left = left and left - _tokens(block)
    if blocks and room and left and left > NOTICE_TOKENS and _tokens(blocks[0][1]) > room - NOTICE_TOKENS:
        # This one could never be sent whole.
        directory, block = blocks.pop(0)
        characters = len(block.text) * (left - NOTICE_TOKENS) // _tokens(block)
        shorter = load.nested_blocks(place, known.settings, [directory], sent, known.sources, characters)
        records += [_nested_record(*each) for each in shorter]
    if blocks:
        names = file_list([next(iter(block.sources)) for _, block in blocks], place.root)
        message = f"For lack of room, these instruction files wait for their next touch: {names}"
        notice = f"There was no room for these instruction files. Read one before you work there: {names}"
        records.append(Record(ev.Warned(message, kind="instructions_deferred"), md.Warned(notice=notice)))
    return records


def _tokens(block: Block) -> int:
    return message_tokens(UserMessage(block.text))


def _nested_record(directory: Path, block: Block) -> Record:
    return _record(block, InstructionSources(block.sources, block.readable, clean(str(directory))))


def _record(block: Block, sources: InstructionSources, notice: str | None = None) -> Record:
    event = ev.Instructions(block.files, block.warnings, block.text)
    return Record(event, md.Instructions(sources=sources, notice=notice))
