"""Raises the approval for a running command that wants to reach a host, and waits for the answer."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import Preview, ScopeOffer
from harness_server.common.text import clean
from harness_server.processes.jobs import ShellManager
from harness_server.processes.network.questions import HostAnswer, HostQuestion
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id, now

# How long a withdrawal may hold up whatever is stopping the command, when the disk is full.
_WITHDRAWAL_SECONDS = 2


class HostApprover:
    """Connects one session's waiting connections to the answers in its log."""

    def __init__(self, journal: Journal, shells: ShellManager) -> None:
        self._journal, self._shells = journal, shells
        self._answers: dict[str, asyncio.Future[ev.ApprovalResolved]] = {}

    async def ask(
        self, question: HostQuestion, *, background: bool, expiry_minutes: float | None
    ) -> HostAnswer:
        """Cancelling this withdraws the approval."""
        approval_id = new_id()

        def request(_: SessionState) -> list[Record]:
            # A process that a finished command left behind is a job too.
            is_job = background or any(job.call_id == question.call_id for job in self._shells.jobs.values())
            expires = now(expiry_minutes * 60) if expiry_minutes else None
            return [_request(approval_id, question, is_job, expires)]

        answer = self._answers[approval_id] = asyncio.get_running_loop().create_future()
        try:
            await self._journal.record(request, sync=True)
            return _outcome(await answer)
        except asyncio.CancelledError:
            with suppress(HarnessError, TimeoutError):
                async with asyncio.timeout(_WITHDRAWAL_SECONDS):
                    await self._journal.record(lambda state: state.host_approvals.withdraw([approval_id]))
            raise
        finally:
            del self._answers[approval_id]

    def on_commit(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.ApprovalResolved):
                answer = self._answers.get(event.approval_id)
                if answer and not answer.done():
                    answer.set_result(event)


def _request(approval_id: str, question: HostQuestion, is_job: bool, expires: str | None) -> Record:
    hosts, grants = clean(question.hosts), tuple(map(clean, question.grants))
    lasting = [ScopeOffer(scope, ", ".join(grants)) for scope in ("session", "project") if grants]
    text = f"Connect to: {hosts}\n{'Background job' if is_job else 'Command'}: {clean(question.command)}"
    event = ev.ApprovalRequested(
        approval_id,
        question.call_id,
        "network",
        clean(question.reason),
        Preview("text", text, cwd=clean(question.cwd)),
        (ScopeOffer("once", None), *lasting),
        expires=expires,
        title=f"Connect to {hosts}",
        running="job" if is_job else "command",
    )
    return Record(event, md.ApprovalRequested(grants=grants))


def _outcome(answer: ev.ApprovalResolved) -> HostAnswer:
    match answer.decision:
        case "allow":
            return HostAnswer(True, once=answer.scope == "once")
        case "deny":
            why = f"They said: {answer.reason}" if answer.reason else "Do not repeat it or work around it."
            return HostAnswer(False, f"The user denied it. {why}")
        case "expired":
            return HostAnswer(False, "Nobody answered the request for approval in time.")
    return HostAnswer(False, "The request for approval was withdrawn before anyone answered.")
