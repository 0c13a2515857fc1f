"""Carries out the daemon's `save` and `reload` requests for one session of an editor."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable

from harness import Client, SessionInfo
from harness.editor_requests import attach_editor
from harness_acp.buffers import Buffers, Outcome
from harness_protocol.editors import SECONDS_TO_ANSWER, AttachEditor, EditorRequest

# The most files that one request reads from the editor, which may open each.
MAX_FILES = 100
_SECONDS = SECONDS_TO_ANSWER - 0.5
# How long an editor that answers nothing is left alone, so that it does not slow every call.
_SILENT_SECONDS = 30


class OpenFiles:
    def __init__(
        self,
        buffers: Buffers,
        client: Client,
        info: SessionInfo,
        folder: str,
        note: Callable[[str], Awaitable[None]],
    ) -> None:
        """`folder` is the editor's path for the session's folder."""
        self._buffers, self._client, self._info, self._folder, self._note = (
            buffers,
            client,
            info,
            folder,
            note,
        )
        # ACP cannot list open files, so a folder stands for those that were used or attached. Newest last.
        self._used: dict[str, None] = {}
        self._remarks: dict[str, Outcome] = {}
        self._listener: asyncio.Task[None] | None = None
        self._silent_until = 0.0
        self._lock = asyncio.Lock()

    async def attach(self) -> None:
        if not self._listener or self._listener.done():
            attachment = AttachEditor(("/",), session_id=self._info.session_id)
            self._listener = await attach_editor(self._client, attachment, self.handle)

    async def before_prompt(self, attached: Iterable[str]) -> None:
        """Saves the prompt's files. An editor that ignored requests between prompts is asked again."""
        self._silent_until = 0
        await self.attach()
        await self._sync([os.path.join(self._folder, path) for path in attached], reload=False)

    async def handle(self, request: EditorRequest) -> list[str]:
        paths = [found for path in request.paths if (found := self._editor_path(path))]
        folders = tuple(f"{path.rstrip('/')}/" for path in paths)
        below = [path for path in reversed(self._used) if path.startswith(folders)]
        # Files that the editor has had come first, in case there are too many.
        paths.sort(key=lambda path: path not in self._used)
        unsaved = await self._sync([*paths, *below], reload=request.action == "reload")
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
        if outcome.remark and outcome != self._remarks.get(path):
            kept = f" What the disk had is in {outcome.copy}." if outcome.copy else ""
            await self._note(outcome.remark.format(name=path.removeprefix(f"{self._folder}/")) + kept)
        self._remarks[path] = outcome


def _rebase(path: str, old: str | None, new: str | None) -> str | None:
    """Moves a path from one folder to another. Returns None if it is not in `old`."""
    return new + path.removeprefix(old) if old and new and f"{path}/".startswith(f"{old}/") else None
