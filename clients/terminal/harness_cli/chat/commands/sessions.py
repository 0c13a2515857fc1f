"""Slash commands that switch between sessions, manage one, and page through its history."""

import os
from pathlib import Path

from harness import HarnessError, InvalidParams, SessionInfo
from harness_cli.chat.chat import PAGE_SIZE, Chat
from harness_cli.chat.export import as_markdown
from harness_cli.chat.paint import paint
from harness_cli.chat.transcript import Transcript
from harness_cli.output.listings import session_row
from harness_cli.output.screen import short_id


async def new(chat: Chat, _: str) -> None:
    """Start a new session"""
    await chat.join(await chat.create(), new=True)


async def resume(chat: Chat, wanted: str) -> None:
    """Switch to another session"""
    if session_id := wanted or await pick_session(chat):
        await chat.join(await chat.client.session(session_id))


async def pick_session(chat: Chat) -> str | None:
    current = chat.footer.info and chat.footer.info.session_id
    sessions = await chat.client.sessions(limit=1000, top_level=True)
    found = {info.session_id: _label(info) for info in sessions if info.session_id != current}
    if not found:
        raise InvalidParams("There is no other session.")
    return await chat.pick("Sessions", found)


async def agents(chat: Chat, _: str) -> None:
    """Open a subagent, or go back to its parent"""
    if parent_id := (await chat.session.info()).parent_id:
        await chat.join(await chat.client.session(parent_id))
        return
    found = {info.session_id: _label(info) for info in await chat.session.children()}
    if not found:
        raise InvalidParams("This session has no subagents. Ask the agent to delegate something.")
    if session_id := await chat.pick("Subagents", found):
        await chat.join(await chat.client.session(session_id))
        chat.transcript.note("This is a subagent. /agents goes back to its parent.")


def _label(info: SessionInfo) -> str:
    name, state, active, _, folder, title = session_row(info)
    return f"{title or 'untitled'} · {folder} · {state} · {active} · {name}"


async def fork(chat: Chat, _: str) -> None:
    """Continue in a copy of this session"""
    original, chat.unused = chat.session.id, False
    await chat.join(await chat.session.fork())
    chat.transcript.note(f"This is a copy. /resume {short_id(original)} returns to the original.")


async def rename(chat: Chat, title: str) -> None:
    """Give the session a title"""
    if not title:
        raise InvalidParams("Give the title: /rename Fix the login page")
    await chat.session.configure(title=title)


async def move(chat: Chat, folder: str) -> None:
    """Update the session's folder after it has moved"""
    if not folder:
        raise InvalidParams("Give the folder's new place: /move ~/work/shop")
    info = await chat.session.configure(folder=chat.client.absolute(folder))
    if info.stop_reason == "interrupted":
        chat.transcript.note("/go carries on with the turn.")


async def export(chat: Chat, name: str) -> None:
    """Save the session as Markdown"""
    path = Path(os.path.expanduser(name or f"harness-{short_id(chat.session.id)}.md"))
    text = await as_markdown(chat.session)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise HarnessError(
            f"Cannot write {path}: {error.strerror}. Name another file: /export FILE"
        ) from error
    chat.transcript.note(f"Saved {path}.")


async def older(chat: Chat, _: str) -> None:
    """Show earlier history"""
    if not (events := await chat.session.events(before=chat.oldest_seq, limit=5 * PAGE_SIZE)):
        raise InvalidParams("There is nothing earlier.")
    chat.oldest_seq = events[0].seq
    chat.transcript.block([paint(f"── earlier: events {events[0].seq:,} to {events[-1].seq:,} ──", "dim")])
    rewinds = chat.transcript.rewinds.fold(events)
    past = Transcript(chat.display.show, chat.client_name, rewinds=rewinds)
    for event in [*events, *chat.transcript.model.unmatched]:
        past.event(event)
    chat.transcript.model.unmatched = past.model.unmatched
    chat.transcript.block([paint("── back to now ──", "dim")])
