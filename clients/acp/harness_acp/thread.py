"""One session as an editor has it open. It follows the session whoever drives it."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from acp import Client as Editor
from acp import schema as acp
from msgspec import structs

from harness import Client, Conflict, Delta, HarnessError, Presence, Session, SessionInfo, Stalled
from harness import events as ev
from harness.turn import unwrap_approval
from harness_acp import approvals, permission
from harness_acp.message import Message
from harness_acp.options import Options
from harness_acp.transcript import Transcript, Update
from harness_protocol import methods
from harness_protocol.params import InSession

_PAUSES: dict[str, acp.StopReason] = {"step_limit": "max_turn_requests", "token_limit": "max_tokens"}


@dataclass(eq=False)
class Wait:
    """An editor's prompt, which is answered when its turn stops."""

    # Only what happens after this seq concerns it.
    seq: int
    # Its message, for as long as that waits behind another turn.
    message_id: str | None
    for_compaction: bool = False
    cancelled: bool = False
    outcome: asyncio.Future[acp.StopReason] = field(default_factory=asyncio.Future)


class Thread:
    def __init__(
        self,
        editor: Editor,
        client: Client,
        options: Options,
        session: Session,
        info: SessionInfo,
        folder: str,
        client_name: str,
    ) -> None:
        self.session, self.info, self.folder = session, info, folder
        self.transcript = Transcript(session, self.folder, client_name, self.send)
        self.has_other_clients = False
        # The slash commands that the editor was last sent.
        self.menu: acp.AvailableCommandsUpdate | None = None
        # The version of the worktree that `/worktree diff` last showed.
        self.shown_worktree_version: str | None = None
        self._editor, self._client, self._options, self._client_name = editor, client, options, client_name
        self._seq = 0
        self._waits: list[Wait] = []
        self._own_messages: set[str] = set()
        # Held while a request is on its way, since its events can arrive before its result does.
        self._requesting = asyncio.Lock()
        self._pending: ev.ApprovalRequested | None = None
        self._asking: asyncio.Task[None] | None = None
        self._following: asyncio.Task[None] | None = None
        self._advanced = asyncio.Event()

    async def send(self, update: Update) -> None:
        await self._editor.session_update(session_id=self.session.id, update=update)

    async def replay(self, *, shown: bool = True) -> None:
        """From the start, even if it was open: the editor has cleared its view. Its prompts go on waiting."""
        async with self._requesting:
            self.close()
            self.info, self._seq = await self.session.info(), 0
            self.transcript = Transcript(
                self.session, self.folder, self._client_name, self.send if shown else _drop
            )
            while self._seq < self.info.last_seq and (page := await self.session.events(after=self._seq)):
                for event in page:
                    self._seq = event.seq
                    await self.transcript.event(event)
                    self._release(event)
                    if isinstance(
                        asked := unwrap_approval(event), ev.ApprovalRequested | ev.ApprovalResolved
                    ):
                        self._pending = asked if isinstance(asked, ev.ApprovalRequested) else None
            self.transcript.send = self.send

    def follow(self) -> None:
        """Also asks again what waits: some editors ignore a question that comes outside their own prompt."""
        if not self._following or self._following.done():
            self._following = asyncio.create_task(self._follow())
        self._ask(self._pending)

    def close(self) -> None:
        self._ask(None)
        if self._following:
            self._following.cancel()

    async def prompt(self, message: Message) -> acp.StopReason:
        async def send() -> Wait:
            sent = await self.session.send(
                message.text, images=message.images, files=message.files, expand=True
            )
            self._own_messages.add(sent.message_id)
            return Wait(sent.seq, sent.message_id)

        return await self._wait(send)

    async def resume(self) -> acp.StopReason:
        """Resumes a paused turn, and stays with it or with one that runs."""

        async def resume() -> Wait:
            info = await self.session.info()
            if info.status == "idle":
                raise Conflict("No turn is paused. Send a message.")
            # Joining takes no owner. If an approval waits, it is asked again.
            if info.status == "paused" and not (info.stop_reason or "").startswith("awaiting_"):
                with suppress(Conflict):
                    await self.session.resume()
            return Wait(info.last_seq, None)

        return await self._wait(resume)

    async def compact(self) -> acp.StopReason:
        async def start() -> Wait:
            seq = (await self.session.info()).last_seq
            await self._client.call(methods.SESSION_COMPACT, InSession(self.session.id))
            return Wait(seq, None, for_compaction=True)

        return await self._wait(start)

    async def cancel(self) -> None:
        """Stops what the editor's own prompts began. A turn that is someone else's goes on."""
        async with self._requesting:
            waits = [wait for wait in self._open_waits() if not wait.cancelled]
        for wait in waits:
            wait.cancelled = True
        try:
            for wait in waits:
                if wait.message_id:
                    with suppress(Conflict):
                        await self.session.withdraw(wait.message_id)
                        continue
                if not wait.outcome.done():
                    await self.session.cancel()
        except HarnessError as error:
            await self.transcript.note(f"The turn was not stopped: {error.message}")
            _settle(waits, "cancelled")

    async def confirm(self, question: str, yes: str, no: str) -> bool:
        """Asks about one of the user's own commands. An editor asks only about a call, so this makes one."""
        call_id = uuid.uuid4().hex
        await self.send(
            acp.ToolCallStart(tool_call_id=call_id, title=question, kind="delete", status="pending")
        )
        call = acp.ToolCallUpdate(tool_call_id=call_id, title=question, kind="delete")
        chosen = await permission.request_choice(
            self._editor, self.session.id, call, permission.yes_or_no(yes, no)
        )
        status: acp.ToolCallStatus = "completed" if chosen == "yes" else "failed"
        await self.send(acp.ToolCallProgress(tool_call_id=call_id, status=status))
        return chosen == "yes"

    async def catch_up(self) -> None:
        """Returns once the editor has been sent all that has happened so far."""
        last = (await self.session.info()).last_seq
        while self._seq < last and self._following and not self._following.done():
            self._advanced.clear()
            await self._advanced.wait()

    async def _wait(self, request: Callable[[], Awaitable[Wait]]) -> acp.StopReason:
        async with self._requesting:
            self._waits.append(wait := await request())
        self.follow()
        try:
            stop_reason = await wait.outcome
            return "cancelled" if wait.cancelled else stop_reason
        finally:
            self._waits.remove(wait)

    async def _follow(self) -> None:
        try:
            async with aclosing(self.session.updates(self._seq, presence=True)) as updates:
                async for update in updates:
                    match update:
                        case Delta():
                            await self.transcript.delta(update)
                        case Stalled():
                            await self.transcript.note(f"Warning: {update.message}")
                        case Presence():
                            self.has_other_clients = bool(update.others)
                        case _:
                            async with self._requesting:
                                await self._take(update)
                            self._advanced.set()
        except Exception as error:
            # The next prompt follows again, from the same place.
            if not self._open_waits() and isinstance(error, HarnessError):
                await self.transcript.note(f"Error: {error.message}")
            for wait in self._open_waits():
                wait.outcome.set_exception(error)
        finally:
            self._advanced.set()

    async def _take(self, event: ev.Event) -> None:
        prompted = any(wait.seq < event.seq and not wait.message_id for wait in self._open_waits())
        # The editor draws its own messages, and the error that its prompt ends with.
        if isinstance(event, ev.TurnEnded) and prompted:
            await self.transcript.event(structs.replace(event, error=None))
        elif not (isinstance(event, ev.UserMessage) and event.message_id in self._own_messages):
            await self.transcript.event(event)
        self._seq = event.seq
        match unwrap_approval(event):
            case ev.ApprovalRequested() as request:
                self._ask(request)
            case ev.ApprovalResolved():
                self._ask(None)
            case ev.TurnStarted() | ev.SessionConfigured():
                await self._show_changes()
            case ev.TurnEnded() | ev.Compacted():
                await self._show_usage()
        self._release(event)

    def _release(self, event: ev.Event) -> None:
        """Answers the prompts that this event ends."""
        waits = [wait for wait in self._open_waits() if wait.seq < event.seq]
        in_turn = [wait for wait in waits if not wait.message_id]
        match event:
            case ev.MessageDelivered():
                for wait in waits:
                    if wait.message_id == event.message_id:
                        wait.seq, wait.message_id = event.seq, None
            case ev.MessageWithdrawn():
                _settle([wait for wait in waits if wait.message_id == event.message_id], "cancelled")
            case ev.TurnPaused() if not event.stop_reason.startswith("awaiting_"):
                _settle(waits, _PAUSES.get(event.stop_reason, "end_turn"))
            case ev.Compacted() | ev.Warned(kind="compaction_failed"):
                _settle([wait for wait in waits if wait.for_compaction], "end_turn")
            case ev.TurnEnded(error=error) if error:
                _settle(in_turn, HarnessError(error.message, kind=error.kind))
            case ev.TurnEnded():
                _settle(in_turn, "cancelled" if event.stop_reason == "cancelled" else "end_turn")

    def _open_waits(self) -> list[Wait]:
        return [wait for wait in self._waits if not wait.outcome.done()]

    def _ask(self, request: ev.ApprovalRequested | None) -> None:
        if self._asking:
            self._asking.cancel()
        self._pending, self._asking = request, None
        if request:
            self._asking = asyncio.create_task(
                approvals.ask(self._editor, self._client, self.transcript, request)
            )

    async def _show_changes(self) -> None:
        before, now = self.info, await self.session.info()
        self.info = now
        if now.title != before.title:
            await self.send(acp.SessionInfoUpdate(title=now.title))
        if now.mode != before.mode:
            await self.send(acp.CurrentModeUpdate(current_mode_id=now.mode))
        if (now.mode, now.model, now.effort) != (before.mode, before.model, before.effort):
            await self.send(acp.ConfigOptionUpdate(config_options=await self._options.for_session(now)))

    async def _show_usage(self) -> None:
        with suppress(HarnessError):
            use, cost = await self.session.context(), (await self.session.info()).cost
            if use.window:
                dollars = None if cost is None else acp.Cost(amount=cost, currency="USD")
                await self.send(acp.UsageUpdate(used=use.total, size=use.window, cost=dollars))


async def _drop(_: Update) -> None:
    pass


def _settle(waits: list[Wait], outcome: acp.StopReason | HarnessError) -> None:
    for wait in (wait for wait in waits if not wait.outcome.done()):
        if isinstance(outcome, HarnessError):
            wait.outcome.set_exception(outcome)
        else:
            wait.outcome.set_result(outcome)
