"""Keeps a session's open approvals, and decides when and how each is put to the editor's user."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from acp import Client as Editor

from harness import Client, Conflict, HarnessError
from harness import events as ev
from harness.turn import unwrap_approval
from harness_acp import approvals, permission, questions
from harness_acp.message import Message
from harness_acp.quirks import Quirks
from harness_acp.transcript import Transcript
from harness_protocol import methods

# An editor dismisses the prompt just before it cancels a turn. This is how long to wait for that cancel.
_DISMISSAL_SECONDS = 0.5


class PendingApprovals:
    def __init__(
        self, editor: Editor, client: Client, quirks: Quirks, end_prompts: Callable[[], None]
    ) -> None:
        """`end_prompts` ends the editor's open prompts, and leaves the turn as it is."""
        self._editor, self._client, self._quirks, self._end_prompts = editor, client, quirks, end_prompts
        # These three are by approval id. A task can outlive its approval, while the editor still shows it.
        self._requests: dict[str, ev.ApprovalRequested] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._on_screen: set[str] = set()
        # The question that the user's next message answers.
        self._question: ev.ApprovalRequested | None = None

    def apply(self, event: ev.Event) -> None:
        match unwrap_approval(event):
            case ev.ApprovalRequested() as request:
                self._requests[request.approval_id] = request
            case ev.ApprovalResolved(approval_id=key):
                self._requests.pop(key, None)
                if self._question and self._question.approval_id == key:
                    self._question = None
                if not (self._quirks.keeps_cancelled_requests and key in self._on_screen):
                    self._stop_asking(key)

    def ask(self, transcript: Transcript, *, again: bool = False) -> None:
        """Asks about the new approvals, or with `again` about all: an editor may have ignored a request."""
        if self._requests and self._on_screen - self._requests.keys():
            self.stop_asking()
            self._tasks[""] = asyncio.create_task(self._clear_screen(transcript))
            return
        for key, request in self._requests.items():
            if key not in self._tasks or again:
                self._stop_asking(key)
                self._tasks[key] = asyncio.create_task(self._ask(transcript, request))

    def stop_asking(self) -> None:
        for key in list(self._tasks):
            self._stop_asking(key)

    def clear(self) -> None:
        self.stop_asking()
        self._requests.clear()

    async def answer_question(self, message: Message) -> bool:
        """Answers the question that the user was shown. Returns False if none waits."""
        if (request := self._question) and (answer := questions.answer_in(message, request)):
            with suppress(Conflict):
                await self._client.approve(request.approval_id, answer=answer)
                self._requests.pop(request.approval_id, None)
                self._question = None
                return True
        return False

    def _stop_asking(self, key: str) -> None:
        self._on_screen.discard(key)
        if task := self._tasks.pop(key, None):
            task.cancel()

    async def _clear_screen(self, transcript: Transcript) -> None:
        await transcript.note(
            "Another approval waits, behind one that was answered elsewhere. Send `/go` to see it."
        )
        self._end_prompts()

    async def _ask(self, transcript: Transcript, request: ev.ApprovalRequested) -> None:
        if not self._client.may(methods.APPROVAL_RESOLVE):
            await transcript.note("This waits for an answer from an owner or an approver.")
            return
        try:
            has_buttons = request.choices is None or (request.choices and self._quirks.shows_every_option)
            chosen = await self._choose(transcript, request) if has_buttons else approvals.OWN_WORDS
            if request.approval_id not in self._requests:
                await transcript.note("That was already answered elsewhere, so your answer was not used.")
                return
            if chosen == approvals.OWN_WORDS:
                await transcript.send_text(questions.describe(request))
                self._question = request
                self._end_prompts()
            elif chosen:
                await approvals.resolve(self._client, request, chosen)
        except HarnessError as error:
            chosen = None
            await transcript.note(f"Error: {error.message}")
        if not chosen:
            await asyncio.sleep(_DISMISSAL_SECONDS)
            name = request.approval_id[:8]
            await transcript.note(f"The call still waits: `harness approve {name}` or `harness deny {name}`.")

    async def _choose(self, transcript: Transcript, request: ev.ApprovalRequested) -> str | None:
        call, options = await approvals.present(self._client, transcript, request, self._quirks)
        self._on_screen.add(request.approval_id)
        chosen = await permission.request_choice(self._editor, transcript.session.id, call, options)
        self._on_screen.discard(request.approval_id)
        return chosen
