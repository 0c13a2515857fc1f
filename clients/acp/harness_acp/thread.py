"""A session that is open in an editor: streams its updates there, whichever client drives the turn."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

from acp import Client as Editor
from acp import schema as acp
from msgspec import structs

from harness import (
    Client,
    Conflict,
    Delta,
    Forbidden,
    HarnessError,
    Job,
    JobsChanged,
    Presence,
    Session,
    SessionInfo,
    Stalled,
)
from harness import events as ev
from harness.job_commands import PortNotices
from harness.turn import unwrap_approval
from harness_acp import permission
from harness_acp.message import Message
from harness_acp.open_files import OpenFiles
from harness_acp.options import Options, modes
from harness_acp.outbox import Outbox
from harness_acp.pending import PendingApprovals
from harness_acp.prompts import PendingPrompt, complete, complete_ended
from harness_acp.quirks import quirks_of
from harness_acp.transcript import Transcript, Update
from harness_protocol import methods
from harness_protocol.params import InSession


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
        # Where calls' files are, as the editor sees them. A remote daemon's worktree has no path there.
        self._calls_folder = folder if client.is_remote else info.worktree or folder
        self._quirks = quirks_of(client_name)
        self.outbox = Outbox(editor, session.id, self._quirks)
        self.send = self.outbox.send
        self.transcript = Transcript(session, self._calls_folder, client_name, self.send)
        self.has_other_clients = False
        # How often the editor's stop button was pressed, so that a prompt that is not sent yet can tell.
        self.cancels = 0
        # The running `/commit` or `/push`, which a cancel stops.
        self.git_task: asyncio.Task[object] | None = None
        # Set if the editor lets its buffers be read.
        self.open_files: OpenFiles | None = None
        # The slash commands that the editor was last sent.
        self.menu: acp.AvailableCommandsUpdate | None = None
        # The version of the worktree that `/worktree diff` last showed.
        self.shown_worktree_version: str | None = None
        # The tasks of `/jobs output`, which the editor's stop button ends.
        self.job_output_tasks: set[asyncio.Task[None]] = set()
        self._jobs: list[Job] = []
        self._port_notices = PortNotices()
        self._editor, self.client, self._options, self._client_name = editor, client, options, client_name
        self._seq = 0
        self._prompts: list[PendingPrompt] = []
        self._own_messages: set[str] = set()
        # Held while a request is in flight, since its events can arrive before its result does.
        self._request_lock = asyncio.Lock()
        self._approvals = PendingApprovals(editor, client, self._quirks, self._end_prompts)
        self._stream_task: asyncio.Task[None] | None = None
        self._advanced = asyncio.Event()

    async def selectors(self) -> dict[str, Any]:
        """The mode, model and effort selectors, as fields of the reply that opens the session."""
        if not self.client.is_owner:
            return {}
        return {"modes": modes(self.info), "config_options": await self._options.for_session(self.info)}

    async def replay(self, *, shown: bool = True) -> None:
        """Sends the editor the session's history, without the rewound turns. Open prompts stay open."""
        async with self._request_lock:
            self.close()
            self.info, self._seq = await self.session.info(), 0
            self._port_notices = PortNotices()
            send = self.outbox.send_now if shown else _discard_update
            self.transcript = Transcript(self.session, self._calls_folder, self._client_name, send)
            events: list[ev.Event] = []
            while self._seq < self.info.last_seq and (page := await self.session.events(after=self._seq)):
                events += page
                self._seq = page[-1].seq
            await self.transcript.replay(events)
            for event in events:
                complete_ended(self._open_prompts(), event)
                self._approvals.apply(event)
            self.transcript.send = self.send

    def follow(self) -> None:
        """Starts streaming updates, and asks about pending approvals."""
        if not self._stream_task or self._stream_task.done():
            self._stream_task = asyncio.create_task(self._follow())
        self._ask()

    def close(self) -> None:
        self._approvals.clear()
        if self._stream_task:
            self._stream_task.cancel()
        for task in self.job_output_tasks:
            task.cancel()

    async def prompt(self, message: Message) -> acp.StopReason:
        """Sends a message, or answers the model's question with it, and returns when the turn stops."""

        async def send() -> PendingPrompt:
            if await self._approvals.answer_question(message):
                return PendingPrompt(self._seq, None)
            if not self.client.may(methods.SESSION_SEND):
                raise Forbidden("Only an owner can send a message. /go follows the turn.")
            sent = await self.session.send(
                message.text,
                images=message.images,
                files=message.files,
                context=message.selections,
                expand=True,
            )
            self._own_messages.add(sent.message_id)
            return PendingPrompt(sent.seq, sent.message_id)

        return await self._run_prompt(send)

    async def resume(self) -> acp.StopReason:
        """Resumes a paused turn, or joins a running one, and returns when it stops."""

        async def resume() -> PendingPrompt:
            info = await self.session.info()
            prompt = PendingPrompt(info.last_seq, None)
            if info.status == "idle":
                await self.outbox.repeat()
                if not (self.outbox.has_shown or info.host_approvals):
                    await self.transcript.note("No turn is running or paused, and nothing was missed.")
                # A background job can ask after its turn.
                prompt.for_approvals = True
                if not info.host_approvals:
                    prompt.outcome.set_result("end_turn")
            # Only resuming needs the owner role. A pending approval is asked again instead.
            elif info.status == "paused" and not (info.stop_reason or "").startswith("awaiting_"):
                with suppress(Conflict):
                    await self.session.resume()
            return prompt

        await self.catch_up()
        return await self._run_prompt(resume)

    async def compact(self) -> acp.StopReason:
        async def start() -> PendingPrompt:
            seq = (await self.session.info()).last_seq
            await self.client.call(methods.SESSION_COMPACT, InSession(self.session.id))
            return PendingPrompt(seq, None, for_compaction=True)

        return await self._run_prompt(start)

    async def cancel(self) -> None:
        """Cancels the messages and turns of this editor's prompts. Another client's turn continues."""
        self.cancels += 1
        for task in filter(None, (*self.job_output_tasks, self.git_task)):
            task.cancel()
        if self.open_files:
            self.open_files.drop_questions()
        async with self._request_lock:
            prompts = [prompt for prompt in self._open_prompts() if not prompt.cancelled]
        for prompt in prompts:
            prompt.cancelled = True
        may_stop = self.client.may(methods.SESSION_CANCEL)
        complete([each for each in prompts if each.for_approvals or not may_stop], "cancelled")
        try:
            for prompt in prompts:
                if prompt.message_id:
                    with suppress(Conflict):
                        await self.session.withdraw(prompt.message_id)
                        continue
                if not prompt.outcome.done():
                    await self.session.cancel()
        except HarnessError as error:
            await self.transcript.note(f"The turn was not stopped: {error.message}")
            complete(prompts, "cancelled")

    async def confirm(
        self, question: str, yes: str, no: str, diff: acp.FileEditToolCallContent | None = None
    ) -> bool | None:
        """Asks the user to confirm a slash command or a save. Returns None if the editor dismisses that."""
        # ACP can only ask about a tool call, so this fakes one.
        call_id = uuid.uuid4().hex
        kind: acp.ToolKind = "edit" if diff else "delete"
        start = acp.ToolCallStart(tool_call_id=call_id, title=question, kind=kind, status="pending")
        await self.send(start)
        call = acp.ToolCallUpdate(tool_call_id=call_id, title=question, kind=kind)
        if diff:
            call.content = [diff]
        options = permission.yes_or_no(yes, no)
        chosen = await permission.request_choice(self._editor, self.session.id, call, options)
        status: acp.ToolCallStatus = "completed" if chosen == "yes" else "failed"
        await self.send(acp.ToolCallProgress(tool_call_id=call_id, status=status))
        return chosen == "yes" if chosen else None

    async def catch_up(self) -> None:
        """Waits until the editor has been sent every event that is committed so far."""
        last = (await self.session.info()).last_seq
        while self._seq < last and self._stream_task and not self._stream_task.done():
            self._advanced.clear()
            await self._advanced.wait()

    async def _run_prompt(self, request: Callable[[], Awaitable[PendingPrompt]]) -> acp.StopReason:
        async with self._request_lock:
            self._prompts.append(prompt := await request())
        self.follow()
        self._ask(again=True)
        try:
            stop_reason = await prompt.outcome
            return "cancelled" if prompt.cancelled else stop_reason
        finally:
            self._prompts.remove(prompt)
            # Such an editor drops its permission requests when the prompt ends.
            if self._quirks.needs_open_prompt and not self._prompts:
                self._approvals.stop_asking()

    async def _follow(self) -> None:
        try:
            async with aclosing(self.session.updates(self._seq, presence=True, jobs=True)) as updates:
                async for update in updates:
                    match update:
                        case Delta():
                            await self.transcript.delta(update)
                        case Stalled():
                            await self.transcript.note(f"Warning: {update.message}")
                        case Presence():
                            self.has_other_clients = bool(update.others)
                        case JobsChanged():
                            self._jobs = update.jobs
                            await self._announce_ports()
                        case _:
                            async with self._request_lock:
                                await self._on_event(update)
                            self._advanced.set()
        except Exception as error:
            # The next prompt restarts the stream from the same seq.
            if not self._open_prompts() and isinstance(error, HarnessError):
                await self.transcript.note(f"Error: {error.message}")
            for prompt in self._open_prompts():
                prompt.outcome.set_exception(error)
        finally:
            self._advanced.set()

    async def _on_event(self, event: ev.Event) -> None:
        prompted = any(prompt.seq < event.seq and not prompt.message_id for prompt in self._open_prompts())
        # The editor draws its own messages, and the error that its prompt ends with.
        if isinstance(event, ev.TurnEnded) and prompted:
            await self.transcript.event(structs.replace(event, error=None))
        elif not (isinstance(event, ev.UserMessage) and event.message_id in self._own_messages):
            await self.transcript.event(event)
        await self._announce_ports()
        self._seq = event.seq
        self._approvals.apply(event)
        match unwrap_approval(event):
            case ev.ApprovalRequested() | ev.ApprovalResolved():
                self._ask()
            case ev.TurnStarted() | ev.SessionConfigured():
                await self._send_config_changes()
            case ev.TurnEnded() | ev.Compacted():
                await self._send_usage()
        complete_ended(self._open_prompts(), event)

    async def _announce_ports(self) -> None:
        # A note would split the reply that is streaming, so it waits for the reply's event.
        if not self.transcript.mid_reply:
            for notice in self._port_notices.take(self._jobs, self.session.jobs.may_preview):
                await self.transcript.note(notice)

    def _open_prompts(self) -> list[PendingPrompt]:
        return [prompt for prompt in self._prompts if not prompt.outcome.done()]

    def _end_prompts(self) -> None:
        complete(self._prompts, "end_turn")

    def _ask(self, *, again: bool = False) -> None:
        if self._open_prompts() or not self._quirks.needs_open_prompt:
            self._approvals.ask(self.transcript, again=again)

    async def _send_config_changes(self) -> None:
        before, now = self.info, await self.session.info()
        self.info = now
        if now.title != before.title:
            await self.send(acp.SessionInfoUpdate(title=now.title))
        if not self.client.is_owner:
            return
        if now.mode != before.mode:
            await self.send(acp.CurrentModeUpdate(current_mode_id=now.mode))
        if (now.mode, now.model, now.effort) != (before.mode, before.model, before.effort):
            await self.send(acp.ConfigOptionUpdate(config_options=await self._options.for_session(now)))

    async def _send_usage(self) -> None:
        with suppress(HarnessError):
            use, cost = await self.session.context(), (await self.session.info()).cost
            if use.window:
                dollars = None if cost is None else acp.Cost(amount=cost, currency="USD")
                await self.send(acp.UsageUpdate(used=use.total, size=use.window, cost=dollars))


async def _discard_update(_: Update) -> None:
    pass
