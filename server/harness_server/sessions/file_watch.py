"""Watches a session's project, and records changed instruction files and the watcher's warnings."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.agent.context.updates import ContextUpdater
from harness_server.instructions.place import Place
from harness_server.sessions.log import SessionLog
from harness_server.state import transitions
from harness_server.store.records import Record
from harness_server.workspace.watcher import Change, Watch, Watcher

# An editor's save is often several changes, with the file empty or missing in between.
SETTLE_SECONDS = 0.15


class FileWatch:
    def __init__(self, watcher: Watcher, log: SessionLog, place: Place, updater: ContextUpdater) -> None:
        self._watcher = watcher
        self._log = log
        self._place = place
        self._updater = updater
        self._watch: Watch | None = None
        self._idle = True
        self._user_files = {str(place.home / name) for name in ("AGENTS.md", "AGENTS.override.md")}
        self._extra_files: set[str] = set()
        self._checking: asyncio.Task[None] | None = None
        self._check_again = False
        # The files changed since `take_changes` was last called, and whether each existed then.
        self._existed: dict[str, bool] | None = None
        self._pending_warnings: list[str] = []
        self._seen_warnings: set[str] = set()

    def start(self, folder: Path) -> None:
        instruction_state = self._log.state.instruction_state
        if not self._watch:
            names = (*instruction_state.settings.files, "CLAUDE.local.md")
            self._watch = self._watcher.watch(self._place.root or folder, names, self._changed, self._warn)
            self._watch.set_idle(self._idle)
            self._extra_files = set()
        if (extra := self._user_files | instruction_state.sources.keys()) != self._extra_files:
            self._extra_files = extra
            self._watch.set_extra_files([Path(path) for path in extra])

    def set_idle(self, idle: bool) -> None:
        self._idle = idle
        if self._watch:
            self._watch.set_idle(idle)

    def stop(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None
        if self._checking:
            self._checking.cancel()
            self._checking = None

    async def take_changes(self) -> set[str]:
        """Returns the files that anyone has changed since the last call, up to this moment."""
        if self._watch:
            await self._watch.sync()
        found, self._existed = self._existed or {}, {}
        # A file that came and went has changed nothing.
        return await asyncio.to_thread(
            lambda: {path for path, existed in found.items() if existed or os.path.lexists(path)}
        )

    def _changed(self, changes: Sequence[Change]) -> None:
        for change in changes:
            if self._existed is not None and not change.is_folder:
                self._existed.setdefault(str(change.path), not change.created)
        if self._updater.on_file_changes(changes):
            self._check_soon()

    def _warn(self, message: str) -> None:
        if message not in self._seen_warnings:
            self._seen_warnings.add(message)
            self._pending_warnings.append(message)
            self._check_soon()

    def _check_soon(self) -> None:
        self._check_again = True
        if not self._checking or self._checking.done():
            self._checking = asyncio.create_task(self._check())

    async def _check(self) -> None:
        while self._check_again:
            await asyncio.sleep(SETTLE_SECONDS)
            self._check_again = False
            warnings, self._pending_warnings = self._pending_warnings, []
            records = [Record(ev.Warned(message, kind="watcher")) for message in warnings]
            records += await asyncio.to_thread(self._updater.instruction_changes)
            # If it cannot be written now, the next turn finds the change again.
            with suppress(HarnessError):
                decide = partial(transitions.drop_repeated_warnings, records=records)
                await self._log.write(decide, sync=False)
