"""Handlers for the editors that take part in reads and writes."""

import asyncio
import os

from harness_protocol import methods as m
from harness_protocol import results as r
from harness_protocol.editors import AttachEditor, EditorAnswer
from harness_protocol.errors import InvalidParams
from harness_server.api.caller import Caller, handles
from harness_server.common.text import clean
from harness_server.workspace.editors import Attachment, Editor


@handles(m.EDITOR_ATTACH)
async def attach(caller: Caller, params: AttachEditor) -> r.Done:
    if bad := [path for path in params.paths if not os.path.isabs(path) or "\0" in path]:
        raise InvalidParams(f"`paths` must be absolute paths on the daemon's machine, and {bad[0]!r} is not.")
    session_id = params.session_id and (await caller.services.store.info(params.session_id)).session_id
    paths = await asyncio.to_thread(lambda: frozenset(clean(os.path.realpath(p)) for p in params.paths))
    caller.editor = caller.editor or Editor(caller.actor.client, caller.sink.notify)
    caller.services.editors.attach(caller.editor, session_id, Attachment(paths, frozenset(params.actions)))
    return r.Done()


@handles(m.EDITOR_ANSWER)
async def answer(caller: Caller, params: EditorAnswer) -> r.Done:
    if not caller.editor:
        raise InvalidParams("This connection has no editor. Call `editor/attach` first.")
    caller.editor.take(params)
    return r.Done()
