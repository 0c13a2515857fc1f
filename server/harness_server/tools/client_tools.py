"""Routes calls to the tools that a client serves. Each call is sent to the client at most once."""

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

# How long to wait for a client to reconnect, after a lost connection or a daemon start.
GRACE_SECONDS = 5
_ACCESS = Outside("the program that offers it", invited=True)
_CHECK_FIRST = "Check what it did before you repeat it."

Notify = Callable[[str, bytes], None]


class _Link(Struct):
    """The link to the client that serves one session's tools. `notify` is None while it is disconnected."""

    lost_at: float
    notify: Notify | None = None
    key: str = ""
    names: frozenset[str] = frozenset()
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    # The ids of calls that await an answer, and the answers not yet collected.
    awaited: set[str] = field(default_factory=set)
    answers: dict[str, ToolAnswer] = field(default_factory=dict)

    def wake_waiters(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def wait(self, done: Callable[[], bool]) -> None:
        """Waits until `done()` is true, or the client has been disconnected for `GRACE_SECONDS`."""
        while not done():
            left = None if self.notify else self.lost_at + GRACE_SECONDS - time.monotonic()
            if left is not None and left <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self.changed.wait()


class ClientTools:
    """Tracks which client serves each session's tools. It is daemon-wide, since sessions unload."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._links: dict[str, _Link] = {}

    def source(self, declared: Sequence[ClientTool], session_id: str, served_for: str) -> ToolSource:
        """Returns a session's client tools for its `Toolbox`. For a subagent, `served_for` is its parent."""
        call = partial(self._call, session_id, served_for)
        return {t.name: external_tool(t.name, _ACCESS, partial(call, t)) for t in declared}.get

    def serve(self, session_id: str, names: Sequence[str], key: str, notify: Notify) -> list[str]:
        """Registers a client to serve a session's tools, and returns the calls that await its answer."""
        link = self._link(session_id)
        if not _keys_match(link.key, key):
            if link.notify:
                raise Conflict(
                    "Another program serves this session's tools. End that one first.", kind="already_served"
                )
            link.awaited.clear()
        link.notify, link.key, link.names = notify, key, frozenset(names)
        link.wake_waiters()
        return sorted(link.awaited)

    def leave(self, session_id: str, notify: Notify) -> None:
        # The client may have reconnected before its old connection was found dead.
        if (link := self._links.get(session_id)) and link.notify == notify:
            link.notify, link.lost_at = None, time.monotonic()
            link.wake_waiters()

    def answer(self, answer: ToolAnswer) -> None:
        link = self._links.get(answer.session_id)
        if not link or not _keys_match(link.key, answer.key) or answer.call_id not in link.awaited:
            raise NotFound("No such call waits for an answer with this `key`. It may have ended meanwhile.")
        link.awaited.remove(answer.call_id)
        link.answers[answer.call_id] = answer
        link.wake_waiters()

    def forget(self, session_id: str) -> None:
        self._links.pop(session_id, None)

    def _link(self, session_id: str) -> _Link:
        return self._links.setdefault(session_id, _Link(self._started))

    async def _call(
        self, session_id: str, served_for: str, tool: ClientTool, arguments: Arguments, ctx: Context
    ) -> Output:
        link, call_id = self._link(served_for), ctx.call_id
        request = msgspec.json.encode(ClientCall(session_id, call_id, tool.name, arguments))
        if len(request) > MAX_PAYLOAD:
            raise ToolError(f"Not run: the arguments are over {MAX_PAYLOAD // KIB} KiB. Send less at a time.")
        await link.wait(lambda: link.notify is not None)
        if not link.notify or tool.name not in link.names:
            raise ToolError(f"Not run: no program serves {tool.name} now. Do without it, or tell the user.")
        link.awaited.add(call_id)
        link.notify("tool/call", request)
        try:
            async with asyncio.timeout(tool.timeout):
                await link.wait(lambda: call_id not in link.awaited)
            why = "the program that ran this call has gone"
        except TimeoutError:
            why = f"the call gave no answer within {tool.timeout:g} s, and was asked to stop"
        finally:
            if call_id in link.awaited and link.notify is not None:
                link.notify("tool/cancel", msgspec.json.encode(ClientCallCancelled(session_id, call_id)))
            link.awaited.discard(call_id)
            answer = link.answers.pop(call_id, None)
        if not answer:
            return Output(f"Outcome unknown: {why}. {_CHECK_FIRST}", unknown=True)
        return Output(await asyncio.to_thread(_redact_and_cut, answer.output, ctx), answer.failed)


def check_names(declared: Sequence[ClientTool]) -> None:
    names = [each.name for each in declared]
    for name in names:
        if name in TOOLS or name.partition("__")[0] == "mcp" or names.count(name) > 1:
            raise InvalidParams(f"The tool name {name} is taken or reserved. Rename yours.", kind="bad_tool")


def _keys_match(key: str, other: str) -> bool:
    return secrets.compare_digest(key.encode(), other.encode())


def _redact_and_cut(output: str, ctx: Context) -> str:
    """Redacts a client's output and then cuts it to size, in that order since a cut can split a secret."""
    excerpt = Excerpt(OUTPUT_BYTES * 2 // 3, OUTPUT_BYTES // 3)
    excerpt.add(ctx.redactor.redact(output).encode())
    return excerpt.text() or "[Done, with no output.]"
