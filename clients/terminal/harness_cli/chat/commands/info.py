"""Slash commands that report on the session: its status, usage and skills, and a copy of a reply."""

from harness import InvalidParams
from harness import events as ev
from harness.formatting import plural
from harness.slash_commands import describe_skills, describe_status, describe_usage
from harness_cli.chat.chat import Chat
from harness_cli.chat.paint import paint_lines
from harness_cli.chat.wrapping import wrap
from harness_cli.common import all_events
from harness_cli.input import clipboard
from harness_protocol.rewinds import Rewinds


async def status(chat: Chat, _: str) -> None:
    """Show the session's folder, model, mode and context"""
    chat.transcript.block(wrap(paint_lines(await describe_status(chat.client, chat.session))))


async def usage(chat: Chat, _: str) -> None:
    """Show tokens and cost: here, today and for 30 days"""
    chat.transcript.block(wrap(paint_lines(await describe_usage(chat.client, chat.session))))


async def skills(chat: Chat, _: str) -> None:
    """List the skills and command files"""
    chat.transcript.block(wrap(paint_lines(await describe_skills(chat.session, chat.commands))))


async def copy(chat: Chat, which: str) -> None:
    """Copy the last reply; /copy 2 for the one before"""
    if which and not (which.isdecimal() and len(which) < 10 and int(which)):
        raise InvalidParams("/copy takes a number, such as 2 for the reply before the last, or nothing.")
    events = [event async for event in all_events(chat.session)]
    rewinds, back = Rewinds().fold(events), int(which or 1)
    replies = [
        event.text
        for event in events
        if isinstance(event, ev.AssistantMessage) and event.text.strip() and not rewinds.dropped(event.seq)
    ]
    if len(replies) < back:
        raise InvalidParams(
            f"/copy goes back {len(replies)} at most." if replies else "There is no reply yet."
        )
    text = replies[-back].strip("\n")
    size = plural(text.count("\n") + 1, "line")
    if await clipboard.write(text):
        chat.transcript.note(f"Copied {size}.")
    else:
        chat.display.copy(text)
        chat.transcript.note(f"Asked your terminal to copy {size}. If it does not allow that, use /export.")
