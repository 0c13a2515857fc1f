"""Starts the chat, and prints how to return to its session when it closes."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from math import inf

import harness
from harness_cli.chat import commands
from harness_cli.chat.chat import Chat
from harness_cli.chat.commands.sessions import pick_session
from harness_cli.chat.keys import KeyHandler
from harness_cli.common import Target
from harness_cli.output.listings import mention_running_jobs
from harness_cli.output.screen import echo_err, short_id

Create = Callable[[harness.Client], Awaitable[harness.Session]]
Find = Callable[[Chat], Awaitable[harness.Session | None]]


async def pick(chat: Chat) -> harness.Session | None:
    session_id = await pick_session(chat)
    return await chat.client.session(session_id) if session_id else None


async def open_chat(
    target: Target,
    create: Create,
    find: Find | None = None,
    *,
    draft: str = "",
    task: str = "",
    show_attach_hint: bool = True,
) -> None:
    """Runs the chat on the session that `find` returns, or on a new one.

    `draft` prefills the input, and `task` is sent at once.
    """
    client_name = f"terminal {os.ttyname(sys.stdin.fileno()).removeprefix('/dev/')}"
    chat: Chat | None = None

    def on_notice(message: str) -> None:
        if chat:
            chat.footer.offline = True
            chat.display.app.invalidate()
        # The command that opens the chat has connected already, and may have printed the same notice.
        elif message != target.last_notice:
            echo_err(message)

    async with harness.connect(
        target.url,
        home=target.home,
        folder=target.folder,
        name=client_name,
        patience=inf,
        on_notice=on_notice,
    ) as client:
        chat = Chat(client, client_name, commands.descriptions(), lambda: create(client))
        KeyHandler(chat)
        chat.composer.set(draft)
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, _close, chat)
        try:
            with suppress(EOFError):
                await chat.display.run(lambda: _start(chat, find, task))
        finally:
            # An unsent draft goes to the history.
            chat.composer.take()
            working = chat.busy
            session = await chat.leave()
        if session and show_attach_hint:
            where = f" --url {target.url}" if target.url else ""
            status = "The turn goes on. " if working else ""
            echo_err(f"\n{status}To come back: harness attach {short_id(session.id)}{where}", dim=True)
            if not chat.footer.offline:
                mention_running_jobs(chat.footer.jobs, session)


def _start(chat: Chat, find: Find | None, task: str) -> None:
    async def first_session() -> None:
        try:
            session = await (find(chat) if find else chat.create())
            if session:
                await chat.join(session, new=not find)
        except harness.HarnessError as error:
            chat.display.app.exit(exception=error)
            return
        if not session:
            _close(chat)
        chat.ready.set()
        if session and task:
            chat.composer.remember(task)
            command = commands.find(task)
            chat.spawn(command(chat) if command else chat.send(task, "queue", typed=task))
        # Preload the slow Markdown renderer after the prompt is drawn, and before the first reply needs it.
        await asyncio.sleep(0.1)
        await asyncio.to_thread(import_module, "harness_cli.chat.markdown")

    chat.start()
    chat.spawn(first_session())


def _close(chat: Chat) -> None:
    if chat.display.app.is_running and not chat.display.app.is_done:
        chat.display.app.exit()
