"""The `job` tool, which lists, reads, waits for and stops background commands."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from harness_protocol.values import Preview
from harness_server.common.text import clip
from harness_server.permissions.access import Internal
from harness_server.processes.job_table import Job
from harness_server.processes.jobs import stream_output
from harness_server.tools.builtin import shell
from harness_server.tools.tool import Context, Output, Proposal, Tool, ToolError

_LISTED = 50


class Arguments(Struct, frozen=True):
    action: Literal["list", "output", "wait", "stop"]
    id: Annotated[int, Meta(description="The job's number")] | None = None
    timeout: Annotated[float, Meta(ge=0, description="Seconds to wait")] = shell.DEFAULT_SECONDS


def _state(job: Job) -> str:
    if not job.process.all_exited.is_set():
        return "running"
    return "stopped" if job.process.stopped else f"ended, {shell.describe_exit(job.process)}"


def _listing(ctx: Context) -> str:
    jobs = list(ctx.shells.jobs.values())[-_LISTED:]
    lines = [f"Job {job.number} ({_state(job)}): {clip(' '.join(job.command.split()), 120)}" for job in jobs]
    return "\n".join(lines) or "There are no jobs. Jobs end when the daemon stops."


def _find(number: int | None, ctx: Context) -> Job:
    jobs = ctx.shells.jobs
    if number is None and len(jobs) == 1:
        [number] = jobs
    if number not in jobs:
        if not jobs:
            raise ToolError(f"{_listing(ctx)} To read a file, call read_file; to run a command, call shell.")
        problem = "id is missing" if number is None else f"There is no job {number}"
        raise ToolError(f"{problem}. Give the number of a job.\n{_listing(ctx)}")
    return jobs[number]


async def _run(args: Arguments, ctx: Context) -> Output:
    if args.action == "list":
        return Output(_listing(ctx))
    job = _find(args.id, ctx)
    if args.action == "wait":
        seconds = min(args.timeout or shell.DEFAULT_SECONDS, shell.MAX_SECONDS)
        await stream_output(job.process, job.process.all_exited, seconds, ctx.emit, job.proxy)
    elif args.action == "stop":
        await job.process.stop()
    text = await shell.with_hint(job.process.output.take(), job, job.process)
    note = "" if text else " No new output."
    return Output(shell.with_note(text, f"Job {job.number}: {_state(job)}.{note}"))


TOOL = Tool(
    "job",
    "Manage the commands that shell started in the background: list them, get new output, wait or stop.",
    Arguments,
    lambda args, ctx: Internal(),
    lambda args, ctx: Proposal(Preview("text", f"job {args.action} {args.id or ''}".rstrip())),
    _run,
    verb="Job:",
    output="tail",
    uses_folder=False,
)
