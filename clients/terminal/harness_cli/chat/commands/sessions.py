"""Slash commands that switch between sessions, manage one, and page through its history."""

import os
from functools import cache
from pathlib import Path
from typing import cast

from harness import HarnessError, InvalidParams, NotFound, Session, SessionInfo
from harness import events as ev
from harness_cli.chat.chat import PAGE_SIZE, Chat
from harness_cli.chat.export import as_markdown
from harness_cli.chat.history import project_of
from harness_cli.chat.paint import paint
from harness_cli.chat.transcript import Transcript
from harness_cli.common import find_session
from harness_cli.input.paths import path_argument
from harness_cli.output.listings import session_row
from harness_cli.output.screen import short_id
from harness_protocol.values import Effort, Mode


async def new(chat: Chat, _: str) -> None:
    """Start a new session, with the same model and mode"""
    await chat.join(await _create_similar(chat), new=True)


async def clear(chat: Chat, _: str) -> None:
    """Clear the screen and start a new session"""
    session = await _create_similar(chat)
    chat.display.clear()
    await chat.join(session, new=True)


async def _create_similar(chat: Chat) -> Session:
    """Creates a session with the folder and settings of this one, or of its parent if it is a subagent."""
    await chat.ready.wait()
    try:
        session = chat.session
        while (info := await session.info()).parent_id:
            session = await chat.client.session(info.parent_id)
    except NotFound:
        return await chat.create()
    [created] = await session.events(after=0, limit=1)
    return await chat.client.create_session(
        info.folder,
        model=info.model,
        mode=cast(Mode, info.mode),
        effort=cast(Effort | None, info.effort),
        bare=isinstance(created, ev.SessionCreated) and created.bare,
        worktree=bool(info.worktree),
        add_folders=[each for each in info.added_folders if chat.client.is_remote or os.path.isdir(each)],
    )


async def resume(chat: Chat, wanted: str) -> None:
    """Switch to another session"""
    if session_id := wanted or await pick_session(chat):
        await chat.join(await find_session(chat.client, session_id))


async def pick_session(chat: Chat) -> str | None:
    """Offers the sessions, latest first, with those of this project before the others."""
    current = chat.footer.info
    sessions = await chat.client.sessions(limit=1000, top_level=True)
    here = current.folder if current else chat.client.absolute(".")
    project = cache(lambda folder: folder and project_of(folder))
    sessions.sort(key=lambda info: project(info.folder) != project(here))
    found = {each.session_id: _label(each) for each in sessions}
    found.pop(current.session_id if current else "", None)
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
    info = await chat.session.configure(
        folder=chat.client.absolute(folder if chat.client.is_remote else path_argument(folder))
    )
    if info.stop_reason == "interrupted":
        chat.transcript.note("/go carries on with the turn.")


async def export(chat: Chat, name: str) -> None:
    """Save the session as Markdown"""
    path = Path(path_argument(name or f"harness-{short_id(chat.session.id)}.md"))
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
