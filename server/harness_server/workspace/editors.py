"""The editors that are attached to the daemon, and the requests that wait for their answers."""

import asyncio
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

import msgspec
from msgspec import Struct, field

from harness_protocol.editors import (
    MAX_PATHS,
    SECONDS_TO_ANSWER,
    EditorAction,
    EditorAnswer,
    EditorRequest,
    EditorWrite,
)

MAX_REQUEST_CHARACTERS = 100_000
# For one write, so that a huge one cannot overflow an editor's connection.
MAX_REQUESTS = 20

Notify = Callable[[str, bytes], None]


class Attachment(Struct, frozen=True):
    # Real paths.
    paths: frozenset[str]
    actions: frozenset[str]


class Editor(Struct, eq=False):
    """One connection's attachments, by session. The one under None is for all sessions."""

    name: str
    notify: Notify
    attachments: dict[str | None, Attachment] = field(default_factory=dict)
    waiting: dict[str, asyncio.Future[EditorAnswer]] = field(default_factory=dict)
    # It has let a request time out, so nothing waits for it until it answers one.
    is_hung: bool = False

    def take(self, answer: EditorAnswer) -> None:
        self.is_hung = False
        if future := self.waiting.pop(answer.request_id, None):
            future.set_result(answer)


class Answers(Struct, frozen=True):
    # With the name of the editor that gave each.
    given: list[tuple[str, EditorAnswer]] = field(default_factory=list)
    # The names of the editors that did not answer in time.
    missing: list[str] = field(default_factory=list)


class Editors:
    def __init__(self) -> None:
        self._attached: set[Editor] = set()

    def attach(self, editor: Editor, session_id: str | None, attachment: Attachment) -> None:
        editor.attachments[session_id] = attachment
        if not attachment.paths:
            del editor.attachments[session_id]
        self._attached.add(editor)

    def leave(self, editor: Editor) -> None:
        self._attached.discard(editor)
        for request_id in list(editor.waiting):
            editor.take(EditorAnswer(request_id))

    def any_for(self, session_ids: Collection[str]) -> bool:
        return any(key is None or key in session_ids for each in self._attached for key in each.attachments)

    def ask(
        self,
        action: EditorAction,
        session_ids: Sequence[str],
        paths: Collection[str],
        writes: Sequence[EditorWrite] = (),
    ) -> asyncio.Task[Answers]:
        """Sends a request now to each editor that has some of `paths`, for the first of `session_ids`."""
        sent = [
            each for editor in self._attached for each in _send(editor, action, session_ids, paths, writes)
        ]
        return asyncio.create_task(_collect(sent))

    async def save(self, session_ids: Sequence[str], paths: Collection[str]) -> Answers:
        """Asks one editor at a time, since two that save one file at once would overwrite each other."""
        answers = Answers()
        for editor in list(self._attached):
            if editor in self._attached:
                own = await _collect(list(_send(editor, "save", session_ids, paths)))
                answers.given.extend(own.given)
                answers.missing.extend(own.missing)
        return answers


_Sent = tuple[Editor, str, asyncio.Future[EditorAnswer]]


def _send(
    editor: Editor,
    action: EditorAction,
    session_ids: Sequence[str],
    paths: Collection[str],
    writes: Sequence[EditorWrite] = (),
) -> Iterator[_Sent]:
    attachments = (editor.attachments.get(key) for key in (None, *session_ids))
    own = {path for each in attachments if each and action in each.actions for path in each.paths}
    for batch in islice(_batches(_overlap(paths, own)), MAX_REQUESTS):
        texts = tuple(each for each in writes if each.path in batch)
        request = EditorRequest(secrets.token_hex(8), action, session_ids[0], batch, texts)
        future = editor.waiting[request.request_id] = asyncio.Future()
        editor.notify("editor/request", msgspec.json.encode(request))
        yield editor, request.request_id, future


async def _collect(sent: Sequence[_Sent]) -> Answers:
    try:
        if awaited := [future for editor, _, future in sent if not editor.is_hung]:
            await asyncio.wait(awaited, timeout=SECONDS_TO_ANSWER)
    finally:
        for editor, request_id, _ in sent:
            editor.waiting.pop(request_id, None)
    answers = Answers()
    for editor, _, future in sent:
        if future.done():
            answers.given.append((editor.name, future.result()))
        else:
            editor.is_hung = True
            answers.missing.append(editor.name)
    return answers


def _overlap(wanted: Collection[str], own: Collection[str]) -> list[str]:
    """Lists the paths of either set that are at or below one of the other's."""
    found: set[str] = set()
    for inner, outer in ((wanted, own), (own, wanted)):
        folders = tuple(f"{path.rstrip('/')}/" for path in outer)
        found.update(path for path in inner if f"{path}/".startswith(folders))
    return sorted(found)


def _batches(paths: Sequence[str]) -> Iterator[list[str]]:
    """Splits paths into lists that each fit in a frame."""
    batch, size = list[str](), 0
    for path in paths:
        if len(batch) == MAX_PATHS or size > MAX_REQUEST_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(path)
        size += len(path)
    if batch:
        yield batch
