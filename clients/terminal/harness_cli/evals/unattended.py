"""Runs confined sessions with no user present, for evals, task checks and replays."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from harness import Client, Conflict, HarnessError, InvalidParams, Session, Stalled
from harness.turn import unwrap_approval
from harness_protocol import events as ev
from harness_protocol import methods as m
from harness_protocol.params import Resolve, Where

Stop = ev.TurnEnded | ev.TurnPaused


def minimal_env() -> dict[str, str]:
    """Builds a minimal environment, so that a result does not depend on the user's shell."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    # A stale .pyc file can hide an edit that is made within the same second.
    return kept | {"LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}


def require_local(client: Client) -> None:
    if client.is_remote:
        raise InvalidParams("Evals work on local files. Run this on the daemon's machine, without --url.")


async def require_sandbox(client: Client, scratch: Path) -> None:
    require_local(client)
    found = await client.call(m.PERMISSIONS_GET, Where(str(scratch), mode="sandbox-edit"))
    if found.no_sandbox:
        raise HarnessError(
            f"Evals and replays need the sandbox, and {found.no_sandbox}. `harness doctor` says more.",
            kind="no_sandbox",
        )
    if found.root != str(scratch):
        raise InvalidParams(f"Scratch copies would lie in the project {found.root}. Set TMPDIR outside it.")


@asynccontextmanager
async def unattended_session(client: Client, folder: Path, **options: Any) -> AsyncIterator[Session]:
    """Creates a bare session, and on exit cancels its turn and background jobs."""
    session = await client.create_session(folder, bare=True, **options)
    try:
        yield session
    finally:
        await session.cancel(jobs=True)


async def run_until_stop(
    client: Client, session: Session, log: list[ev.Event], answer: Callable[[ev.ApprovalRequested], Resolve]
) -> Stop:
    """Collects events in `log` and answers approvals, until the turn ends or pauses for another reason."""
    async with aclosing(session.updates(log[-1].seq if log else 0)) as updates:
        while True:
            event = await anext(updates)
            if isinstance(event, ev.BaseEvent):
                log.append(event)
            match unwrap_approval(event):
                case Stalled() as stall:
                    # Waiting would use up the task's time, and count against the model.
                    raise HarnessError(stall.message, kind="storage")
                case ev.ApprovalRequested() as request:
                    # A Conflict means that another client answered first.
                    with suppress(Conflict):
                        await client.call(m.APPROVAL_RESOLVE, answer(request))
                case ev.TurnPaused(stop_reason="awaiting_human" | "awaiting_child"):
                    pass
                case ev.TurnEnded() | ev.TurnPaused() as stop:
                    return stop
