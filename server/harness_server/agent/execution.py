"""Runs one tool call that the gate has allowed, and builds its result."""

import asyncio
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import CallStatus, Image
from harness_server.agent import targets, trials
from harness_server.agent.checkpoints import attribution
from harness_server.agent.checkpoints.checkpointer import Checkpointer
from harness_server.agent.gate import Allowed
from harness_server.common.text import clean, clip
from harness_server.permissions.access import Command, Edit, Edits, Outside, SaveSkill
from harness_server.processes.process import Trace
from harness_server.state.turn import OpenCall
from harness_server.store import metadata as md
from harness_server.store.records import digest
from harness_server.store.values import Saved, Trial
from harness_server.tools.files import content
from harness_server.tools.tool import Denied, Output, Stale, ToolError
from harness_server.workspace.tree import UnsafeIgnoreFile

log = structlog.get_logger()

MAX_NAMED = 200
# Output up to this many characters is redacted on the event loop, which is faster than using a thread.
SHORT_OUTPUT = 4000


class CallResult(NamedTuple):
    """The fields of a call's `tool_result` record."""

    event: ev.ToolResult
    meta: md.ToolResult
    blobs: Mapping[str, bytes] = {}


async def checkpoint_before(allowed: Allowed, checkpointer: Checkpointer) -> Saved | None:
    """Checkpoints whatever a call may be about to change. Returns None if nothing was saved."""
    match allowed.access:
        case Edit(path) if allowed.may_write:
            return await checkpointer.before_edit(path)
        case Edits(paths):
            return await checkpointer.before_edits(paths, named_paths(allowed))
        case SaveSkill(paths):
            return await checkpointer.before_files(paths)
        case Command() | Outside() if allowed.may_write:
            traced = _trace_for(allowed, checkpointer) is not None
            lasting = isinstance(allowed.access, Outside)
            saved = await checkpointer.before_command(_targets(allowed), traced, lasting)
            if (script := allowed.context.script) and (sources := targets.moved(script)):
                await checkpointer.expect_moves(sources)
            return saved
    return None


async def why_not_undoable(allowed: Allowed, checkpointer: Checkpointer) -> str | None:
    """Explains, if so, that an untraced command names a file to overwrite of which no copy can be kept."""
    paths = [path for path in allowed.overwrites if path.is_relative_to(checkpointer.root)]
    if not paths or allowed.call.approved or _trace_for(allowed, checkpointer):
        return None
    return await checkpointer.comparison.why_not_undoable(paths)


async def execute(allowed: Allowed, checkpointer: Checkpointer) -> CallResult:
    allowed = replace(allowed, context=replace(allowed.context, trace=_trace_for(allowed, checkpointer)))
    assert allowed.tool.run, "a subagent does this tool's work"
    began = time.monotonic()
    try:
        output = await allowed.tool.run(allowed.arguments, allowed.context)
    except (ToolError, UnsafeIgnoreFile) as error:
        output = Output(
            str(error), failed=True, denied=isinstance(error, Denied), stale=isinstance(error, Stale)
        )
    except Exception as error:
        output = Output(unexpected_error(allowed.call, error), failed=True)
    inputs = allowed, output, time.monotonic() - began, checkpointer
    if (
        allowed.may_write
        or _runs_code(allowed)
        or output.pictures
        or output.diff
        or len(output.text) > SHORT_OUTPUT
    ):
        return await asyncio.to_thread(_result, *inputs)
    return _result(*inputs)


def named_paths(allowed: Allowed) -> tuple[str, ...]:
    """Lists the project paths that a call names, apart from its working directory."""
    cwd = allowed.access.cwd if isinstance(allowed.access, Command) else None
    return _below(allowed.context.root, (path for path in allowed.named if path != cwd))


def touched_paths(allowed: Allowed) -> tuple[str, ...]:
    """Lists a call's paths in the project; a command's only if they exist. Does blocking I/O."""
    is_command = isinstance(allowed.access, Command)
    return _below(allowed.context.root, (p for p in allowed.named if not is_command or os.path.exists(p)))


def unexpected_error(call: OpenCall, error: Exception) -> str:
    log.error("tool failed", tool=call.request.tool, call_id=call.id, exc_info=error)
    return f"The tool failed: {type(error).__name__}: {error}. Try other arguments or another tool."


def _below(folder: Path, paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(sorted({clean(str(path)) for path in paths if folder in path.parents})[:MAX_NAMED])


def _targets(allowed: Allowed) -> tuple[str, ...]:
    context = allowed.context
    cwd = allowed.access.cwd if isinstance(allowed.access, Command) else context.folder
    git = (attribution.GIT,) if context.script and targets.runs_only_git(context.script) else ()
    return (*targets.in_project(allowed.targets, context.root, cwd), *git)


def _trace_for(allowed: Allowed, checkpointer: Checkpointer) -> Trace | None:
    is_writing_command = allowed.may_write and isinstance(allowed.access, Command)
    return checkpointer.trace_for(
        allowed.call.id, is_writing_command and bool(allowed.context.sandbox_config)
    )


def _saved_after(allowed: Allowed, output: Output, checkpointer: Checkpointer) -> Saved | None:
    if not allowed.may_write:
        return None
    if isinstance(allowed.access, SaveSkill):
        return checkpointer.after_files()
    if isinstance(allowed.access, Edits):
        # A merge or a patch commits its changes together with its writes.
        return Saved(str(allowed.context.root))
    if isinstance(allowed.access, Edit):
        return None if output.stale else checkpointer.after_edit(output.written)
    return checkpointer.after_command(traced=allowed.context.trace is not None)


def _status(output: Output) -> CallStatus:
    if output.denied:
        return "denied"
    return "unknown" if output.unknown else "error" if output.failed else "ok"


def _runs_code(allowed: Allowed) -> bool:
    return bool((script := allowed.context.script) and not script.read_only)


def _trial(allowed: Allowed, result: ev.ToolResult, output: Output) -> Trial | None:
    access, context = allowed.access, allowed.context
    finished = result.status in ("ok", "error") and not allowed.call.request.arguments.get("background")
    if not (isinstance(access, Command) and _runs_code(allowed) and finished and not output.job):
        return None
    command = context.redactor.redact(clean(access.text))
    trial = trials.describe(command, access.cwd, context.root, passed=result.status == "ok")
    # A check runs in the sandbox, and its file must hold no secret.
    return (
        replace(trial, as_check=None) if trial and (command != access.text or not access.sandbox) else trial
    )


def _result(allowed: Allowed, output: Output, seconds: float, checkpointer: Checkpointer) -> CallResult:
    redactor, seen = allowed.context.redactor, allowed.context.seen
    pictures = {digest(picture.data): picture for picture in output.pictures}
    saved = _saved_after(allowed, output, checkpointer)
    refusals = checkpointer.take_refusals() if allowed.context.trace else None
    event = ev.ToolResult(
        allowed.call.id,
        allowed.tool.name,
        _status(output),
        redactor.redact(clean(f"{output.text.rstrip()}\n[{refusals}]" if refusals else output.text)),
        round(seconds * 1000),
        tuple(Image(picture.media_type, blob_id) for blob_id, picture in pictures.items()),
        output.diff and redactor.redact_diff(clean(output.diff)),
        summary=output.summary and redactor.redact(clean(output.summary)),
    )
    # A command may have created paths that it names. The model needs no notice of its own changes to them.
    wrote = isinstance(allowed.access, Command | Edits | SaveSkill) and allowed.may_write
    own = {path for path, _, _ in saved.changes} - set(saved.uncertain) if saved and wrote else set()
    written = [path for path in named_paths(allowed) if path in own] if own else ()
    meta = md.ToolResult(
        seen={clean(path): value for path, value in output.seen.items()} or None,
        touched=touched_paths(allowed) if wrote else (),
        changed=(
            *(path for path in written if path in seen and content.differs(path, seen[path])),
            *output.removed,
        ),
        saved=saved,
        plan=output.plan,
        skill=output.skill,
        job=output.job and replace(output.job, command=clip(redactor.redact(clean(output.job.command)), 200)),
        ended_jobs=output.ended_jobs,
        trial=_trial(allowed, event, output),
    )
    return CallResult(event, meta, {blob_id: picture.data for blob_id, picture in pictures.items()})
