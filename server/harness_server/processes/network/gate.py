"""Decides on each connection of one command, asks a person when it must, and explains what went wrong."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Literal

from msgspec import Struct

from harness_server.common.text import clean, clip
from harness_server.processes.network.questions import AskHost, HostAnswer, HostQuestion

MAX_OPEN_QUESTIONS = 16
_MAX_NOTES = 5
_NOBODY = HostAnswer(False, "No rule allows it, and nobody can be asked.")
_TOO_MANY = HostAnswer(False, f"The command already waits for {MAX_OPEN_QUESTIONS} answers about hosts.")
_WITHDRAWN = HostAnswer(False, "The command ended before anyone answered.")
_ADVICE = "Do without it, or tell the user what you need."


class Ruling(Struct, frozen=True):
    """What the session's rules say about a connection."""

    action: Literal["allow", "ask", "deny"]
    reason: str
    # What a question would name, and the rules that it would offer.
    subject: str = ""
    grants: tuple[str, ...] = ()
    # The host in canonical form, and the addresses that were checked. No others may be used.
    host: str = ""
    addresses: tuple[str, ...] = ()
    is_local: bool = False


class Refused(Exception):
    """A connection is not allowed. The message says why."""


# Takes a host, a port, the rules that answers granted to this command, and whether DNS may be used.
Judge = Callable[[str, int, Collection[str], bool], Awaitable[Ruling]]
# A question's subject and grants. Connections that agree in both share it.
_Key = tuple[str, tuple[str, ...]]
# The questions that any of a session's commands has open, with the gate that asks each.
OpenQuestions = dict[tuple[_Key, "HostGate"], asyncio.Future[HostAnswer]]


class HostGate:
    """Authorizes one command's connections. An answer holds until the command ends. Use it on the loop."""

    def __init__(
        self,
        judge: Judge,
        question: Callable[[str, str, tuple[str, ...]], HostQuestion],
        ask: AskHost | None,
        shared: OpenQuestions,
        *,
        is_job: bool,
    ) -> None:
        self._is_job = is_job
        self._judge, self._question, self._ask, self._shared = judge, question, ask, shared
        self._waiting: dict[_Key, asyncio.Task[None]] = {}
        self._answers: dict[_Key, HostAnswer] = {}
        self._granted: set[str] = set()
        # The connections that gave up on a question, and the questions whose answer reached one in time.
        self._abandoned: dict[_Key, tuple[str, int]] = {}
        self._used: set[_Key] = set()
        self._notes: dict[str, None] = {}
        self._paused_at, self._paused_for = 0.0, 0.0
        self._withdrawn = False
        self._ended = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None

    def clock(self) -> float:
        """A monotonic time in seconds, which stands still while a question is open."""
        return (self._paused_at if self._waiting else time.monotonic()) - self._paused_for

    async def authorize(self, host: str, port: int, gave_up: Callable[[], bool]) -> Ruling:
        """Returns once a connection may be made. Raises `Refused`."""
        # A DNS query can carry data out, so the name is judged first, and then its addresses.
        for look_up in (False, True):
            ruling = await self._judge(host, port, self._granted, look_up)
            if ruling.action == "deny":
                target = f"{clip(host, 255)}:{port}"
                raise self._refusal(f"The connection to {target} was denied: {ruling.reason}. {_ADVICE}")
            if ruling.action == "ask":
                await self._get_approval(ruling, port, gave_up)
        self._used.update(key for key, target in self._abandoned.items() if target == (ruling.host, port))
        return ruling

    def note(self, text: str) -> None:
        """Keeps a sentence for the command's result."""
        if len(self._notes) < _MAX_NOTES:
            self._notes[clip(clean(text), 600)] = None

    async def take_notes(self) -> str:
        """Returns what the model should know about the command's connections since the last call."""
        if self._ended.is_set():
            self.withdraw()
        for key in [each for each in self._abandoned if each in self._answers]:
            host, port = self._abandoned.pop(key)
            if self._answers[key].allowed and key not in self._used:
                lasts = (await self._judge(host, port, (), True)).action == "allow"
                outlook = "it will now connect" if lasts else "it will ask again, as the answer was for once"
                self.note(
                    f"The user allowed {key[0]}, but only after the program had stopped waiting. "
                    f"If you run the command again, {outlook}."
                )
        for subject, _ in self._waiting:
            self.note(f"It is waiting for the user to allow {subject}.")
        notes, self._notes = self._notes, {}
        return " ".join(notes)

    async def wait_for_answers(self) -> None:
        while self._waiting:
            await asyncio.wait(self._waiting.values())

    def withdraw(self) -> None:
        """Withdraws the open questions, and raises no more."""
        self._withdrawn = True
        for key in list(self._waiting):
            self._close_question(key, _WITHDRAWN)

    def withdraw_on(self, ended: asyncio.Event) -> None:
        """Withdraws the open questions once a job has ended, since no call waits for their answers."""

        async def watch() -> None:
            await ended.wait()
            self.withdraw()

        self._is_job = True
        self._ended, self._watcher = ended, asyncio.create_task(watch())

    async def _get_approval(self, ruling: Ruling, port: int, gave_up: Callable[[], bool]) -> None:
        key = ruling.subject, ruling.grants
        if key not in self._answers and key not in self._waiting:
            if self._withdrawn or len(self._waiting) >= MAX_OPEN_QUESTIONS:
                raise self._refusal(_denial(key, _WITHDRAWN if self._withdrawn else _TOO_MANY))
            if not self._waiting:
                self._paused_at = time.monotonic()
            self._waiting[key] = asyncio.create_task(self._settle(key, ruling))
        if task := self._waiting.get(key):
            try:
                # Unlike `await task`, this leaves the question open if the connection is cancelled.
                await asyncio.wait([task])
            except asyncio.CancelledError:
                self._abandoned[key] = ruling.host, port
                raise
            if gave_up():
                # Passing its request on now could repeat one that the program has retried.
                self._abandoned[key] = ruling.host, port
                raise Refused("The program stopped waiting.")
        if not (answer := self._answers.get(key, _WITHDRAWN)).allowed:
            raise self._refusal(_denial(key, answer))
        self._used.add(key)

    async def _settle(self, key: _Key, ruling: Ruling) -> None:
        try:
            answer = await self._answer_to(key, ruling)
        except Exception as error:
            answer = HostAnswer(False, f"The user could not be asked: {error}")
        self._record(key, answer)

    async def _answer_to(self, key: _Key, ruling: Ruling) -> HostAnswer:
        if not self._ask:
            return _NOBODY
        # If that question is withdrawn, or allowed only for its own command, the next command asks in turn.
        while theirs := self._question_to_share(key):
            await asyncio.wait([theirs])
            if not theirs.cancelled() and not theirs.result().once:
                return theirs.result()
        question = self._question(ruling.subject, ruling.reason, ruling.grants)
        ours = self._shared[key, self] = asyncio.ensure_future(self._ask(question))
        try:
            answer = await ours
        finally:
            del self._shared[key, self]
        if answer.allowed and not answer.once:
            for other in [gate for asked, gate in self._shared if asked == key]:
                other._close_question(key, answer)
        return answer

    def _question_to_share(self, key: _Key) -> asyncio.Future[HostAnswer] | None:
        for (asked, gate), answer in self._shared.items():
            # Clients do not stop for a job's question, so an unattended turn would wait on it for ever.
            if asked == key and not answer.done() and (self._is_job or not gate._is_job):
                return answer
        return None

    def _close_question(self, key: _Key, answer: HostAnswer) -> None:
        if task := self._waiting.get(key):
            task.cancel()
            self._record(key, answer)

    def _record(self, key: _Key, answer: HostAnswer) -> None:
        if not self._waiting.pop(key, None):
            return
        self._answers[key] = answer
        if answer.allowed:
            self._granted.update(key[1])
        else:
            self.note(_denial(key, answer))
        if not self._waiting:
            self._paused_for += time.monotonic() - self._paused_at

    def _refusal(self, text: str) -> Refused:
        self.note(text)
        return Refused(text)


def _denial(key: _Key, answer: HostAnswer) -> str:
    return f"The connection to {key[0]} was not allowed. {answer.explanation}".rstrip()
