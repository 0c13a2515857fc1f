"""Takes a batch of calls through the gate and runs them."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import structlog

from harness_protocol import events as ev
from harness_protocol.values import CallStatus, Image, ScopeOffer
from harness_server.agent import moves
from harness_server.agent.gate import STALE, Ask, Cleared, Refused, Ruling, rule_on, shows
from harness_server.agent.journal import Journal
from harness_server.agent.state import State
from harness_server.agent.touches import touches
from harness_server.agent.turn import OpenCall, Turn
from harness_server.permissions.access import Command, Edit, Read
from harness_server.permissions.decide import Policy
from harness_server.redaction import Redactor
from harness_server.store.records import Private, Record, digest, new_id
from harness_server.text import clean
from harness_server.tools import content
from harness_server.tools.tool import Context, Output, ToolError
from harness_server.workspace.shells import Shells

log = structlog.get_logger()

MAX_SIDE_BY_SIDE = 8
UNKNOWN = (
    "Outcome unknown: the daemon stopped while this call ran, and it was not run again. "
    "Check what it did before you repeat it."
)


@dataclass(frozen=True)
class Workplace:
    """Where a session's calls run. All of these are real paths."""

    folder: Path
    root: Path
    home: Path
    state: Path
    spill: Path
    shells: Shells
    env: Callable[[], Mapping[str, str]]


class Calls:
    def __init__(self, journal: Journal, place: Workplace, offered: Collection[str]) -> None:
        self._journal = journal
        self._place = place
        self._offered = offered
        # Results that are known but not committed, which a cancel must not replace.
        self._finished: dict[str, Record] = {}

    async def advance(self, turn: Turn) -> None:
        """Takes the first open call one move on: to its result, or to a person."""
        calls = list(turn.calls.values())
        first, policy = calls[0], self._policy()
        if first.started:
            await self._commit([first], [await asyncio.to_thread(self._cut_short, first, "unknown")])
            return
        rulings = await asyncio.to_thread(self._rule_on_next, calls, policy)
        match rulings[0]:
            case Refused(status, message):
                await self._journal.record([moves.result(first, status, clean(message))])
            case Ask() as ask:
                await self._journal.record(_request_approval(first, ask), sync=True)
            case Cleared():
                await self._run([ruling for ruling in rulings if isinstance(ruling, Cleared)], policy)

    async def is_stale(self, call: OpenCall) -> bool:
        """Whether the call's target differs from the one in its preview."""
        return await asyncio.to_thread(self._rule_on, replace(call, allowed=True), self._policy()) is STALE

    def close(self, call: OpenCall) -> Record:
        """The result of a call whose turn ends early."""
        if not call.started:
            return moves.result(call, "cancelled", "Cancelled before it ran.")
        return self._cut_short(call, "cancelled")

    def uncommitted(self, state: State) -> list[Record]:
        """The results that are known for the first open calls."""
        open_ids = state.turn.calls if state.turn else ()
        return [self._finished[call_id] for call_id in takewhile(self._finished.__contains__, open_ids)]

    def _cut_short(self, call: OpenCall, status: CallStatus) -> Record:
        if call.id in self._finished:
            return self._finished[call.id]
        output = self._place.shells.partial_output(call.id)
        so_far = f"\nOutput so far:\n{clean(output)}" if output else ""
        if status == "unknown":
            return moves.result(call, "unknown", UNKNOWN + so_far)
        return moves.result(
            call, "cancelled", f"Cancelled while it ran; it may have had some effect.{so_far}"
        )

    def _policy(self) -> Policy:
        place, state = self._place, self._journal.state
        readable = frozenset(map(Path, state.briefed.readable))
        return Policy(state.mode, place.root, place.home, place.state, place.spill, readable)

    def _rule_on_next(self, calls: list[OpenCall], policy: Policy) -> list[Ruling]:
        """The first call's ruling and, if that is a free read, those of the free reads beside it."""
        rulings = [self._rule_on(calls[0], policy)]
        for call in calls[1:MAX_SIDE_BY_SIDE] if _is_free_read(rulings[0]) else ():
            if not _is_free_read(ruling := self._rule_on(call, policy)):
                break
            rulings.append(ruling)
        return rulings

    def _rule_on(self, call: OpenCall, policy: Policy) -> Ruling:
        context = Context(
            call_id=call.id,
            folder=self._place.folder,
            root=self._place.root,
            seen=self._journal.state.seen,
            may_show=shows(policy),
            shells=self._place.shells,
            env=self._place.env(),
            emit=lambda text: self._journal.delta(call.id, "tool_output", clean(text)),
            past=self._journal,
            redactor=Redactor({}),
        )
        try:
            return rule_on(call, self._offered, policy, context)
        except Exception as error:
            return Refused("error", _unexpected(call, error))

    async def _run(self, batch: list[Cleared], policy: Policy) -> None:
        starts = [
            Record(
                ev.ToolStarted(c.call.id, c.tool.name), Private(touched=c.touched), once=f"start {c.call.id}"
            )
            for c in batch
        ]
        # If the mode changed while the gate was deciding, nothing starts and it decides again.
        if not await self._journal.record(
            lambda state: starts if state.mode == policy.mode else [], sync=not _is_free_read(batch[0])
        ):
            return
        work = asyncio.gather(*map(self._execute, batch), return_exceptions=True)
        try:
            # A write to a file cannot be stopped halfway, so a cancel waits to learn how it went.
            await (asyncio.shield(work) if isinstance(batch[0].access, Edit) else work)
        except asyncio.CancelledError:
            await asyncio.wait([work])
            raise
        calls = [cleared.call for cleared in batch]
        await self._commit(calls, [self._finished[call.id] for call in calls])

    async def _commit(self, calls: list[OpenCall], results: list[Record]) -> None:
        await self._journal.record(results)
        for call in calls:
            self._finished.pop(call.id, None)

    async def _execute(self, cleared: Cleared) -> None:
        began = time.monotonic()
        try:
            output = await cleared.tool.run(cleared.arguments, cleared.context)
        except ToolError as error:
            output = Output(str(error), failed=True)
        except Exception as error:
            output = Output(_unexpected(cleared.call, error), failed=True)
        self._finished[cleared.call.id] = _result(cleared.call, output, time.monotonic() - began)
        if isinstance(cleared.access, Command):
            result = self._finished[cleared.call.id]
            self._finished[cleared.call.id] = replace(
                result, private=await asyncio.to_thread(_aftermath, cleared)
            )


def _aftermath(command: Cleared) -> Private:
    """A command may have made paths that it names, and changed files that the model need not be told of."""
    touched, seen = touches(command.access, command.context.folder), command.context.seen
    changed = tuple(path for path in touched if path in seen and content.differs(path, seen[path]))
    return Private(touched=tuple(set(touched) - set(command.touched)), changed=changed)


def _is_free_read(ruling: Ruling) -> bool:
    return isinstance(ruling, Cleared) and isinstance(ruling.access, Read)


def _request_approval(call: OpenCall, ask: Ask) -> list[Record]:
    scopes = (ScopeOffer("once", None),)
    request = ev.ApprovalRequested(new_id(), call.id, call.request.tool, ask.reason, ask.preview, scopes)
    return [Record(request, Private(fingerprint=ask.fingerprint)), moves.pause("awaiting_human")]


def _result(call: OpenCall, output: Output, seconds: float) -> Record:
    pictures = {digest(picture.data): picture for picture in output.pictures}
    event = ev.ToolResult(
        call.id,
        call.request.tool,
        "error" if output.failed else "ok",
        clean(output.text),
        round(seconds * 1000),
        tuple(Image(picture.media_type, blob_id) for blob_id, picture in pictures.items()),
        output.diff and clean(output.diff),
    )
    seen = {clean(path): value for path, value in output.seen.items()}
    return Record(event, Private(seen=seen or None), {key: picture.data for key, picture in pictures.items()})


def _unexpected(call: OpenCall, error: Exception) -> str:
    log.error("tool failed", tool=call.request.tool, call_id=call.id, exc_info=error)
    return f"The tool failed: {type(error).__name__}: {error}. Try other arguments or another tool."
