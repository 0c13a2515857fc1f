"""The results of `session/trace` and `usage/get`."""

from typing import Annotated, Literal

from msgspec import Struct

from harness_protocol.values import CommandRun, EndReason, Failure, Mode, PauseReason, Usage, Verdict, one_of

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
    """A turn's or trace's totals. `duration_ms` is time inside turns, including `waiting_ms` for a person."""

    steps: int
    calls: int
    usage: Usage
    cost: float | None
    duration_ms: int
    waiting_ms: int


class TraceTurn(Struct, frozen=True, kw_only=True):
    """One turn of a trace. A running one has no `stop_reason`, and an open one is timed to its last event."""

    number: int
    turn_id: str
    goal: str
    model: str
    start: str
    stop_reason: Annotated[str, one_of(PauseReason, EndReason)] | None
    verdict: Annotated[str, one_of(Verdict)] | None
    error: Failure | None
    # The turn was copied by a fork, and paid for in the original session.
    copied: bool
    # A rewind has taken the turn out of the conversation.
    rewound: bool = False
    # As in `turn_ended`: what the model itself ran after its last change, if no check applied.
    ran: tuple[CommandRun, ...] = ()
    totals: TraceTotals


class TraceEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A step, call or other item in a trace. Texts are cut to a line; the event at `seq` has the rest."""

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
    # The step's number, for a step and its calls, counted from 1 in each turn.
    step: int | None = None
    call_id: str | None = None
    # Set for a step or a compaction. With `usage` and no `cost`, the cost is unknown.
    model: str | None = None
    usage: Usage | None = None
    cost: float | None = None


class Trace(Struct, frozen=True, kw_only=True):
    """A page of a session's trace, with the next `turns` and `entries`. All pages cover up to `last_seq`."""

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
    """The usage of one day, project or model. If a price is unknown, `cost` is null: see `known_cost`."""

    name: str
    steps: int
    usage: Usage
    cost: float | None
    known_cost: float


class UsageReport(Struct, frozen=True):
    """Tokens and cost, in total and by day, project and model. Days with no usage are left out."""

    total: UsageRow
    days: list[UsageRow]
    projects: list[UsageRow]
    models: list[UsageRow]
