"""Tools that a client serves. A call goes to that client once, and is never sent again."""

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct, field

from harness_protocol.errors import Conflict, InvalidParams, NotFound
from harness_protocol.limits import KIB, MAX_PAYLOAD
from harness_protocol.notifications import ClientCall, ClientCallCancelled
from harness_protocol.params import ToolAnswer
from harness_protocol.values import ClientTool
from harness_server.permissions.access import Outside
from harness_server.processes.capture import Excerpt
from harness_server.tools.builtin import TOOLS
from harness_server.tools.external import Arguments, external_tool
from harness_server.tools.tool import OUTPUT_BYTES, Context, Output, ToolError
from harness_server.tools.toolbox import ToolSource

# How long a client has to come back, after it lost its connection or the daemon started.
GRACE_SECONDS = 5
_ACCESS = Outside("the program that offers it", invited=True)
_CHECK_FIRST = "Check what it did before you repeat it."

Notify = Callable[[str, bytes], None]


class _Line(Struct):
    """To whoever serves one session's tools. `notify` is None while nobody is there."""

    lost: float
    notify: Notify | None = None
    key: str = ""
    names: frozenset[str] = frozenset()
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    # The calls that were sent and have no answer yet, and those that have one.
    awaited: set[str] = field(default_factory=set)
    answers: dict[str, ToolAnswer] = field(default_factory=dict)

    def announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def wait(self, done: Callable[[], bool]) -> None:
        """Until `done`, or until the client has been away for too long."""
        while not done():
            left = None if self.notify else self.lost + GRACE_SECONDS - time.monotonic()
            if left is not None and left <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self.changed.wait()


class ClientTools:
    """One for the daemon, since a client serves on while its session is unloaded."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._lines: dict[str, _Line] = {}

    def source(self, declared: Sequence[ClientTool], session_id: str, served_for: str) -> ToolSource:
        """For a session's `Toolbox`. A child passes its parent's tools, and that id as `served_for`."""
        call = partial(self._call, session_id, served_for)
        return {t.name: external_tool(t.name, _ACCESS, partial(call, t)) for t in declared}.get

    def serve(self, session_id: str, names: Sequence[str], key: str, notify: Notify) -> list[str]:
        """Gives the calls that still wait for this client's answer."""
        line = self._line(session_id)
        if not _same(line.key, key):
            if line.notify:
                raise Conflict(
                    "Another program serves this session's tools. End that one first.", kind="already_served"
                )
            line.awaited.clear()
        line.notify, line.key, line.names = notify, key, frozenset(names)
        line.announce()
        return sorted(line.awaited)

    def leave(self, session_id: str, notify: Notify) -> None:
        # It may have come back on a new connection before the old one was seen to be dead.
        if (line := self._lines.get(session_id)) and line.notify == notify:
            line.notify, line.lost = None, time.monotonic()
            line.announce()

    def answer(self, answer: ToolAnswer) -> None:
        line = self._lines.get(answer.session_id)
        if not line or not _same(line.key, answer.key) or answer.call_id not in line.awaited:
            raise NotFound("No such call waits for an answer with this `key`. It may have ended meanwhile.")
        line.awaited.remove(answer.call_id)
        line.answers[answer.call_id] = answer
        line.announce()

    def forget(self, session_id: str) -> None:
        self._lines.pop(session_id, None)

    def _line(self, session_id: str) -> _Line:
        return self._lines.setdefault(session_id, _Line(self._started))

    async def _call(
        self, session_id: str, served_for: str, tool: ClientTool, arguments: Arguments, ctx: Context
    ) -> Output:
        line, call_id = self._line(served_for), ctx.call_id
        request = msgspec.json.encode(ClientCall(session_id, call_id, tool.name, arguments))
        if len(request) > MAX_PAYLOAD:
            raise ToolError(f"Not run: the arguments are over {MAX_PAYLOAD // KIB} KiB. Send less at a time.")
        await line.wait(lambda: line.notify is not None)
        if not line.notify or tool.name not in line.names:
            raise ToolError(f"Not run: no program serves {tool.name} now. Do without it, or tell the user.")
        line.awaited.add(call_id)
        line.notify("tool/call", request)
        try:
            async with asyncio.timeout(tool.timeout):
                await line.wait(lambda: call_id not in line.awaited)
            why = "the program that ran this call has gone"
        except TimeoutError:
            why = f"the call gave no answer within {tool.timeout:g} s, and was told to stop"
        finally:
            if call_id in line.awaited and line.notify is not None:
                line.notify("tool/cancel", msgspec.json.encode(ClientCallCancelled(session_id, call_id)))
            line.awaited.discard(call_id)
            answer = line.answers.pop(call_id, None)
        if not answer:
            return Output(f"Outcome unknown: {why}. {_CHECK_FIRST}", unknown=True)
        return Output(await asyncio.to_thread(_fitted, answer.output, ctx), answer.failed)


def check_names(declared: Sequence[ClientTool]) -> None:
    names = [each.name for each in declared]
    for name in names:
        if name in TOOLS or name.partition("__")[0] == "mcp" or names.count(name) > 1:
            raise InvalidParams(f"The tool name {name} is taken or reserved. Rename yours.", kind="bad_tool")


def _same(key: str, other: str) -> bool:
    return secrets.compare_digest(key.encode(), other.encode())


def _fitted(output: str, ctx: Context) -> str:
    """Redacted first, since a cut can divide a secret."""
    excerpt = Excerpt(OUTPUT_BYTES * 2 // 3, OUTPUT_BYTES // 3)
    excerpt.add(ctx.redactor.redact(output).encode())
    return excerpt.text() or "[Done, with no output.]"
