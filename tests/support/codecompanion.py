"""An editor with CodeCompanion's limits, as its source has them."""

import asyncio
from pathlib import Path

from acp import schema
from acp.connection import StreamDirection

from support.acp_editor import Editor, Question


class CodeCompanion(Editor):
    """Shows the agent's text only during its own prompt, and one permission request at a time, by kind."""

    NAME = "CodeCompanion.nvim"
    FS = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)

    def __init__(self, box):
        super().__init__(box)
        self.chat, self.queue, self.buffers = "", [], {}
        self._prompting = False

    def observe(self, event):
        frame = event.message
        update = frame.get("params", {}).get("update", {})
        if frame.get("method") == "session/prompt":
            self._prompting = True
        elif event.direction == StreamDirection.INCOMING and "method" not in frame and self._prompting:
            self._prompting = False
            while self.queue:
                self.queue.pop().dismiss()
        elif self._prompting and update.get("sessionUpdate") == "agent_message_chunk":
            self.chat += update["content"]["text"]
        super().observe(event)

    async def request_permission(self, tool_call, options, **_):
        assert self._prompting
        self.queue.append(question := Question(tool_call, options))
        self._arrived.set()
        # It ignores the cancellation of a request.
        return schema.RequestPermissionResponse(outcome=await asyncio.shield(question.answer))

    async def shown(self):
        return (await self.until(lambda: self.queue))[0]

    async def press(self, kind):
        [option] = [each for each in (await self.shown()).options if each.kind == kind]
        self.queue.pop(0).choose(option.option_id)

    async def say(self, text, *, attach=None):
        """Sends a prompt, and returns what the chat gained."""
        assert not self._prompting
        before = len(self.chat)
        context = ["Sharing `RULES.md`: be brief", f"Sharing the following file as context: {attach}"]
        await self.prompt(*(context if attach else ()), text)
        return self.chat[before:]

    async def read_text_file(self, path, **_):
        """Reads the disk, even if the file has a buffer."""
        return schema.ReadTextFileResponse(content=Path(path).read_text() if Path(path).exists() else "")

    async def write_text_file(self, path, content, **_):
        """Replaces the buffer, whatever it holds, and saves it with one more newline."""
        self.buffers[path] = content + "\n"
        Path(path).write_text(self.buffers[path])
