"""Sends a session's updates to the editor, and holds back those that it would drop."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from acp import Client as Editor
from acp import schema as acp

from harness_acp.markdown import blockquote
from harness_acp.quirks import Quirks
from harness_acp.transcript import Update

# The updates that make up the conversation. The others set state, which editors take at any time.
_CONVERSATION = (
    acp.UserMessageChunk,
    acp.AgentMessageChunk,
    acp.AgentThoughtChunk,
    acp.ToolCallStart,
    acp.ToolCallProgress,
    acp.AgentPlanUpdate,
)


class Outbox:
    def __init__(self, editor: Editor, session_id: str, quirks: Quirks) -> None:
        self._editor, self._session_id, self._quirks = editor, session_id, quirks
        self._missed: deque[Update] = deque()
        # What was sent between prompts to an editor that is not known to show it: since the last, and before.
        self._unprompted: list[Update] = []
        self._repeatable: list[Update] = []
        self._prompts = 0
        # Whether the conversation has grown since the editor's last prompt began.
        self.has_shown = False

    async def send(self, update: Update) -> None:
        if not isinstance(update, _CONVERSATION) or self._quirks.shows_unprompted_updates:
            await self.send_now(update)
        elif self._prompts and not self._missed:
            await self.send_now(_as_agent_text(update) if self._quirks.needs_open_prompt else update)
        else:
            # An update with no status is a running command's output, which its result replaces.
            if not isinstance(update, acp.ToolCallProgress) or update.status:
                kept = self._missed if self._quirks.needs_open_prompt else self._unprompted
                kept.append(_as_agent_text(update))
            if not self._quirks.needs_open_prompt:
                await self.send_now(update)

    async def repeat(self) -> None:
        """Sends again what came between the last two prompts, in case the editor dropped it."""
        updates, self._repeatable = self._repeatable, []
        for update in updates:
            await self.send_now(update)

    async def send_now(self, update: Update) -> None:
        self.has_shown |= isinstance(update, _CONVERSATION)
        await self._editor.session_update(session_id=self._session_id, update=update)

    @asynccontextmanager
    async def prompt(self) -> AsyncIterator[None]:
        """Spans one of the editor's prompts, which begins with what the editor has missed."""
        self.has_shown = False
        self._repeatable, self._unprompted = self._unprompted, []
        self._prompts += 1
        try:
            while self._missed:
                await self.send_now(self._missed.popleft())
            yield
        finally:
            self._prompts -= 1


def _as_agent_text(update: Update) -> Update:
    if not isinstance(update, acp.UserMessageChunk):
        return update
    text = update.content.text if isinstance(update.content, acp.TextContentBlock) else "(an image)"
    return acp.AgentMessageChunk(content=acp.TextContentBlock(text=blockquote(f"Sent elsewhere: {text}")))
