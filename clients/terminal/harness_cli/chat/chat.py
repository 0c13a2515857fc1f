"""The chat's state: joins one session at a time, sends its input and applies its updates."""

import asyncio
import os
import shutil
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing, suppress
from typing import Any

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings

from harness import (
    Answer,
    Client,
    Conflict,
    Delta,
    HarnessError,
    JobsChanged,
    NotFound,
    Presence,
    Session,
    Stalled,
)
from harness import events as ev
from harness.formatting import shorten
from harness.git_commands import YIELDING
from harness.job_commands import PortNotices, running
from harness.stream import Update
from harness.turn import unwrap_approval
from harness_cli.chat import composer, status
from harness_cli.chat.approval import PendingApproval
from harness_cli.chat.composer import Completions, Composer
from harness_cli.chat.display import Display
from harness_cli.chat.paint import paint
from harness_cli.chat.pastes import PLACEHOLDER
from harness_cli.chat.picker import Picker
from harness_cli.chat.transcript import Running, Transcript
from harness_cli.input.paths import find_mentions
from harness_cli.output.screen import short_id
from harness_protocol import methods
from harness_protocol.home import Home
from harness_protocol.params import FindFiles, InSession
from harness_protocol.values import Delivery

# How many past events are shown on joining a session. /older loads a multiple of this.
PAGE_SIZE = 60


class Chat:
    def __init__(
        self,
        client: Client,
        client_name: str,
        commands: dict[str, str],
        create: Callable[[], Awaitable[Session]],
    ) -> None:
        self.client, self.client_name, self.create = client, client_name, create
        self._own_commands = commands
        # The slash commands of the chat and of the session, with their descriptions.
        self.commands = dict(commands)
        self.keys = KeyBindings()
        self.footer = status.Footer()
        self.pending: PendingApproval | None = None
        # The requests behind `pending`, oldest first, each with the line that names its subagent.
        self._next_requests: dict[str, tuple[ev.ApprovalRequested, Sequence[str]]] = {}
        self.picker: Picker | None = None
        # The version of the worktree that `/worktree` last showed.
        self.shown_worktree_version: str | None = None
        # The transcript viewer is open.
        self.viewing = False
        self.oldest_seq = 1
        # The session's mode by its latest event. The footer's comes a request later.
        self._mode = ""
        self.shell_task: asyncio.Task[Any] | None = None
        # The task of `/jobs output --follow`.
        self.job_output_task: asyncio.Task[None] | None = None
        self._port_notices = PortNotices()
        self._session: Session | None = None
        self.unused = False
        self._daemon_started: str | None = None
        self._stream_task: asyncio.Task[None] | None = None
        self._footer_stale = asyncio.Event()
        self.send_lock = asyncio.Lock()
        self.ready = asyncio.Event()
        writing = Condition(lambda: not self.picker and not (self.pending and self.pending.entering_text))
        completions = Completions(self.commands, self.find_files)
        self.composer = Composer(Home.locate().path, completions, writing)
        self.display = Display(self.composer, self.keys, self._rows_above, self._rows_below)
        self.transcript = Transcript(self.display.show, client_name)

    @property
    def session(self) -> Session:
        if not self._session:
            raise NotFound("There is no session here. Use /new or /resume.")
        return self._session

    @property
    def busy(self) -> bool:
        return bool(self.transcript.activity or (self.pending and self.pending.request.running != "job"))

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs a coroutine in the background, and shows any error as a line in the transcript."""

        async def guarded() -> None:
            try:
                await work
            except (HarnessError, OSError) as error:
                self.transcript.note(f"error: {error}", "red")
            except Exception as error:
                self.transcript.note(f"error: Harness hit a bug: {error!r}", "red")
            self.display.app.invalidate()

        task = self.display.app.create_background_task(guarded())
        # A task that is cancelled before it starts would leave `work` never awaited.
        task.add_done_callback(lambda _: work.close())
        return task

    def start(self) -> None:
        self.spawn(self._animate())
        self.spawn(self._refresh_footer())

    async def join(self, session: Session, *, new: bool = False) -> None:
        if self._session and self._session.id == session.id:
            return
        await self.leave()
        info, events = await session.info(), await session.events(limit=PAGE_SIZE)
        self._session, self.unused, self.oldest_seq = session, new, events[0].seq
        self.footer, self.pending, self.shown_worktree_version = status.Footer(info), None, None
        self.footer.may_preview = session.jobs.may_preview
        self._mode = info.mode
        self._next_requests.clear()
        self.composer.set_folder(info.folder)
        self._port_notices = PortNotices()
        self.transcript = Transcript(self.display.show, self.client_name)
        name = f"  {info.title or 'new session'} · {short_id(session.id)}"
        self.display.show(["", paint("Harness", "bold") + paint(name, "dim")])
        if self.oldest_seq > 2:
            self.transcript.event((await session.events(after=1, limit=1))[0])
            self.transcript.note(f"… {self.oldest_seq - 1:,} earlier events: /older shows them")
        await self._replay(events)
        if new:
            self.transcript.note("/ commands · @ files · ! shell · /help")
        self._footer_stale.set()
        self._stream_task = self.spawn(self._follow(session, events[-1].seq))
        await self._list_commands()

    async def _list_commands(self) -> None:
        commands = dict(self._own_commands)
        # Only the owner role may list a session's commands.
        with suppress(HarnessError):
            for each in await self.session.commands(self._own_commands.keys() - YIELDING):
                description = " · ".join(filter(None, (each.description, each.hint)))
                if each.name in YIELDING or each.name not in commands:
                    commands[each.name] = shorten(description)
        self.commands.clear()
        self.commands.update(commands)
        # A name that is being typed may have just become a command.
        if (buffer := self.composer.buffer).text.startswith("/") and not buffer.complete_state:
            buffer.start_completion()

    async def leave(self) -> Session | None:
        """Leaves the session and returns it. An unused session is deleted, and gives None."""
        if self._stream_task:
            self._stream_task.cancel()
        self.stop_following()
        session, self._session = self._session, None
        if session and self.unused and not self.footer.others and not self.footer.offline:
            with suppress(HarnessError):
                if (await session.info()).title is None:
                    await session.delete()
                    return None
        return session

    async def send(self, text: str, delivery: Delivery, *, typed: str = "", expand: bool = False) -> None:
        """Sends a message. Only paths in the `typed` part attach files, since a pasted log must not."""
        draft = self.composer.draft_of(typed)
        pasted = self.composer.pastes.images(draft)
        try:
            # The lock keeps messages in the order that they were typed.
            async with self.send_lock:
                await self.ready.wait()
                images = await asyncio.to_thread(composer.read_images, draft, pasted)
                files = find_mentions(PLACEHOLDER.sub(" ", draft))
                await self.session.send(text, images=images, files=files, delivery=delivery, expand=expand)
        except HarnessError:
            self.restore_draft(text)
            raise

    async def shell(self, command: str) -> None:
        transcript, self.unused = self.transcript, False
        transcript.running["own"] = Running(f"! {command}", time.time())
        try:
            await self.session.shell(command)
        finally:
            transcript.running.pop("own", None)

    def stop_following(self) -> None:
        if self.job_output_task:
            self.job_output_task.cancel()

    def restore_draft(self, text: str) -> None:
        draft = f"{self.composer.buffer.text}\n{self.composer.draft_of(text)}"
        self.composer.set(composer.escape_bang(draft.lstrip("\n")))

    def my_queued_messages(self) -> list[ev.UserMessage]:
        queued = self.transcript.model.queued.values()
        return [each for each in queued if each.by and each.by.client == self.client_name]

    async def answer(self, pending: PendingApproval, answer: Answer) -> None:
        approval_id, pending.answered = pending.request.approval_id, True
        try:
            # A Conflict means that another client answered first, which the stream reports.
            with suppress(Conflict):
                if answer.allow:
                    await self.client.approve(
                        approval_id, scope=answer.scope, answer=answer.text, mode=answer.mode
                    )
                else:
                    await self.client.deny(approval_id, answer.reason)
        except HarnessError:
            pending.answered = False
            raise

    async def pick(self, title: str, choices: dict[str, str], current: str | None = None) -> str | None:
        return await self._choose(Picker(title, choices, current))

    async def confirm(self, question: str, *, yes: str, no: str) -> bool:
        """Asks yes or no. Yes takes an arrow key or its whole first word, so type-ahead cannot pick it."""
        picker = Picker(question, {"no": no, "yes": yes})
        return await self._choose(picker) == "yes" and picker.query.lower() in ("", yes.split()[0].lower())

    async def _choose(self, picker: Picker) -> str | None:
        self.picker = picker
        self.display.app.invalidate()
        try:
            return await picker.chosen
        finally:
            self.picker = None
            self.composer.buffer.reset()

    async def _replay(self, events: list[ev.Event]) -> None:
        """Shows a page of history, plus any queued messages and pending approval from before that page."""
        info, transcript = self.footer.info, self.transcript
        assert info
        asking: list[ev.Event] = []
        if info.status != "idle" or info.host_approvals:
            overview = await self.client.call(methods.SESSION_OVERVIEW, InSession(info.session_id))
            for seq in (seq for seq in overview.waiting if seq < self.oldest_seq):
                transcript.event((await self.session.events(after=seq - 1, limit=1))[0])
            for seq in sorted(filter(None, (overview.asking, *overview.host_approvals))):
                if seq <= events[-1].seq:
                    asking += await self.session.events(after=seq - 1, limit=1)
            working = info.status == "running" or info.stop_reason == "awaiting_child"
            transcript.activity = ("working", time.time()) if working else None
        transcript.rewinds.fold(events)
        for event in events:
            transcript.event(event)
        if self.oldest_seq > 1 and not transcript.model.plan:
            transcript.model.plan = (await self.session.plan()).steps
        for event in asking:
            self._on_update(event)

    async def _follow(self, session: Session, after: int) -> None:
        try:
            async with aclosing(session.updates(after, presence=True, jobs=True)) as updates:
                async for update in updates:
                    self._on_update(update)
                    if isinstance(update, ev.TurnEnded):
                        # The turn may have saved a skill.
                        self.spawn(self._list_commands())
                    self.display.app.invalidate()
        except NotFound:
            self._session = self.pending = self.transcript.activity = None
            raise

    def _on_update(self, update: Update) -> None:
        match update:
            case Delta():
                self.transcript.delta(update)
            case Stalled():
                self.transcript.note(f"warning: {update.message}", "yellow")
            case JobsChanged():
                self.footer.jobs = update.jobs
                for notice in self._port_notices.take(update.jobs, self.footer.may_preview):
                    self.transcript.note(notice, "cyan")
            case Presence():
                if self._daemon_started not in (None, update.daemon_started):
                    lost = "Its background jobs ended." if running(self.footer.jobs) else "Nothing was lost."
                    self.transcript.note(f"The daemon restarted. {lost}")
                self._daemon_started = update.daemon_started
                self.footer.others, self.footer.offline = update.others, False
            case ev.ApprovalRequested():
                if update.running:
                    self.transcript.model.apply(update)
                self._ask(update)
            case ev.ChildApproval(event=ev.ApprovalRequested() as request):
                self._ask(request, self.transcript.asker(update))
            case ev.MessageWithdrawn():
                # Whoever withdrew the message, its author gets the text back to edit.
                for message in self.my_queued_messages():
                    if message.message_id == update.message_id:
                        self.restore_draft(message.text)
                self.transcript.event(update)
            case _:
                self.transcript.event(update)
                if isinstance(update, ev.SessionConfigured) and update.mode:
                    self._mode = update.mode
                    if self.pending:
                        self.pending.mode = update.mode
                if isinstance(answer := unwrap_approval(update), ev.ApprovalResolved):
                    self._close_request(answer.approval_id)
                elif isinstance(update, ev.UserMessage | ev.UserCommand):
                    self.unused = False
                elif not isinstance(update, ev.ToolCall | ev.ToolStarted):
                    self._footer_stale.set()

    def _ask(self, request: ev.ApprovalRequested, asker: Sequence[str] = ()) -> None:
        if self.pending:
            self._next_requests[request.approval_id] = request, asker
            return
        self.pending = PendingApproval(request, self.client.is_owner, self._mode)
        self.transcript.block([*asker, *self.pending.first_page()])
        self.display.ring_bell()

    def _close_request(self, approval_id: str) -> None:
        self._next_requests.pop(approval_id, None)
        if self.pending and self.pending.request.approval_id == approval_id:
            self.pending = None
            if oldest := next(iter(self._next_requests), None):
                self._ask(*self._next_requests.pop(oldest))

    async def _refresh_footer(self) -> None:
        while await self._footer_stale.wait():
            self._footer_stale.clear()
            footer = self.footer
            with suppress(HarnessError):
                session = self.session
                footer.info = await session.info()
                overview = await self.client.call(methods.SESSION_OVERVIEW, InSession(session.id))
                footer.branch, footer.planning = overview.branch, overview.planning
                footer.context = await session.context()
            self.display.app.invalidate()
            await asyncio.sleep(0.2)

    async def _animate(self) -> None:
        job_rows: list[str] = []
        while True:
            await asyncio.sleep(0.1)
            # These rows change as the jobs age.
            drawn, job_rows = job_rows, self.footer.job_rows()
            if (
                self.transcript.activity
                or self.transcript.running
                or job_rows != drawn
                or self.footer.hint[1] + 0.2 > time.monotonic()
            ):
                self.display.app.invalidate()

    async def find_files(self, query: str) -> list[str]:
        found = await self.client.call(methods.SESSION_FILES, FindFiles(self.session.id, query))
        if found.partial:
            self.footer.show_hint("Too many files to offer them all. Start with a folder, as in @src/", 5)
        return found.paths

    def _rows_above(self) -> list[str]:
        rows = status.live_rows(self.transcript)
        if self.picker:
            rows += ["", *self.picker.rows()]
        elif self.pending:
            rows += ["", *self.pending.prompt_lines(typed=self.composer.buffer.text)]
        # In a short window, keep the last rows: the prompt matters more than what is above it.
        return [*rows, ""][-max(3, shutil.get_terminal_size().lines - 3) :]

    def _rows_below(self) -> list[str]:
        info = self.footer.info
        name = (info.title or os.path.basename(info.folder or "")) if info else ""
        state = "Approval needed" if self.pending else "Working" if self.busy else "Harness"
        self.display.set_title(f"{state}: {name}")
        return self.footer.rows()
