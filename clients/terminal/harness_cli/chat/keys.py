"""The chat's key bindings."""

import tempfile
import time
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import KeyPressEvent
from prompt_toolkit.keys import Keys

from harness_cli.chat import commands, viewer
from harness_cli.chat.approval_keys import ApprovalKeys
from harness_cli.chat.chat import Chat
from harness_cli.chat.commands import changes
from harness_cli.chat.mode_key import ModeKey
from harness_cli.input import clipboard
from harness_cli.input.files import decode
from harness_protocol.values import Delivery

_DOUBLE_PRESS_SECONDS = 2


class KeyHandler:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._buffer = chat.composer.buffer
        self._last_change = self._last_interrupt = self._last_escape = 0.0
        self._reading_clipboard = 0
        self._buffer.on_text_changed += self._on_text_changed
        empty = Condition(lambda: not self._buffer.text)
        picking = Condition(lambda: bool(chat.picker))
        add, not_searching = chat.keys.add, ~is_searching
        add("enter", filter=not_searching)(self._enter)
        add("tab", filter=not_searching)(self._tab)
        add("escape", filter=not_searching)(self._escape)
        add("c-c", filter=not_searching)(self._interrupt)
        add("c-d", filter=not_searching & empty)(lambda event: event.app.exit())
        add("c-z")(lambda event: event.app.suspend_to_background())
        for newline in (("c-j",), ("escape", "enter")):
            add(*newline, filter=not_searching)(lambda _: self._buffer.insert_text("\n"))
        add(Keys.BracketedPaste, filter=not_searching)(self._paste)
        # Windows Terminal keeps Ctrl-V for itself, so Alt-V does the same.
        for paste in (("c-v",), ("escape", "v")):
            add(*paste, filter=not_searching)(lambda _: chat.spawn(self._paste_clipboard()))
        add("c-o")(self._expand)
        add("c-t")(lambda _: chat.spawn(viewer.show(chat)))
        add("c-g", filter=not_searching)(lambda _: chat.spawn(self._edit()))
        completing = Condition(lambda: bool(self._buffer.complete_state))
        mode_key = ModeKey(chat)
        add("s-tab", filter=~completing)(lambda _: mode_key.press())
        has_queued = Condition(lambda: bool(chat.my_queued_messages()))
        add("up", filter=empty & has_queued)(lambda _: chat.spawn(self._withdraw_last_message()))
        add("up", filter=picking)(lambda _: self._move(-1))
        add("down", filter=picking)(lambda _: self._move(1))
        ApprovalKeys(chat)

    def _on_text_changed(self, buffer: Buffer) -> None:
        self._last_change = time.monotonic()
        if picker := self._chat.picker:
            picker.search(self._chat.composer.text)

    def _paste(self, event: KeyPressEvent) -> None:
        if event.data:
            self._chat.composer.paste(event.data)
        else:
            # Some terminals paste nothing when the clipboard holds an image.
            self._chat.spawn(self._paste_clipboard())

    async def _paste_clipboard(self) -> None:
        self._reading_clipboard += 1
        try:
            content = await clipboard.read()
        finally:
            self._reading_clipboard -= 1
        self._buffer.save_to_undo_stack()
        if isinstance(content, bytes):
            self._chat.composer.paste_image(content)
        else:
            self._chat.composer.paste(content)

    def _enter(self, _: KeyPressEvent) -> None:
        chat, buffer = self._chat, self._buffer
        if chat.picker:
            chat.picker.close(choose=True)
        elif chat.pending and chat.pending.entering_text:
            text = chat.composer.take(remember=False).strip()
            chat.spawn(chat.answer(chat.pending, chat.pending.answer_from_text(text)))
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        # A completed command runs at once, but a completed file name is usually followed by more text.
        elif not self._complete() or buffer.text.startswith("/"):
            self._submit("steer" if chat.busy else "queue")

    def _tab(self, _: KeyPressEvent) -> None:
        if not self._chat.picker and not self._complete() and self._chat.busy:
            self._submit("queue")

    def _complete(self) -> bool:
        if not (state := self._buffer.complete_state) or not state.completions:
            return False
        typed = state.original_document.text
        exact = next((each for each in state.completions if each.text == typed), None)
        self._buffer.apply_completion(state.current_completion or exact or state.completions[0])
        return True

    def _submit(self, delivery: Delivery) -> None:
        chat, typed = self._chat, self._chat.composer.typed
        if self._reading_clipboard:
            chat.footer.show_hint("still reading the clipboard")
            return
        if not typed.strip():
            return
        if typed.startswith("!") and chat.shell_task and not chat.shell_task.done():
            chat.footer.show_hint("one command at a time: esc ends the one that runs")
            return
        text = chat.composer.take().strip()
        if typed.startswith("/") and (command := commands.find(text)):
            chat.spawn(command(chat))
        elif typed.startswith("!") and text[1:].strip():
            chat.shell_task = chat.spawn(chat.shell(text[1:].strip()))
        else:
            chat.spawn(chat.send(text, delivery, typed=typed))

    def _escape(self, _: KeyPressEvent) -> None:
        chat, previous, self._last_escape = self._chat, self._last_escape, 0.0
        if self._buffer.complete_state:
            self._buffer.cancel_completion()
        elif chat.picker:
            chat.picker.close(choose=False)
        elif chat.pending and chat.pending.entering_text:
            chat.pending.entering_text = False
        elif chat.job_output_task and not chat.job_output_task.done():
            chat.stop_following()
            chat.transcript.note("No longer following the job.")
        elif chat.shell_task and not chat.shell_task.done():
            chat.shell_task.cancel()
        elif chat.busy or (chat.footer.info and chat.footer.info.status == "paused"):
            chat.spawn(self._cancel())
        elif not self._buffer.text and not chat.pending:
            # Only a press that had nothing else to do counts as the first of two.
            if time.monotonic() - previous < _DOUBLE_PRESS_SECONDS and previous > self._last_change:
                chat.footer.show_hint("", 0)
                chat.spawn(changes.rewind(chat, ""))
            else:
                self._last_escape = time.monotonic()
                chat.footer.show_hint("esc again rewinds", _DOUBLE_PRESS_SECONDS)

    async def _cancel(self) -> None:
        await self._chat.session.cancel()

    def _interrupt(self, event: KeyPressEvent) -> None:
        if self._chat.picker:
            self._chat.picker.close(choose=False)
        elif self._buffer.text:
            self._chat.composer.take()
        elif time.monotonic() - self._last_interrupt < _DOUBLE_PRESS_SECONDS:
            event.app.exit()
        else:
            self._last_interrupt = time.monotonic()
            stop_hint = "; esc stops the turn" if self._chat.busy else ""
            self._chat.footer.show_hint(f"ctrl+c again leaves{stop_hint}", _DOUBLE_PRESS_SECONDS)

    def _expand(self, _: KeyPressEvent) -> None:
        if not self._chat.composer.expand_pastes():
            self._chat.spawn(viewer.show(self._chat))

    def _move(self, steps: int) -> None:
        if self._chat.picker:
            self._chat.picker.move(steps)

    async def _edit(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "message.md")
            path.write_text(self._chat.composer.text, "utf-8")
            await self._chat.display.edit(path)
            if self._chat.pending:
                # A key that was meant for the editor must not answer a request that it was hiding.
                self._chat.pending.shown_at = time.monotonic()
            self._chat.composer.set_edited(decode(path.read_bytes()).rstrip())

    async def _withdraw_last_message(self) -> None:
        for message in self._chat.my_queued_messages()[-1:]:
            await self._chat.session.withdraw(message.message_id)
