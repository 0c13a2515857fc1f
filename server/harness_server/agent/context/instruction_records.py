"""Builds the records that send instruction files (AGENTS.md) to the model. Does blocking I/O throughout."""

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

# Tokens reserved for the notice that lists the instruction files that did not fit.
NOTICE_TOKENS = 200


def opening(
    place: Place,
    settings: InstructionSettings,
    earlier: InstructionState | None = None,
    given: str | None = None,
) -> Record:
    """Builds the record of a session's opening instructions. With `earlier`, reloads them.

    A reload also withdraws the nested files that have changed. `given` is extra text from the client.
    """
    block, stale = load.initial_block(place, settings), []
    if given and given.strip():
        block = with_client_text(block, given)
    if earlier:
        nested = (each for each in earlier.sources.copy().items() if each[0] not in earlier.opening_files)
        stale = [path for path, text in nested if load.read_source(Path(path)) != text]
    stored = msgspec.to_builtins(settings)
    sources = InstructionSources(block.sources, block.readable, settings=stored, stale=tuple(stale))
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
    """Builds the records that send the instruction files and rules for what the model has touched.

    `touches` are in order of priority. A file that does not fit in `room` tokens waits for the next touch.
    """
    sent, blocks, records = set(known.sent), [], []
    for touched in touches:
        for directory, block in load.nested_blocks(place, known.settings, touched, sent, known.sources):
            sent.update(block.sources)
            if block.text:
                blocks.append((directory, block))
            else:
                records += [Record(ev.Warned(each)) for each in block.warnings if each not in warned]
    sent, left = set(known.sent), None
    if room is not None and sum(_tokens(block) for _, block in blocks) > room:
        left = room - NOTICE_TOKENS
    while blocks and (left is None or _tokens(blocks[0][1]) <= left):
        directory, block = blocks.pop(0)
        records.append(_nested_record(directory, block))
        sent.update(block.sources)
        left = left and left - _tokens(block)
    if blocks and room and left and left > NOTICE_TOKENS and _tokens(blocks[0][1]) > room - NOTICE_TOKENS:
        # This file would never fit whole, so it is sent shortened.
        directory, block = blocks.pop(0)
        characters = len(block.text) * (left - NOTICE_TOKENS) // _tokens(block)
        shorter = load.nested_blocks(place, known.settings, [directory], sent, known.sources, characters)
        records += [_nested_record(*each) for each in shorter if each[1].text]
        sent.update(*(block.sources for _, block in shorter))
        blocks = [each for each in blocks if not each[1].sources.keys() <= sent]
    if blocks:
        names = file_list([next(iter(block.sources)) for _, block in blocks], place.root)
        message = f"For lack of room, these instruction files wait until their folder is next used: {names}"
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
