"""The `job` tool, which lists, reads, waits for and stops background commands."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from harness_protocol.values import Preview
from harness_server.common.text import clip
from harness_server.permissions.access import Internal
from harness_server.processes.job_table import Job
from harness_server.processes.jobs import stream_output
from harness_server.tools import shell_aliases
from harness_server.tools.builtin import shell
from harness_server.tools.command_notes import describe_exit, describe_ports, ports_note, with_hint, with_note
from harness_server.tools.tool import Aliases, Context, Output, Pairs, Proposal, Tool, ToolError

_LISTED = 50
_POLL_SECONDS = 5


class Arguments(Struct, frozen=True):
    action: Literal["list", "output", "wait", "stop"]
    id: Annotated[int, Meta(description="The job's number")] | None = None
    timeout: Annotated[float, Meta(ge=0, description="Seconds to wait")] = shell.DEFAULT_SECONDS


def describe_state(job: Job) -> str:
    process = job.process
    if job.running:
        return "running"
    if process.stopped and not process.exceeded:
        return f"stopped {job.stop_reason}".rstrip()
    if process.outlived_shell and not process.exceeded:
        return f"ended, status unknown: it ran on after its shell, which gave {describe_exit(process)}"
    return f"ended, {describe_exit(process)}"


def _line(job: Job) -> str:
    ports = f", on {describe_ports(job)}" if job.running and job.ports else ""
    return f"Job {job.number} ({describe_state(job)}{ports}): {clip(' '.join(job.command.split()), 120)}"


def _listing(ctx: Context) -> str:
    jobs = list(ctx.shells.jobs.values())[-_LISTED:]
    return "\n".join(map(_line, jobs)) or "There are no jobs. Jobs end when the daemon stops."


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
        listed = list(ctx.shells.jobs.values())[-_LISTED:]
        return Output(_listing(ctx), ended_jobs=tuple(job.call_id for job in listed if not job.running))
    job = _find(args.id, ctx)
    if args.action == "wait":
        seconds = min(args.timeout or shell.DEFAULT_SECONDS, shell_aliases.MAX_SECONDS)
        await stream_output(job.process, job.process.all_exited, seconds, ctx.emit)
    elif args.action == "stop":
        await job.stop()
    await ctx.shells.table.scan_ports(job)
    # The state is read with the output, so that an end is never reported without the last of it.
    state, ended = describe_state(job), () if job.running else (job.call_id,)
    text = await with_hint(job.process.output.take(), job, job.process)
    note = "" if text else " No new output."
    return Output(with_note(text, f"Job {job.number}: {state}.{note}{ports_note(job)}"), ended_jobs=ended)


def _convert(given: dict[str, Any], called: str) -> Pairs:
    """Takes the action from the name of another agent's tool, which has one tool for each."""
    if called in ("KillShell", "KillBash", "TaskStop"):
        yield "action", "stop"
    elif called in ("BashOutput", "TaskOutput", "write_stdin"):
        yield "action", "wait" if given.get("block", called != "BashOutput") else "output"
    if called == "write_stdin" and "yield_time_ms" not in given:
        yield "timeout", _POLL_SECONDS
    for name, value in given.items():
        if name in ("timeout", "timeout_ms", "yield_time_ms"):
            yield (
                "timeout",
                shell_aliases.seconds(value, in_milliseconds=name != "timeout" or called == "TaskOutput"),
            )
        elif name != "block":
            yield name, value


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
    aliases=Aliases(
        ("BashOutput", "TaskOutput", "KillShell", "KillBash", "TaskStop", "write_stdin"),
        dict.fromkeys(("job_id", "bash_id", "shell_id", "task_id", "session_id"), "id"),
        ignored=("max_output_tokens",),
        defaults={"chars": ("",)},
        convert=_convert,
    ),
)
