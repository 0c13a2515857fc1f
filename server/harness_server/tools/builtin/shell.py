"""The `shell` tool, which runs a bash command in the foreground or as a background job."""

import asyncio
import stat
import time
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from harness_protocol.values import Preview
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.permissions.access import Command, Escalated
from harness_server.permissions.denied_paths import denied_paths, find_restricted_link, unapproved_ask_rules
from harness_server.permissions.policy import Policy
from harness_server.permissions.shell.analysis import analyse
from harness_server.permissions.shell.read_only import is_reader
from harness_server.permissions.shell.script import Script
from harness_server.processes import sandbox
from harness_server.processes.job_table import Job
from harness_server.processes.jobs import CommandSpec, stream_output
from harness_server.processes.network.proxy import CommandProxy
from harness_server.processes.process import Process
from harness_server.redaction import placeholders
from harness_server.store.values import StartedJob
from harness_server.tools import exit_status
from harness_server.tools.command_notes import describe_exit, ports_note, with_hint, with_note
from harness_server.tools.files import paths
from harness_server.tools.host_access import proxy_for
from harness_server.tools.shell_aliases import ALIASES, MAX_SECONDS
from harness_server.tools.tool import Context, Denied, Output, Proposal, Tool, ToolError

DEFAULT_SECONDS = 120
TIMEOUT_ADVICE = "Raise timeout, or set background to true."
# How long to watch a background command, so that the model sees an instant failure in the same step.
_BACKGROUND_WAIT = 0.3
# How long a server gets to listen, so that the result can name its port.
_LISTEN_WAIT = 2.0
_BACKGROUND_OPERATOR = lazy_regex(r"(?<![&|<>])&(?![&>])")


class Arguments(Struct, frozen=True):
    command: str
    cwd: str = "."
    timeout: Annotated[float, Meta(ge=0, description=f"Seconds; default {DEFAULT_SECONDS}")] = DEFAULT_SECONDS
    background: Annotated[bool, Meta(description="false, unless it never ends, as a server does")] = False
    sandbox: Annotated[bool, Meta(description="true, unless a result says to set it to false")] = True
    host_ports: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=65535)], ...],
        Meta(max_length=16, description="Ports of the user's own services that it needs"),
    ] = ()
    escalate: Annotated[bool, Meta(description="false, unless a result says so")] = False


def _access(args: Arguments, ctx: Context) -> Command:
    if not args.command.strip() or "\0" in args.command:
        raise ToolError("command is empty or contains a NUL character. Send a line of bash.")
    if placeholder := placeholders.find_first(args.command):
        raise ToolError(
            f"The command has {placeholder}, which stands for a secret that you cannot see, so it was not "
            "run. Use the variable that holds the secret, or leave that text alone."
        )
    kind = Escalated if args.escalate or args.background else Command
    return kind(args.command, paths.resolve_cwd(args.cwd, args.sandbox, ctx)[0], args.sandbox)


def _existing_folder(args: Arguments, ctx: Context) -> Path:
    cwd, real = paths.resolve_cwd(args.cwd, args.sandbox, ctx)
    with paths.as_tool_errors("enter", cwd, ctx):
        if not stat.S_ISDIR(real.stat().st_mode):
            raise ToolError(f"{paths.show(cwd, ctx)} is a file. Give a folder as cwd, or leave it out.")
    return cwd


def _propose(args: Arguments, ctx: Context) -> Proposal:
    cwd = clean(str(_existing_folder(args, ctx)))
    return Proposal(Preview("command", args.command, cwd=cwd), fingerprint=cwd)


def _command_spec(args: Arguments, ctx: Context, loop: asyncio.AbstractEventLoop) -> CommandSpec:
    """Builds the spec for running a command, with its sandbox, proxy and secret scan. Does blocking I/O."""
    cwd, policy, config = _existing_folder(args, ctx), ctx.policy, ctx.sandbox_config
    script = ctx.script or analyse(args.command, cwd, policy.user_home if policy else Path.home())
    if policy and ctx.approved is None:
        if not config and policy.mode != "full-access":
            _deny_restricted_links(script, policy, ctx)
        elif config and not config.read_only and (asks := unapproved_ask_rules(script, policy)):
            config = replace(config, denied=partial(denied_paths, policy, asks))
    if config and config.read_only and args.background:
        raise ToolError("The read-only sandbox keeps no jobs. Call again without background, with a timeout.")
    history = _may_print_history(script, bool(config and config.read_only))
    spec = CommandSpec(ctx.call_id, args.command, cwd, ctx.env, ctx.redactor, config, history)
    proxy = proxy_for(spec, ctx, args.host_ports, args.background, loop)
    denoise = bool(config) and not _may_print_files(script)
    return replace(spec, proxy=proxy, limits=ctx.resource_limits, trace=ctx.trace, denoise=denoise)


def _may_print_files(script: Script) -> bool:
    """Whether the output may have a file's text, such as a saved log, from which no line may be removed."""
    readers = (part for part in script.parts if is_reader(part.program) or part.program == "git")
    return script.read_only or any(part.uses or part.searches or part.unknown_path for part in readers)


def _deny_restricted_links(script: Script, policy: Policy, ctx: Context) -> None:
    """Denies an unapproved, unsandboxed search that would follow a link to files restricted by a rule."""
    if found := find_restricted_link(script, policy):
        raise Denied(
            f"Denied: the search would follow the link {paths.show(found[0], ctx)} to files that {found[1]} "
            "covers. Search without following links, as `grep -r` does."
        )


def _may_print_history(script: Script, read_only_sandbox: bool) -> bool:
    """Whether the output may have old versions of secret files, from git."""
    searches = [part for part in script.parts if part.searches]
    unjudged = [part for part in script.parts if read_only_sandbox and not part.read_only]
    programs = (words[0].text for part in searches + unjudged for words in part.layers if words)
    return any(name.endswith("git") for name in programs) or (read_only_sandbox and not script.harmless)


async def _wait(process: Process, proxy: CommandProxy | None, seconds: float, ctx: Context) -> bool:
    """Waits for a command to exit, and for the answers to its open host questions. False on timeout."""
    in_time = await stream_output(process, process.exited, seconds, ctx.emit, proxy)
    if proxy and not in_time:
        proxy.gate.withdraw()
    elif proxy and process.all_exited.is_set():
        await proxy.gate.wait_for_answers()
    return in_time


async def _add_job(spec: CommandSpec, process: Process, ctx: Context, *, background: bool) -> Job:
    """Makes a command a job, and waits for a port if it may be a server that is still starting."""
    job, seconds = ctx.shells.add_job(spec, process), 0.0
    if background:
        seconds = _LISTEN_WAIT
    # Without `&`, what is left has detached itself, as `git gc` does. A server does so once it listens.
    elif _BACKGROUND_OPERATOR.search(spec.command):
        seconds = process.began + _LISTEN_WAIT - time.time()
    await ctx.shells.table.wait_for_start(job, seconds)
    return job


def _started(job: Job) -> StartedJob | None:
    return StartedJob(job.call_id, job.number, job.command) if job.running else None


async def run(args: Arguments, ctx: Context) -> Output:
    spec = await asyncio.to_thread(_command_spec, args, ctx, asyncio.get_running_loop())
    seconds = _BACKGROUND_WAIT if args.background else min(args.timeout or DEFAULT_SECONDS, MAX_SECONDS)
    process = ctx.shells.start(spec)
    try:
        # Setting up the sandbox can take longer than a background command is watched.
        await process.started.wait()
        in_time = await _wait(process, None if args.background else spec.proxy, seconds, ctx)
    except BaseException:
        if spec.proxy:
            spec.proxy.gate.withdraw()
        await process.stop()
        raise
    if args.background and not process.start_error:
        job = await _add_job(spec, process, ctx, background=True)
        if started := _started(job):
            advice = "Use the job tool to read its output, wait for it or stop it."
            note = f"Started as job {job.number}.{ports_note(job)} {advice}"
        else:
            note = f"Job {job.number} has already ended: {describe_exit(process)}."
        text = await with_hint(process.output.take(), spec, process)
        return Output(with_note(text, note), failed=bool(process.status), job=started)
    if not in_time:
        await process.stop()
        note = f"Timed out after {seconds:g} s and was stopped. {TIMEOUT_ADVICE}"
        return Output(await with_hint(with_note(process.output.take(), note), spec, process), failed=True)
    # What is hidden is settled when a command starts, so a job could read a secret that appears later.
    stopped = bool(spec.sandbox_config and spec.sandbox_config.read_only) and not process.all_exited.is_set()
    if stopped:
        await process.stop()
    leftover = None if process.all_exited.is_set() else await _add_job(spec, process, ctx, background=False)
    text, started = process.output.take(), _started(leftover) if leftover else None
    failed = process.status != 0 or bool(process.exceeded)
    may_be_answer = failed and not (ctx.status_is_verdict or process.exceeded or process.start_error)
    if may_be_answer and (
        meaning := await asyncio.to_thread(exit_status.answer, args.command, process.status, text)
    ):
        failed, text = False, with_note(text, f"Exit code {process.status}: {meaning}.")
    if failed:
        text = with_note(text, f"Failed: {describe_exit(process)}.")
        if not spec.sandbox_config and ctx.policy and (tmp := ctx.policy.tmp):
            hint = await asyncio.to_thread(sandbox.outside_hint, tmp.folder, f"{args.command}\n{text}")
            text = with_note(text, hint) if hint else text
    if leftover and started:
        text = with_note(
            text, f"It left a process running, which is now job {started.number}.{ports_note(leftover)}"
        )
    elif stopped:
        text = with_note(text, "What it left running was stopped: the read-only sandbox keeps no jobs.")
    elif leftover:
        text = with_note(text, "It left a process running, which has since ended.")
    return Output(await with_hint(text, spec, process) or "[Done, with no output.]", failed, job=started)


TOOL = Tool(
    "shell",
    "Run a bash command and get its output. Each call is a new shell with no terminal and no input. "
    "Installs and downloads work in the sandbox: the user is asked about each new host.",
    Arguments,
    _access,
    _propose,
    run,
    kind="execute",
    verb="Run",
    output="tail",
    hook_names=("Bash",),
    hook_arguments={"background": "run_in_background"},
    explain=lambda call, folder, root: Command(call.subject, folder, call.sandbox),
    aliases=ALIASES,
)
