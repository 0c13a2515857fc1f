"""The notes that follow a command's output: how it ended, its ports, and hints about the sandbox."""

import asyncio
import errno
import signal
from functools import partial

from harness_server.processes import sandbox
from harness_server.processes.job_table import Job
from harness_server.processes.jobs import CommandSpec
from harness_server.processes.process import Process
from harness_server.processes.sandbox import read_only_hints
from harness_server.processes.sandbox.config import SandboxConfig


def describe_exit(process: Process) -> str:
    """Describes how a command ended, as in "exit code 1" or "killed by signal 9 (SIGKILL)"."""
    if error := process.start_error:
        advice = ". Write the command to a file, and run that" if _too_long(error) else ""
        return f"could not start: {error}{advice}"
    if process.exceeded:
        return f"killed, because {process.exceeded}"
    status = process.status or 0
    if status < 0:
        return f"killed by {_signal_name(-status)}"
    # A shell reports a child's death by a signal as 128 plus its number.
    hint = f", which suggests {_signal_name(status - 128)}" if 128 < status < 160 else ""
    return f"exit code {status}{hint}"


def describe_ports(job: Job) -> str:
    return f"{'port' if len(job.ports) == 1 else 'ports'} {', '.join(map(str, job.ports))}"


def ports_note(job: Job) -> str:
    """Returns sentences to append about the ports that a job listens on, if any."""
    if not (job.running and job.ports):
        return ""
    # Otherwise the model sends the user to the address that the server printed.
    private = ", but not at the address that it prints, which only your commands reach" if job.network else ""
    return f" It listens on {describe_ports(job)}. The user can open it from their client (/jobs){private}."


def with_note(text: str, note: str) -> str:
    return f"{text.rstrip()}\n[{note}]" if text.strip() else f"[{note}]"


async def with_hint(text: str, source: CommandSpec | Job, process: Process) -> str:
    """Adds a note to a command's output if the sandbox is the likely cause of its failure."""
    if source.sandbox_config is None:
        return text
    if source.sandbox_config.read_only and isinstance(source, CommandSpec):
        return await _with_read_only_hint(text, source.sandbox_config, source, process)
    if process.start_error and not _too_long(process.start_error):
        return with_note(text, "To run it outside the sandbox, set sandbox: false, which asks the user.")
    failed = process.status != 0 and process.exited.is_set()
    notes = await source.proxy.gate.take_notes() if source.proxy else ""
    explain = partial(sandbox.failure_hint, source.sandbox_config, source.command, text, failed, bool(notes))
    hint = await asyncio.to_thread(explain) if text else None
    text = with_note(text, notes) if notes else text
    return with_note(text, hint) if hint else text


async def _with_read_only_hint(
    text: str, config: SandboxConfig, source: CommandSpec, process: Process
) -> str:
    failed = process.status != 0 and process.exited.is_set()
    if process.start_error:
        advice = "To run it in the ordinary sandbox, set escalate: true, which asks the user."
        return with_note(text, advice) if config.read_only and config.read_only.can_escalate else text
    hint = await asyncio.to_thread(
        read_only_hints.failure_hint, config, source.env, source.cwd, source.command, text, failed
    )
    return with_note(text, hint) if hint else text


def _too_long(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno == errno.E2BIG


def _signal_name(number: int) -> str:
    try:
        return f"signal {number} ({signal.Signals(number).name})"
    except ValueError:
        return f"signal {number}"
