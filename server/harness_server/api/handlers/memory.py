"""Handlers for a project's notes, and for searching its past sessions."""

import asyncio
import os
from pathlib import Path

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_protocol.values import Note, NoteInfo
from harness_server.api.caller import Caller, handles
from harness_server.memory import Memory, first_line, note_name, prepare_note_text
from harness_server.redaction import Redactor
from harness_server.sessions.environment import checked


@handles(m.MEMORY_LIST)
async def list_notes(caller: Caller, params: p.InFolder) -> r.NoteList:
    memory = await _memory(caller, params.folder)
    notes = await memory.notes.all(memory.root)
    return r.NoteList(memory.root, [NoteInfo(note.name, first_line(note), note.updated) for note in notes])


@handles(m.MEMORY_GET)
async def get(caller: Caller, params: p.NamedNote) -> Note:
    return await asyncio.to_thread((await _memory(caller, params.folder)).find, note_name(params.name))


@handles(m.MEMORY_SET)
async def set_note(caller: Caller, params: p.SetNote) -> Note:
    memory = await _memory(caller, params.folder)
    name, env = note_name(params.name), checked(params.env or {})
    redactor = await asyncio.to_thread(_redactor, caller, memory, env)
    text = await asyncio.to_thread(prepare_note_text, params.name, params.text, redactor)
    note = await memory.notes.swap(memory.root, name, params.version, text)
    assert note
    return note


@handles(m.MEMORY_DELETE)
async def delete(caller: Caller, params: p.DeleteNote) -> r.Done:
    memory = await _memory(caller, params.folder)
    note = await asyncio.to_thread(memory.find, note_name(params.name))
    await memory.notes.swap(memory.root, note.name, params.version or note.version, None)
    return r.Done()


@handles(m.MEMORY_SEARCH)
async def search(caller: Caller, params: p.SearchMemory) -> r.HitList:
    memory = await _memory(caller, params.folder)
    redactor = await asyncio.to_thread(_redactor, caller, memory, {})
    return r.HitList(await memory.search(params.query, redactor))


async def _memory(caller: Caller, folder: str) -> Memory:
    services, store = caller.services, caller.services.store
    try:
        place = await asyncio.to_thread(services.locate, folder, services.settings.last_good().instructions)
    except InvalidParams:
        # The notes of a project that was moved or removed can still be read and deleted.
        if not await store.notes.all(root := os.path.normpath(folder)):
            raise
    else:
        root = str(place.root)
    return Memory(root, store.notes, store.search_index)


def _redactor(caller: Caller, memory: Memory, env: dict[str, str]) -> Redactor:
    """Builds a project's redactor, in a thread. Raises if the settings are broken: a pattern may be lost."""
    settings = caller.services.settings.load().settings
    values = caller.services.own_secrets(settings, env)
    files = caller.services.secret_files.for_root(Path(memory.root), caller.services.home.state)
    redactor = Redactor(env, values, settings.secrets.variables, settings.secrets.patterns, files=[files])
    redactor.refresh()
    return redactor
