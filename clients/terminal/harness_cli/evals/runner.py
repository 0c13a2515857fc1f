"""Runs eval tasks with a model, under one variant's settings."""

import asyncio
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from harness import Client, HarnessError, Session
from harness_cli.evals.judging import judge
from harness_cli.evals.results import TaskResult
from harness_cli.evals.scratch import copy_files, scratch_folder
from harness_cli.evals.tasks import Task
from harness_cli.evals.unattended import minimal_env, require_sandbox, run_until_stop, unattended_session
from harness_cli.evals.variants import Variant
from harness_protocol import events as ev
from harness_protocol import methods as m
from harness_protocol.params import Resolve, WithEnvironment
from harness_protocol.values import Failure, Restrictions

_DENIAL = "Nobody is here to approve it. Do the task with calls that need no approval."
# Errors that stop the whole run, since every other task would end the same way.
_FATAL_ERRORS = ("no_credentials", "unauthorized", "unreachable", "model_unavailable")
# Errors that count against the agent, so that its work is judged as it stands.
_AGENT_ERRORS = ("context_overflow", "incomplete_reply", "refused")


async def run_tasks(
    client: Client,
    tasks: Sequence[Task],
    variant: Variant,
    *,
    repeats: int = 1,
    parallel: int = 1,
    on_result: Callable[[TaskResult], None] = lambda result: None,
) -> list[TaskResult]:
    """Runs the tasks, and returns results by task and attempt. Stops early if the model is unreachable.

    Cancelling this cancels the running sessions. By then `on_result` has received the finished results.
    """
    # Attempts go round by round, so that a run that is cut short still covers the tasks evenly.
    waiting = [(task, attempt) for attempt in range(1, repeats + 1) for task in tasks]
    results: list[TaskResult] = []

    async def work(run: _Run) -> None:
        while waiting:
            results.append(result := await run.attempt(*waiting.pop(0)))
            on_result(result)
            if result.error and result.error.kind in _FATAL_ERRORS:
                waiting.clear()

    with scratch_folder() as scratch:
        await require_sandbox(client, scratch)
        (scratch / "checks").mkdir()
        run = _Run(client, variant, scratch, minimal_env() | await _api_keys(client))
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(parallel, len(waiting))):
                    workers.create_task(work(run))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
    return sorted(results, key=lambda result: (result.task, result.attempt))


@dataclass(frozen=True)
class _Run:
    client: Client
    variant: Variant
    scratch: Path
    env: dict[str, str]

    async def attempt(self, task: Task, number: int) -> TaskResult:
        work = self.scratch / str(number) / task.name
        try:
            return await self._attempt(task, number, work)
        finally:
            # Delete the work now: outside /tmp, the next attempt could read this one's answer.
            await asyncio.to_thread(shutil.rmtree, work, ignore_errors=True)

    async def _attempt(self, task: Task, number: int, work: Path) -> TaskResult:
        variant, checks = self.variant, self.scratch / "checks"
        await asyncio.to_thread(copy_files, task.folder / "files", work)
        hidden = tuple(map(str, (*task.private_paths(), checks)))
        async with unattended_session(
            self.client,
            work,
            model=variant.model,
            mode=variant.mode,
            effort=variant.effort,
            limits=variant.effective_limits,
            tools=variant.tools,
            env=self.env,
            checks=variant.checks,
            instructions=variant.instructions,
            restrictions=Restrictions(variant.deny, variant.ask, hidden, confined=True),
        ) as session:
            await session.configure(title=f"eval {task.name} {variant.name}"[:200].strip())
            result = await self._turn(session, task, number)
        if result.error:
            return result
        try:
            ran = await judge(self.client, task, work, checks)
        except HarnessError as error:
            return structs.replace(result, error=Failure(error.kind, error.message))
        return structs.replace(
            result, outcome="solved" if ran.passed else "unsolved", check_output=ran.output
        )

    async def _turn(self, session: Session, task: Task, number: int) -> TaskResult:
        """Runs the agent's turn for a task. The outcome is "error" until the work is judged."""
        log: list[ev.Event] = []
        minutes, started, error = self.variant.effective_limits.minutes, time.monotonic(), None
        await session.send(task.spec.prompt.strip())
        try:
            # The daemon checks its time limit only between steps, and one command can take an hour.
            async with asyncio.timeout(minutes and minutes * 60):
                stop = await run_until_stop(self.client, session, log, _answer)
            stop_reason, error = stop.stop_reason, _error(stop)
        except TimeoutError:
            stop_reason = "time_limit"
            if not any(isinstance(event, ev.AssistantMessage) for event in log):
                error = Failure("no_reply", "The model gave no reply within the time limit.")
        seconds, info = time.monotonic() - started, await session.info()
        return TaskResult(
            task=task.name,
            attempt=number,
            outcome="error",
            session_id=session.id,
            model=info.model,
            stop_reason=stop_reason,
            steps=sum(isinstance(event, ev.AssistantMessage) for event in log),
            usage=info.usage,
            cost=info.cost,
            seconds=round(seconds, 2),
            error=error,
        )


def _answer(request: ev.ApprovalRequested) -> Resolve:
    if request.choices is not None:
        return Resolve(request.approval_id, "allow")
    return Resolve(request.approval_id, "deny", reason=f"{_DENIAL} It asked because {request.reason}.")


def _error(stop: ev.TurnEnded | ev.TurnPaused) -> Failure | None:
    match stop:
        case ev.TurnPaused(stop_reason="no_credentials" | "interrupted" | "model_unavailable"):
            return Failure(stop.stop_reason, stop.message or "The turn could not go on.")
        case ev.TurnEnded(stop_reason="cancelled"):
            return Failure("cancelled", "Someone cancelled the session.")
        case ev.TurnEnded(error=Failure() as error) if error.kind not in _AGENT_ERRORS:
            return error
    return None


async def _api_keys(client: Client) -> dict[str, str]:
    """Collects the providers' API keys from the environment. The daemon hides them from commands."""
    providers, env = (await client.call(m.PROVIDER_LIST, WithEnvironment())).providers, client.env
    names = (name for provider in providers for name in (provider.api_key_env, *provider.header_variables))
    return {name: env[name] for name in names if name and name in env}
