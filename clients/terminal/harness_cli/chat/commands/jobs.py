"""The slash command for a session's background jobs."""

import asyncio
import threading

from harness.job_commands import NO_OUTPUT, link_note, list_jobs, parse_request, read_output, stop_job
from harness_cli.chat.chat import Chat
from harness_cli.chat.paint import paint, paint_lines
from harness_cli.output.browser import open_private_link
from harness_cli.output.screen import has_display


async def jobs(chat: Chat, rest: str) -> None:
    """List background jobs; /jobs output|stop|open NUMBER"""
    request = parse_request(rest)
    if request.action == "list":
        chat.transcript.block(paint_lines(await list_jobs(chat.session)))
    elif request.action == "stop":
        chat.transcript.note(await stop_job(chat.session, request.number))
    elif request.action == "open":
        await _open(chat, request.number, request.port)
    elif request.follow:
        await _follow(chat, request.number)
    else:
        found = [lines async for lines in read_output(chat.session, request.number, follow=False)]
        chat.transcript.block(paint_lines("\n".join(found) if found else NO_OUTPUT))


async def _open(chat: Chat, number: int, port: int | None) -> None:
    link = await chat.session.jobs.preview(number, port)
    chat.transcript.block([paint(link.url, "cyan")])
    if note := link_note(link):
        chat.display.show([paint(note, "dim")])
    if has_display():
        # Some browsers' commands return only when the window closes.
        threading.Thread(target=open_private_link, args=(link.url,), daemon=True).start()


async def _follow(chat: Chat, number: int) -> None:
    chat.stop_following()
    chat.job_output_task = asyncio.current_task()
    chat.transcript.block([paint(f"Following job {number}. Esc leaves it running.", "dim")])
    async for lines in read_output(chat.session, number, follow=True):
        chat.display.show(paint_lines(lines))
    chat.transcript.note(f"Job {number} has ended.")
