"""Decides what follows a reply that is no answer: a nudge and another request, or the turn's failure."""

from msgspec import Struct

from harness_protocol import events as ev
from harness_server.providers.conversation import ProviderError, Reply
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record

# How many times in a row the model is asked again. Cut text gets more, since each reply adds to it.
MAX_NUDGES = 2
MAX_CONTINUATIONS = 4

_CONTINUE = "Your reply was cut off. Continue from exactly where it stopped, and repeat nothing."
_NOTICES = {
    "cut": "You reached the output limit before you replied. Think less, and take one small step now.",
    "window": "Your reply was cut off. Go on with the task.",
    "empty": "Your reply was empty. If the task is done, give your final answer. If not, go on with it.",
    "malformed": "Your tool call could not be parsed, and did not run. Make it again, with valid arguments.",
}


class FollowUp(Struct, frozen=True):
    """What to commit after a reply, and what to raise then. `incomplete` keeps it from ending the turn."""

    records: tuple[Record, ...] = ()
    incomplete: bool = False
    error: ProviderError | None = None


def follow_up(reply: Reply, turn: Turn) -> FollowUp:
    if not (shortfall := reply.shortfall):
        return FollowUp()
    if shortfall.kind == "empty" and turn.reported and turn.shortfalls:
        warning = "The model had nothing to add to its last message, even when asked."
        return FollowUp((Record(ev.Warned(warning)),))
    has_text = bool(reply.message.text.strip())
    if shortfall.kind == "refusal" or turn.shortfalls >= (MAX_CONTINUATIONS if has_text else MAX_NUDGES):
        return FollowUp(incomplete=True, error=shortfall.error())
    nudge = ev.Nudge(
        "incomplete", f"{shortfall.cause} It was asked to {'go on' if has_text else 'try again'}."
    )
    records = [Record(nudge, md.Nudge(notice=_CONTINUE if has_text else _NOTICES[shortfall.kind]))]
    if shortfall.kind == "window":
        records.append(Record(ev.CompactionStarted("overflow")))
    return FollowUp(tuple(records), incomplete=True)
