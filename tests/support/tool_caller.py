"""Calls the built-in tools directly, with no daemon."""

import asyncio
import itertools
import os

from msgspec.structs import replace

from harness_server.redaction import Redactor
from harness_server.tools import arguments
from harness_server.tools.builtin import TOOLS
from harness_server.tools.tool import Context, ToolError


class ToolCaller:
    """Calls tools on a project as one session would: parse, access, then run."""

    def __init__(self, folder, shells):
        self.folder = folder
        self.shells = shells
        self.seen = {}
        self.redactor = Redactor({})
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder.parent / "home")}
        self.may_show = lambda path: True
        self.live = []
        self._arrived = asyncio.Event()
        self._calls = itertools.count(1)

    def put(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def context(self):
        return Context(
            "c",
            self.folder,
            self.folder,
            self.seen,
            self.may_show,
            self.shells,
            self.env,
            self._emit,
            log=None,
            redactor=self.redactor,
        )

    def access(self, name, **given):
        return TOOLS[name].access(arguments.parse(TOOLS[name], given), self.context())

    def propose(self, name, **given):
        return TOOLS[name].propose(arguments.parse(TOOLS[name], given), self.context())

    async def call(self, name, **given):
        ctx = replace(self.context(), call_id=f"c{next(self._calls)}")
        self.access(name, **given)
        output = await TOOLS[name].run(arguments.parse(TOOLS[name], given), ctx)
        self.seen.update(output.seen)
        # Whatever a tool returns must be fit to store and bounded.
        assert len(output.text.encode()) < 30_000
        (output.diff or "").encode()
        return output

    async def text(self, name, **given):
        output = await self.call(name, **given)
        assert not output.failed, output.text
        return output.text

    async def failure(self, name, **given):
        try:
            output = await self.call(name, **given)
        except ToolError as error:
            text = str(error)
        else:
            assert output.failed, output.text
            text = output.text
        assert len(text.encode()) < 30_000
        return text

    async def wait_for_output(self, text):
        while text not in "".join(self.live):
            self._arrived.clear()
            await self._arrived.wait()

    def _emit(self, text):
        self.live.append(text)
        self._arrived.set()
