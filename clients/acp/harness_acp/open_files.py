"""Carries out the daemon's `save` and `reload` requests for one session of an editor."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable

from acp import schema as acp

from harness import Client, SessionInfo
from harness_acp.buffers import Buffers, Outcome
from harness_acp.disk import DiskFile
from harness_acp.markdown import inline_code
from harness_protocol.editors import SECONDS_TO_ANSWER, EditorRequest

# The most files that one request reads from the editor, which may open each.
MAX_FILES = 100
_SECONDS = SECONDS_TO_ANSWER - 0.5
# How long an editor that answers nothing is left alone, so that it does not slow every call.
_SILENT_SECONDS = 30

# Asks a question about a diff, with labels for yes and no. Returns None if it is dismissed.
Confirm = Callable[[str, str, str, acp.FileEditToolCallContent], Awaitable[bool | None]]


class OpenFiles:
    def __init__(
        self,
        buffers: Buffers,
        client: Client,
        info: SessionInfo,
        folder: str,
        note: Callable[[str], Awaitable[None]],
        confirm: Confirm,
    ) -> None:
        """`folder` is the editor's path for the session's folder."""
        self._buffers, self._client, self._info, self._folder = buffers, client, info, folder
        self._note, self._confirm = note, confirm
        # The questions whether to save a buffer, by path. Each is asked once in a prompt.
        self._questions: dict[str, asyncio.Task[bool | None]] = {}
        # ACP cannot list open files, so a folder stands for those that were used or attached. Newest last.
        self._used: dict[str, None] = {}
        self._remarks: dict[str, Outcome] = {}
        self._listener: asyncio.Task[None] | None = None
        self._silent_until = 0.0
        self._lock = asyncio.Lock()

    async def attach(self) -> None:
        if not self._listener or self._listener.done():
            session_id = self._info.session_id
            self._listener = await self._client.attach_editor(["/"], self.handle, session_id=session_id)

    async def before_prompt(self, attached: Iterable[str]) -> bool:
        """Saves the prompt's files. Returns False if the user dismissed a question about one."""
        # An editor may have ignored requests between prompts.
        self._silent_until = 0
        self.drop_questions()
        await self.attach()
        await self._sync([os.path.join(self._folder, path) for path in attached], reload=False)
        answers = await asyncio.gather(*self._questions.values(), return_exceptions=True)
        return all(isinstance(each, bool) for each in answers)

    def drop_questions(self) -> None:
        while self._questions:
            self._questions.popitem()[1].cancel()

    async def handle(self, request: EditorRequest) -> list[str]:
        paths = [found for path in request.paths if (found := self._editor_path(path))]
        folders = tuple(f"{path.rstrip('/')}/" for path in paths)
        below = [path for path in reversed(self._used) if path.startswith(folders)]
        # Files that the editor has had come first, in case there are too many.
        paths.sort(key=lambda path: path not in self._used)
        deadline = time.monotonic() + _SECONDS
        unsaved = await self._sync([*paths, *below], reload=request.action == "reload")
        if asked := {path: self._questions[path] for path in unsaved if path in self._questions}:
            waiting = [task for task in asked.values() if not task.done()]
            done = (await asyncio.wait(waiting, timeout=deadline - time.monotonic()))[0] if waiting else ()
            saved = [path for path, task in asked.items() if task in done and _is_yes(task)]
            unsaved = [path for path in unsaved if path not in saved]
        return [_rebase(path, self._folder, self._info.folder) or path for path in unsaved]

    def _editor_path(self, path: str) -> str | None:
        if found := _rebase(path, self._info.folder, self._folder):
            return found
        # A remote daemon's other files, such as a worktree's, are not on this machine.
        return None if self._client.is_remote else path

    async def _sync(self, paths: list[str], *, reload: bool) -> list[str]:
        paths = [path for path in dict.fromkeys(paths) if not os.path.isdir(path)][:MAX_FILES]
        if not paths or time.monotonic() < self._silent_until:
            return [path for path in paths if self._buffers.is_writing(path)]
        for path in () if reload else reversed(paths):
            self._used.pop(path, None)
            self._used[path] = None
        async with self._lock:
            session_id = self._info.session_id
            tasks = {
                path: asyncio.create_task(self._buffers.sync(session_id, path, reload=reload))
                for path in paths
            }
            done, late = await asyncio.wait(tasks.values(), timeout=_SECONDS)
            for task in late:
                task.cancel()
        unsaved = [path for path, task in tasks.items() if task in late and self._buffers.is_writing(path)]
        if late:
            self._silent_until = 0 if done or unsaved else time.monotonic() + _SILENT_SECONDS
            await self._note("The editor did not answer in time, so its buffers may differ from the disk.")
        for path, task in tasks.items():
            if task in done:
                await self._report(path, outcome := task.result())
                unsaved += [path] if outcome.unsaved else []
        return unsaved

    async def _report(self, path: str, outcome: Outcome) -> None:
        if outcome.undecided:
            if path not in self._questions:
                self._questions[path] = asyncio.create_task(self._offer_to_save(path, *outcome.undecided))
        elif outcome.remark and outcome != self._remarks.get(path):
            kept = f" What the disk had is in {outcome.copy}." if outcome.copy else ""
            await self._note(outcome.remark.format(name=path.removeprefix(f"{self._folder}/")) + kept)
        self._remarks[path] = outcome

    async def _offer_to_save(self, path: str, text: str, file: DiskFile) -> bool | None:
        """Returns whether the buffer was saved, or None if the question was dismissed."""
        name = inline_code(path.removeprefix(f"{self._folder}/"))
        question = f"Save the editor's text of {name} over the disk's, which may be newer"
        diff = acp.FileEditToolCallContent(path=path, old_text=file.text, new_text=text)
        if not (answer := await self._confirm(question, "Save it", "Leave both", diff)):
            return answer
        self._buffers.set_base(path, file)
        return not await self._sync([path], reload=False)


def _is_yes(question: asyncio.Task[bool | None]) -> bool:
    return not (question.cancelled() or question.exception()) and bool(question.result())


def _rebase(path: str, old: str | None, new: str | None) -> str | None:
    """Moves a path from one folder to another. Returns None if it is not in `old`."""
    return new + path.removeprefix(old) if old and new and f"{path}/".startswith(f"{old}/") else None
