"""Runs a task's check, or its solution, in the daemon's sandbox."""

import asyncio
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import Client, HarnessError
from harness_cli.evals.scratch import copy_files, scratch_folder
from harness_cli.evals.tasks import Task
from harness_cli.evals.unattended import minimal_env, require_sandbox, run_until_stop, unattended_session
from harness_protocol import events as ev
from harness_protocol.params import Resolve
from harness_protocol.values import RecordedCall, RecordedReply, Restrictions

# The sandbox keeps `.harness` read-only, so the code under test cannot rewrite its check.
_SCRIPT, _CHECK_FILES = ".harness/task.sh", ".harness/check"
_KEPT_OUTPUT = 4000


@dataclass(frozen=True)
class ScriptResult:
    passed: bool
    output: str


async def judge(client: Client, task: Task, work: Path, checks: Path) -> ScriptResult:
    """Runs a task's check on a fresh copy, under `checks`, of its files plus the answer files from `work`."""
    copy = Path(tempfile.mkdtemp(dir=checks))

    def assemble() -> None:
        copy_files(task.folder / "files", copy, lambda name: not task.is_answer_file(name))
        copy_files(task.folder / "check", copy / _CHECK_FILES)

    try:
        await asyncio.to_thread(assemble)
        try:
            await asyncio.to_thread(copy_files, work, copy, task.is_answer_file)
        except (PermissionError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            return ScriptResult(False, f"The agent's files cannot be put in place: {error}")
        return await _run_script(client, task, copy, task.spec.check)
    finally:
        await asyncio.to_thread(shutil.rmtree, copy, ignore_errors=True)


async def verify_task(client: Client, task: Task) -> str | None:
    """Verifies that a task's check fails at the start and passes with its solution. Returns any problem."""
    if task.spec.solution is None:
        return "It has no `solution`."
    with scratch_folder() as scratch:
        await require_sandbox(client, scratch)
        work = scratch / "work"
        await asyncio.to_thread(copy_files, task.folder / "files", work)
        if (await judge(client, task, work, scratch)).passed:
            return "Its check passes before anything is done."
        if not (ran := await _run_script(client, task, work, task.spec.solution)).passed:
            return f"Its solution fails:\n{ran.output}"
        if not (ran := await judge(client, task, work, scratch)).passed:
            return f"Its check fails with the solution, of which only `writes` counts:\n{ran.output}"
    return None


async def _run_script(client: Client, task: Task, folder: Path, script: str) -> ScriptResult:
    """Runs a script as the only call of a replayed session, which gives it the sandbox and a timeout."""
    (folder / _SCRIPT).parent.mkdir(exist_ok=True)
    (folder / _SCRIPT).write_text(script, "utf-8")
    call = RecordedCall("shell", {"command": f"bash -euo pipefail {_SCRIPT}", "timeout": task.spec.timeout})
    log: list[ev.Event] = []
    session = None
    try:
        async with unattended_session(
            client,
            folder,
            mode="sandbox-edit",
            checks=(),
            env=minimal_env() | {"CHECK": str(folder / _CHECK_FILES)},
            restrictions=Restrictions(hidden=tuple(map(str, task.private_paths())), confined=True),
            replies=[RecordedReply(calls=(call,)), RecordedReply("Done.")],
        ) as session:
            await session.send(f"Run a script of the task {task.name}.")
            await run_until_stop(client, session, log, lambda request: Resolve(request.approval_id, "allow"))
    finally:
        if session:
            await session.delete()
    result = next((event for event in log if isinstance(event, ev.ToolResult)), None)
    if (
        not result
        or result.status not in ("ok", "error")
        or result.output.startswith("[Failed: could not start")
    ):
        why = result.output if result else "The daemon stopped its turn."
        raise HarnessError(f"The task's script was not run. {why}", kind="check_not_run")
    return ScriptResult(result.status == "ok", result.output[-_KEPT_OUTPUT:])
