"""Shift-Tab, which steps through the modes."""

import asyncio
from contextlib import suppress
from typing import cast

from harness_cli.chat.chat import Chat
from harness_protocol.values import Mode

# `full-access` is left out, so that an extra key press never reaches it.
_NEXT: dict[str, Mode] = {"ask": "sandbox-edit", "sandbox-edit": "plan"}
PAUSE_SECONDS = 0.7


class ModeKey:
    """During a turn, `sandbox-edit` waits for a pause, so that passing it for `plan` allows no call."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._presses = 0
        self._pressed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def press(self) -> None:
        self._presses += 1
        self._pressed.set()
        if not self._task or self._task.done():
            self._task = self._chat.spawn(self._apply())

    async def _apply(self) -> None:
        chat = self._chat
        try:
            # A message that is typed next must run in the new mode.
            async with chat.send_lock:
                await chat.ready.wait()
                session = chat.session
                while self._presses:
                    await session.configure(mode=await self._choose((await session.info()).mode))
        finally:
            self._presses = 0

    async def _choose(self, current: str) -> Mode:
        chat, mode = self._chat, cast(Mode, current)
        while self._presses:
            mode, self._presses = _NEXT.get(mode, "ask"), self._presses - 1
            if mode == "sandbox-edit" and (chat.busy or chat.pending) and not self._presses:
                self._pressed.clear()
                chat.footer.show_hint("sandbox-edit, or shift+tab again for plan", PAUSE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._pressed.wait(), PAUSE_SECONDS)
                chat.footer.show_hint("", 0)
        return mode
