"""Groups the failures in session traces by cause, to find those that recur. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness import Trace
from harness_protocol.traces import TraceEntry

# A failure in only one session is an accident, however often it is repeated there.
MIN_SESSIONS = 2
# What differs between two occurrences of one failure: paths, file names and numbers.
_VARIABLE_PARTS = re.compile(r"\S*/\S*|[\w-]+\.[A-Za-z]\w{0,4}\b|\d+")


@dataclass(frozen=True)
class Occurrence:
    session_id: str
    entry: TraceEntry
    # The next successful call of the same tool, which often shows the fix.
    next_success: TraceEntry | None


@dataclass(frozen=True)
class RecurringFailure:
    key: str
    cases: list[Occurrence]

    @property
    def first_per_session(self) -> list[Occurrence]:
        """The failure's first occurrence in each session."""
        return list({case.session_id: case for case in reversed(self.cases)}.values())[::-1]


def find_recurring(traces: Iterable[Trace]) -> list[RecurringFailure]:
    """Finds the failures that occur in several sessions, the most widespread first."""
    found = [RecurringFailure(key, cases) for key, cases in group_by_kind(traces).items()]
    found.sort(key=lambda each: (-len(each.first_per_session), -len(each.cases)))
    return [each for each in found if len(each.first_per_session) >= MIN_SESSIONS]


def group_by_kind(traces: Iterable[Trace]) -> dict[str, list[Occurrence]]:
    kinds: dict[str, list[Occurrence]] = defaultdict(list)
    for trace in traces:
        for case in _occurrences(trace):
            kinds[_key(case.entry)].append(case)
    return dict(kinds)


def describe(entry: TraceEntry) -> str:
    what = f"{'check ' if entry.kind == 'check' else ''}{entry.name} {entry.text}".strip()
    return f"{what} → {entry.detail}" if entry.detail else what


def _occurrences(trace: Trace) -> Iterator[Occurrence]:
    copied = {turn.number for turn in trace.turns if turn.copied}
    cases: list[Occurrence] = []
    successes: dict[tuple[int | None, str], TraceEntry] = {}
    for entry in reversed(trace.entries):
        if entry.turn in copied or entry.kind not in ("call", "check", "pause"):
            continue
        # A project cannot fix a restart or a missing key.
        if (
            entry.failed
            and entry.status != "unknown"
            and entry.name not in ("interrupted", "no_credentials", "model_unavailable")
        ):
            cases.append(Occurrence(trace.session_id, entry, successes.get((entry.turn, entry.name))))
        elif entry.kind == "call" and entry.status == "ok":
            successes[entry.turn, entry.name] = entry
    return reversed(cases)


def _key(entry: TraceEntry) -> str:
    if entry.kind != "call":
        return f"{entry.kind} {entry.name}"
    program = entry.text.partition(" ")[0] if entry.name == "shell" else ""
    # A tool's first sentence names the cause, and the rest is advice.
    cause = _VARIABLE_PARTS.sub("_", entry.detail).partition(". ")[0]
    return f"{entry.name} {program} {entry.status} {cause}"
