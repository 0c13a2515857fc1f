"""Follows a turn outside the chat, then prints how it ended and what to do next."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Protocol

import click

from harness import Answer, Conflict, Delta, Disconnected, HarnessError, Result, Session, Stalled
from harness.formatting import format_cost, plural
from harness.stream import Update
from harness.turn import Approve, OnUpdate
from harness_cli.common import CANCELLED, DONE, ERROR, PAUSED
from harness_cli.input.approval import InputClosed, terminal_approver
from harness_cli.output.listings import mention_running_jobs
from harness_cli.output.progress import Progress
from harness_cli.output.screen import echo_err, print_error, print_json, short_id, warn
from harness_protocol.events import ApprovalRequested, BaseEvent, MessageDelivered, UserMessage

events_option = click.option(
    "--json", "as_json", is_flag=True, help="Print only the events, one a line. Never ask."
)
wait_option = click.option("--wait", is_flag=True, help="At an approval, stay until someone answers.")


class Turn(Protocol):
    def __call__(self, *, approve: Approve | None, on_update: OnUpdate, wait: bool) -> Awaitable[Result]: ...


async def follow_turn(
    session: Session,
    turn: Turn,
    *,
    as_json: bool = False,
    wait: bool = False,
    owned: bool = True,
    queued: bool = False,
    after: int = 0,
) -> int:
    """Prints a turn's progress, and returns the exit status. Ctrl-C cancels it only if it is `owned`.

    With `queued`, another turn is running first, and until that ends Ctrl-C only withdraws our message.
    """
    ask = None if as_json else terminal_approver()
    progress = Progress(messages=not owned, prompts=ask is not None)
    name = short_id(session.id)

    queued_id: str | None = None

    def approve(request: ApprovalRequested) -> Awaitable[Answer]:
        assert ask
        progress.show_before_prompt(request)
        return ask(request)

    def show(update: Update) -> None:
        nonlocal queued, queued_id
        if queued and isinstance(update, UserMessage):
            queued_id = update.message_id
            echo_err("The message waits for the session's current work. Ctrl-C withdraws it.", dim=True)
        elif isinstance(update, MessageDelivered):
            queued = False
        if isinstance(update, Stalled):
            if not wait:
                raise HarnessError(
                    f"{update.message} The turn goes on by itself then: `harness attach {name}`."
                )
            warn(update.message)
        elif isinstance(update, Delta):
            if not as_json:
                progress(update)
        elif isinstance(update, BaseEvent) and update.seq > after:
            print_json(update, indent=None) if as_json else progress(update)

    try:
        result = await turn(approve=approve if ask else None, on_update=show, wait=wait)
    except InputClosed as error:
        result = Result(session.id, "awaiting_human", paused=True, approval=error.request)
    except Disconnected as error:
        raise Disconnected(f"{error.message} Nothing is lost: `harness attach {name}` picks up.") from error
    except asyncio.CancelledError:
        progress.end_line()
        if queued and queued_id:
            with suppress(Conflict):
                await session.withdraw(queued_id)
                echo_err("Withdrawn.")
                return CANCELLED
        if queued or not owned:
            echo_err(f"Left. The turn goes on; `harness sessions cancel {name}` stops it.")
            return CANCELLED
        with suppress(Disconnected):
            await session.cancel()
        result = Result(session.id, "cancelled")
    finally:
        progress.end_line()
    status = _report(result, quiet=as_json)
    if not as_json:
        with suppress(HarnessError):
            mention_running_jobs(await session.jobs.list(), session)
    if not as_json and not result.paused:
        with suppress(HarnessError):
            info = await session.info()
            for approval in map(short_id, info.host_approvals):
                echo_err(
                    f"A background job waits to reach a host: `harness approve {approval}` "
                    f"or `harness deny {approval}`."
                )
            if info.worktree:
                await _mention_worktree_changes(session)
    return status


async def _mention_worktree_changes(session: Session) -> None:
    if paths := (await session.worktree.diff()).paths:
        name = short_id(session.id)
        echo_err(
            f"The worktree has changes to {plural(len(paths), 'file')}: "
            f"`harness worktree diff {name}`, then `accept` or `discard`."
        )


def _report(result: Result, *, quiet: bool) -> int:
    name = short_id(result.session_id)
    if result.approval:
        approval = short_id(result.approval.approval_id)
        how = approval if result.approval.choices is None else f"{approval} --answer TEXT"
        echo_err(
            f"The turn waits for an answer: `harness approve {how}` or `harness deny {approval}`.\n"
            f"Then `harness attach {name}` shows the rest."
        )
        return PAUSED
    if result.paused:
        echo_err(f"Paused: {result.message or result.stop_reason}", fg="yellow")
        back = f" To roll back: `harness undo {name}`." if result.stop_reason == "repair_limit" else ""
        echo_err(f"To go on: `harness sessions resume {name}`.{back}")
        if result.stop_reason == "model_unavailable":
            echo_err(f'With another model: `harness run --session {name} --model NAME "go on"`.')
        return PAUSED
    if result.error:
        print_error(result.error.message)
        echo_err(f'The session is kept. To go on: `harness run --session {name} "go on"`.', dim=True)
        return ERROR
    if result.stop_reason == "cancelled":
        echo_err(f"Cancelled. The session is {name}.")
        return CANCELLED
    if not quiet:
        usage, about = result.usage, "~" if result.usage.estimated else ""
        tokens = f"{about}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
        echo_err(f"session {name} · {tokens} · {format_cost(result.cost)}", dim=True)
    return DONE
