"""The keys that answer an approval, and their guard against keys that were meant for something else."""

import asyncio
import time
from typing import NamedTuple

from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import KeyPressEvent

from harness_cli.chat.approval import QUIET_AFTER, QUIET_BEFORE, Option, PendingApproval
from harness_cli.chat.chat import Chat


class _Choice(NamedTuple):
    pending: PendingApproval
    option: Option
    # What choosing it has put in the input: its key, or nothing for Enter.
    typed: str


class ApprovalKeys:
    """A key answers only if pressed alone, with a pause on both sides. A held or typed one has none.

    These bindings must be added last, since the last that matches a key wins.
    """

    def __init__(self, chat: Chat) -> None:
        self._chat, self._buffer = chat, chat.composer.buffer
        # When the key being handled was pressed, and the one before it.
        self._pressed = self._pressed_before = 0.0
        # The choice that waits out its pause, and the one that the key being handled has cut short.
        self._waiting: tuple[_Choice, asyncio.TimerHandle] | None = None
        self._interrupted: _Choice | None = None
        chat.display.app.key_processor.before_key_press += self._before_key
        asking = ~is_searching & Condition(self._is_asking)
        idle = asking & Condition(lambda: not self._buffer.text)
        paging = Condition(lambda: bool(chat.pending and chat.pending.unseen))
        takes_back = Condition(
            lambda: bool(chat.my_queued_messages() and chat.pending and not chat.pending.position)
        )
        add = chat.keys.add
        for key in "yYnNrR123456789":
            add(key, filter=idle)(self._type)
        add("enter", filter=idle & ~paging)(self._enter)
        add("enter", filter=asking & Condition(self._follows_choice))(
            lambda _: self._answer(self._interrupted)
        )
        add("up", filter=idle & ~paging & ~takes_back)(lambda _: self._move(-1))
        add("down", filter=idle & ~paging)(lambda _: self._move(1))
        add(" ", filter=idle & paging)(lambda _: self._page(rest=False))
        add("end", filter=idle & paging)(lambda _: self._page(rest=True))

    def _is_asking(self) -> bool:
        pending = self._chat.pending
        return bool(pending and not (self._chat.picker or pending.entering_text or pending.answered))

    def _follows_choice(self) -> bool:
        """Whether this key comes straight after an answer's own, as Enter does in `y` and Enter."""
        return bool(self._interrupted and self._interrupted.typed)

    def _before_key(self, _: object) -> None:
        self._pressed_before, self._pressed = self._pressed, time.monotonic()
        self._interrupted = self._stop_waiting()

    def _stop_waiting(self) -> _Choice | None:
        if not self._waiting:
            return None
        (choice, timer), self._waiting = self._waiting, None
        timer.cancel()
        choice.pending.choosing = False
        return choice

    def _type(self, event: KeyPressEvent) -> None:
        self._buffer.insert_text(event.data)
        if (pending := self._chat.pending) and (option := pending.option_for(event.data)):
            self._choose(_Choice(pending, option, event.data))

    def _enter(self, _: KeyPressEvent) -> None:
        pending = self._chat.pending
        if pending and not self._choose(_Choice(pending, pending.options[pending.position], "")):
            self._chat.footer.show_hint("that enter came too soon to be an answer: press it again")

    def _choose(self, choice: _Choice) -> bool:
        """Starts the pause after a choice, if there was one before it."""
        if self._pressed - max(self._pressed_before, choice.pending.shown_at) <= QUIET_BEFORE:
            return False
        timer = asyncio.get_running_loop().call_later(QUIET_AFTER, lambda: self._answer(self._stop_waiting()))
        self._waiting, choice.pending.choosing = (choice, timer), True
        return True

    def _answer(self, choice: _Choice | None) -> None:
        chat = self._chat
        if not choice or self._buffer.text != choice.typed:
            return
        self._buffer.reset()
        chat.footer.show_hint("", 0)
        if choice.pending is chat.pending and choice.option.answer:
            chat.spawn(chat.answer(choice.pending, choice.option.answer))
        else:
            choice.pending.entering_text = True
        chat.display.app.invalidate()

    def _move(self, steps: int) -> None:
        # Moving the mark is part of answering, so Enter may follow at once.
        self._pressed = self._pressed_before
        if self._chat.pending:
            self._chat.pending.move(steps)

    def _page(self, *, rest: bool) -> None:
        if self._chat.pending:
            self._chat.display.show(self._chat.pending.next_page(rest=rest))
