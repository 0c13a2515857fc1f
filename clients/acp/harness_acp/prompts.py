"""An editor's open `session/prompt` requests, and the events that end them."""

import asyncio
from dataclasses import dataclass, field

from acp import schema as acp

from harness import HarnessError
from harness import events as ev

_STOP_REASONS: dict[str, acp.StopReason] = {"step_limit": "max_turn_requests", "token_limit": "max_tokens"}


@dataclass(eq=False)
class PendingPrompt:
    """An editor's `session/prompt` request that stays open until its turn ends or pauses."""

    # Only events after this seq can complete the prompt.
    seq: int
    # The prompt's message, while it is still queued behind another turn.
    message_id: str | None
    for_compaction: bool = False
    # No turn runs, and the prompt is open only so that the editor shows an approval.
    for_approvals: bool = False
    cancelled: bool = False
    outcome: asyncio.Future[acp.StopReason] = field(default_factory=asyncio.Future)


def complete_ended(open_prompts: list[PendingPrompt], event: ev.Event) -> None:
    """Completes the editor's open prompts that this event ends."""
    prompts = [prompt for prompt in open_prompts if prompt.seq < event.seq]
    in_turn = [prompt for prompt in prompts if not prompt.message_id]
    match event:
        case ev.MessageDelivered():
            for prompt in prompts:
                if prompt.message_id == event.message_id:
                    prompt.seq, prompt.message_id = event.seq, None
        case ev.MessageWithdrawn():
            complete([each for each in prompts if each.message_id == event.message_id], "cancelled")
        case ev.TurnPaused() if not event.stop_reason.startswith("awaiting_"):
            complete(prompts, _STOP_REASONS.get(event.stop_reason, "end_turn"))
        case ev.ApprovalResolved():
            complete([prompt for prompt in prompts if prompt.for_approvals], "end_turn")
        case ev.Compacted() | ev.Warned(kind="compaction_failed"):
            complete([prompt for prompt in prompts if prompt.for_compaction], "end_turn")
        case ev.TurnEnded(error=error) if error:
            complete(in_turn, HarnessError(error.message, kind=error.kind))
        case ev.TurnEnded():
            complete(in_turn, "cancelled" if event.stop_reason == "cancelled" else "end_turn")


def complete(prompts: list[PendingPrompt], outcome: acp.StopReason | HarnessError) -> None:
    for prompt in (prompt for prompt in prompts if not prompt.outcome.done()):
        if isinstance(outcome, HarnessError):
            prompt.outcome.set_exception(outcome)
        else:
            prompt.outcome.set_result(outcome)
