"""Totals tokens and cost as events are committed, so that a usage report need not read any log."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from sqlite3 import Connection
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from harness_protocol.events import AssistantMessage, CommitMessageRequested, Compacted, Event, Warned
from harness_protocol.traces import UsageReport, UsageRow
from harness_protocol.values import SessionInfo, Usage
from harness_server.common.text import clip
from harness_server.store.database import Database

# Every time zone's midnight falls on a quarter of an hour.
QUARTER = 900
# These two limits keep a report within one frame.
MAX_ROWS = 100
MAX_NAME = 300

_ADD = """
    INSERT INTO spending VALUES (
        :quarter, :session, :model,
        (SELECT json_extract(CAST(private AS TEXT), '$.root') FROM events
            WHERE session_id = :session AND seq = 1 AND :folder IS NOT NULL),
        :steps, :input, :output, :read, :write, :estimated, :cost, :unpriced
    ) ON CONFLICT (quarter, session_id, model) DO UPDATE SET
        steps = steps + :steps, input = input + :input, output = output + :output,
        cache_read = cache_read + :read, cache_write = cache_write + :write,
        estimated = estimated OR :estimated, cost = cost + :cost, unpriced = unpriced OR :unpriced
"""
_SUM = """
    SELECT quarter, project, model, sum(steps), sum(cost), max(unpriced), max(estimated),
        sum(input), sum(output), sum(cache_read), sum(cache_write)
    FROM spending WHERE quarter >= ? GROUP BY quarter, project, model
"""


def track_usage(db: Connection, info: SessionInfo, event: Event) -> None:
    """Adds a new event's tokens and cost to the totals. A fork's copies are not counted again."""
    if (
        not isinstance(event, AssistantMessage | Compacted | Warned | CommitMessageRequested)
        or not event.usage
    ):
        return
    if event.usage == Usage() and not isinstance(event, AssistantMessage):
        return
    # A model server can claim any count, and one that overflowed here would fail the step's commit.
    counts = (min(count, 2**40) for count in astuple(event.usage)[:4])
    values = {
        "quarter": int(datetime.fromisoformat(event.time).timestamp()) // QUARTER,
        "session": info.session_id,
        "folder": info.folder,
        "model": event.model if isinstance(event, AssistantMessage) else info.model,
        "steps": isinstance(event, AssistantMessage),
        "estimated": event.usage.estimated,
        "cost": event.cost or 0.0,
        "unpriced": event.cost is None,
    }
    db.execute(_ADD, values | dict(zip(("input", "output", "read", "write"), counts, strict=True)))


class _Sum(Struct):
    steps: int = 0
    cost: float = 0.0
    unpriced: bool = False
    usage: Usage = field(default_factory=Usage)

    def add(self, other: "_Sum") -> None:
        self.steps += other.steps
        self.cost += other.cost
        self.unpriced |= other.unpriced
        self.usage += other.usage

    def row(self, name: str) -> UsageRow:
        cost = None if self.unpriced else self.cost
        return UsageRow(clip(name, MAX_NAME), self.steps, self.usage, cost, self.cost)


class UsageStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def report(self, days: Sequence[datetime]) -> UsageReport:
        """Sums usage by day, project and model. `days` has the start of each day, in order."""
        starts = [int(day.timestamp()) // QUARTER for day in days]
        rows = await self._database.slow_read(lambda db: db.execute(_SUM, (starts[0],)).fetchall())
        return await asyncio.to_thread(_build_report, rows, starts, [day.date().isoformat() for day in days])


def _build_report(rows: list[Any], starts: list[int], dates: list[str]) -> UsageReport:
    total = _Sum()
    days, projects, models = (defaultdict[str, _Sum](_Sum) for _ in range(3))
    for quarter, project, model, steps, cost, unpriced, estimated, new, out, read, written in rows:
        spent = _Sum(steps, cost, bool(unpriced), Usage(new, out, read, written, bool(estimated)))
        day = dates[bisect_right(starts, quarter) - 1]
        for part in (total, days[day], projects[project or "(no folder)"], models[model]):
            part.add(spent)
    by_day = [spent.row(day) for day, spent in sorted(days.items())]
    return UsageReport(total.row("total"), by_day, _top_rows(projects), _top_rows(models))


def _top_rows(parts: dict[str, _Sum]) -> list[UsageRow]:
    ranked = sorted(parts.items(), key=lambda part: (-part[1].cost, -part[1].usage.input_tokens, part[0]))
    rows, rest = [spent.row(name) for name, spent in ranked[:MAX_ROWS]], _Sum()
    for _, spent in ranked[MAX_ROWS:]:
        rest.add(spent)
    return [*rows, rest.row("(others)")] if len(ranked) > MAX_ROWS else rows
