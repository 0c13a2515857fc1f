"""What `session/trace` and `usage/get` give."""

from typing import Annotated, Literal

from msgspec import Struct

from harness_protocol.values import EndReason, Failure, Mode, PauseReason, Usage, Verdict, one_of

EntryKind = Literal[
    "step",
    "call",
    "approval",
    "check",
    "hook",
    "compaction",
    "pause",
    "retry",
    "nudge",
    "plan",
    "message",
    "warning",
    "note",
]


class TraceTotals(Struct, frozen=True):
    """`duration_ms` is the time inside turns, and `waiting_ms` the part of it spent waiting for a person."""

    steps: int
    calls: int
    usage: Usage
    cost: float | None
    duration_ms: int
    waiting_ms: int


class TraceTurn(Struct, frozen=True, kw_only=True):
    """A turn that runs has no `stop_reason`. One that has not ended is timed up to its latest event."""

    number: int
    turn_id: str
    goal: str
    model: str
    start: str
    stop_reason: Annotated[str, one_of(PauseReason, EndReason)] | None
    verdict: Annotated[str, one_of(Verdict)] | None
    error: Failure | None
    # It came with a fork, and was paid for in the original.
    copied: bool
    totals: TraceTotals


class TraceEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that happened. Its texts are cut to a line, and the event at `seq` has the rest."""

    seq: int
    kind: Annotated[str, one_of(EntryKind)]
    # The turn's number, or null between turns.
    turn: int | None
    start: str
    duration_ms: int
    # The tool, the check, the model, or the reason for a compaction, pause or nudge.
    name: str = ""
    text: str = ""
    # A call's status, an approval's decision, or `ok`, `error` or `cancelled`. `open` until it has one.
    status: str | None = None
    failed: bool = False
    # The line that says why it failed, or how an approval was answered.
    detail: str = ""
    # Of a step and its calls, counted from 1 in each turn.
    step: int | None = None
    call_id: str | None = None
    # Of a step or a compaction. With `usage` and no `cost`, the cost is unknown.
    model: str | None = None
    usage: Usage | None = None
    cost: float | None = None


class Trace(Struct, frozen=True, kw_only=True):
    """Each page holds the next `turns` and `entries`, and all of them are of the log up to `last_seq`."""

    session_id: str
    folder: str | None
    model: str
    mode: Annotated[str, one_of(Mode)]
    tools: list[str]
    last_seq: int
    totals: TraceTotals
    turns: list[TraceTurn]
    entries: list[TraceEntry]
    cursor: str | None = None


class UsageRow(Struct, frozen=True):
    """`cost` is null if any price is unknown, and `known_cost` is that of the rest."""

    name: str
    steps: int
    usage: Usage
    cost: float | None
    known_cost: float


class UsageReport(Struct, frozen=True):
    """The same spending, divided in three ways. Days with none are left out."""

    total: UsageRow
    days: list[UsageRow]
    projects: list[UsageRow]
    models: list[UsageRow]
