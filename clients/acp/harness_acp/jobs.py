"""`/jobs` in an editor: lists background jobs, shows their output, stops them and links to their ports."""

import asyncio

from acp import schema as acp

from harness.job_commands import NO_OUTPUT, link_note, list_jobs, parse_request, read_output, stop_job
from harness_acp.markdown import fenced
from harness_acp.thread import Thread


async def run_jobs_command(thread: Thread, rest: str) -> acp.StopReason:
    request, session = parse_request(rest), thread.session
    if request.action == "list":
        await _show(thread, await list_jobs(session))
    elif request.action == "stop":
        await _show(thread, await stop_job(session, request.number))
    elif request.action == "open":
        link = await session.jobs.preview(request.number, request.port)
        await thread.transcript.send_text(f"\n\n<{link.url}>\n\n{link_note(link)}")
    else:
        reading = asyncio.create_task(_show_output(thread, request.number, request.follow))
        thread.job_output_tasks.add(reading)
        try:
            await asyncio.wait([reading])
        finally:
            thread.job_output_tasks.discard(reading)
            reading.cancel()
        if reading.cancelled():
            return "cancelled"
        reading.result()
    return "end_turn"


async def _show_output(thread: Thread, number: int, follow: bool) -> None:
    shown = False
    async for lines in read_output(thread.session, number, follow=follow):
        await _show(thread, lines)
        shown = True
    if not shown:
        await thread.transcript.note(NO_OUTPUT)


async def _show(thread: Thread, text: str) -> None:
    await thread.transcript.send_text(f"\n\n{fenced(text)}\n\n")
