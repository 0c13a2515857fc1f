"""The transcript viewer: the whole session with nothing collapsed, in a pager that follows the turn."""

import asyncio
import time
from contextlib import aclosing

from prompt_toolkit.application import in_terminal

from harness import Delta
from harness import events as ev
from harness_cli.chat.chat import Chat
from harness_cli.chat.pager import Pager
from harness_cli.chat.paint import paint, paint_lines
from harness_cli.chat.transcript import Transcript
from harness_cli.common import all_events


async def show(chat: Chat) -> None:
    if chat.viewing:
        return
    chat.viewing = True
    try:
        await _show(chat)
    finally:
        chat.viewing = False
        if chat.pending:
            # A key that was meant for the pager must not answer a request that has only now come into view.
            chat.pending.shown_at = time.monotonic()


async def _show(chat: Chat) -> None:
    session = chat.session
    pager = Pager(lambda: _unfinished(transcript), lambda: "An approval is waiting" if chat.pending else "")
    transcript = Transcript(pager.add, chat.client_name, full=True)
    events = [event async for event in all_events(session)]
    transcript.rewinds.fold(events)
    for event in events:
        transcript.event(event)

    async def follow() -> None:
        async with aclosing(session.updates(events[-1].seq)) as updates:
            async for update in updates:
                if isinstance(update, Delta):
                    transcript.delta(update)
                elif isinstance(update, ev.BaseEvent):
                    transcript.event(update)

    following = chat.spawn(follow())
    try:
        async with in_terminal():
            await pager.run()
    finally:
        following.cancel()
        await asyncio.wait([following])


def _unfinished(transcript: Transcript) -> list[str]:
    """Returns the lines of the reply that is streaming and of the calls that are running."""
    lines = []
    if reply := transcript.reply:
        if reply.thinking and not reply.printed:
            lines += ["", *paint_lines(reply.thinking.rstrip(), "dim", indent="    ")]
        if text := reply.text[reply.printed :].strip("\n"):
            lines += ["", *paint_lines(text)]
    for running in transcript.running.values():
        lines.append(f"{paint('…', 'cyan')} {paint(running.label)}")
        lines += paint_lines(running.output.rstrip(), "dim", indent="  ") if running.output else []
    return lines
