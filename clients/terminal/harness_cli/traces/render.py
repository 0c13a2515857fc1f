"""Renders a session's trace for a terminal. To fit the screen, it folds only the steps that went well."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace
from rich.cells import cell_len, set_cell_size

from harness import NotFound, Trace
from harness.formatting import escape_controls, format_cost, plural, shorten
from harness_cli.output.screen import echo, format_time, short_id
from harness_cli.traces.cells import cost_cell, format_ms, token_cells
from harness_protocol.traces import TraceEntry, TraceTotals, TraceTurn
from harness_protocol.values import Usage

Style = dict[str, Any]
Line = tuple[str, Style]
# Trace entries that fold as one: a step with its calls and their approvals, or a single other entry.
_Block = list[TraceEntry]

PLAIN: Style = {}
DIM: Style = {"dim": True}
BOLD: Style = {"bold": True}
BAD: Style = {"fg": "red"}
WARN: Style = {"fg": "yellow"}
GOOD: Style = {"fg": "green"}

_COLUMNS = {"MODEL": 7, "TOOL": 7, "IN": 7, "CACHE": 6, "OUT": 6, "COST": 8}
_INDENT = " " * 6
_DECISIONS = {"allow": "allowed", "deny": "denied", "stale": "out of date when answered"}
_LABELS = {"message": "user", "note": ""}


def render_trace(trace: Trace, width: int, height: int | None) -> list[Line]:
    """Renders a trace as styled lines, folding as little as it must to fit in `height` rows."""
    renderer = _TraceRenderer(trace, width)
    lines = renderer.lines(None)
    if not height or len(lines) <= height:
        return lines
    merge = len(renderer.lines(1)) > height
    best = renderer.lines(1, merge=merge)
    for keep in range(2, height):
        if len(lines := renderer.lines(keep, merge=merge)) > height:
            break
        best = lines
    return best


class _TraceRenderer:
    def __init__(self, trace: Trace, width: int) -> None:
        self._trace, self._width = trace, width
        self._folded = False
        # Both are keyed by turn number. Entries between turns follow the earlier one, or 0 before any.
        self._inside: dict[int, list[_Block]] = {}
        self._after: dict[int, list[TraceEntry]] = {}
        steps: dict[tuple[int, int | None], _Block] = {}
        calls = {entry.call_id: entry.step for entry in trace.entries if entry.kind == "call"}
        latest = 0
        for entry in trace.entries:
            if entry.turn is None:
                begun = (turn.number for turn in trace.turns[latest:] if turn.start < entry.start)
                latest = max(begun, default=latest)
                self._after.setdefault(latest, []).append(entry)
            elif entry.call_id and (block := steps.get((entry.turn, calls.get(entry.call_id)))):
                block.append(entry)
            else:
                self._inside.setdefault(entry.turn, []).append(block := [entry])
                if entry.kind == "step":
                    steps[entry.turn, entry.step] = block

    def lines(self, keep: int | None, *, merge: bool = False) -> list[Line]:
        """Renders the trace, leaving `keep` blocks unfolded at each end of the last turn, or all if None.

        With `merge`, a run of successful turns folds into one line.
        """
        trace, self._folded = self._trace, False
        facts = [short_id(trace.session_id), trace.model, trace.mode, trace.folder or "no folder"]
        lines = [(self._fit(" · ".join(facts)), BOLD)]
        lines += self._wrapped(f"Tools: {', '.join(trace.tools) or 'none'}", DIM, "", 4)
        if trace.entries:
            lines.append((self._row("", "", "", list(_COLUMNS)), DIM))
        for entry in self._after.get(0, ()):
            lines += self._entry(entry)
        for folded, run in groupby(trace.turns, lambda turn: merge and self._is_foldable(turn)):
            turns = list(run)
            if folded:
                lines.append(self._fold_turns(turns))
                continue
            for turn in turns:
                lines += self._turn(turn, keep if keep is None or turn is trace.turns[-1] else 0)
        if not trace.turns:
            lines.append(("No turn has started yet.", PLAIN))
        lines += [line for text in _summary(trace.totals) for line in self._wrapped(text, BOLD, "", 2)]
        if self._folded:
            lines.append((f"To unfold: harness trace {short_id(trace.session_id)} --all", DIM))
        return lines

    def _entries(self, turn: TraceTurn) -> list[TraceEntry]:
        inside = [entry for block in self._inside.get(turn.number, ()) for entry in block]
        return [*inside, *self._after.get(turn.number, ())]

    def _is_foldable(self, turn: TraceTurn) -> bool:
        went_well = turn.stop_reason == "done" and turn.verdict != "failed" and not turn.rewound
        is_last = turn is self._trace.turns[-1]
        return went_well and not is_last and not any(map(_had_trouble, self._entries(turn)))

    def _fold_turns(self, turns: list[TraceTurn]) -> Line:
        first, last = turns[0].number, turns[-1].number
        label = f"Turn {first}: {turns[0].goal}" if first == last else f"Turns {first} to {last}"
        return self._fold(label, [entry for turn in turns for entry in self._entries(turn)])

    def _turn(self, turn: TraceTurn, keep: int | None) -> Iterator[Line]:
        start = format_time(turn.start) + (", copied" if turn.copied else "")
        start += ", rewound" if turn.rewound else ""
        yield from self._wrapped(f"Turn {turn.number}, {start}: {turn.goal}", BOLD, "", 2)
        blocks = self._inside.get(turn.number, [])
        middle = range(0) if keep is None else range(keep, len(blocks) - keep)
        for foldable, run in groupby(enumerate(blocks), lambda each: each[0] in middle and _routine(each[1])):
            entries = [block for _, block in run]
            if foldable and len(entries) > 1:
                flat = [entry for each in entries for entry in each]
                kinds = [entry.kind for entry in flat]
                text = [plural(kinds.count(kind), kind) for kind in ("step", "approval") if kind in kinds]
                yield self._fold(", ".join(text) or "the plan", flat)
            else:
                yield from (line for each in entries for line in self._block(each))
        yield from self._ending(turn)
        for entry in self._after.get(turn.number, ()):
            yield from self._entry(entry)

    def _ending(self, turn: TraceTurn) -> Iterator[Line]:
        reason = turn.stop_reason or "running"
        text = reason if reason in ("running", "done", "cancelled", "error") else f"paused: {reason}"
        if turn.verdict and not turn.ran:
            text += f", {'checks failed' if turn.verdict == 'failed' else turn.verdict}"
        if len(self._trace.turns) > 1:
            text += f" · {format_ms(turn.totals.duration_ms)} · {format_cost(turn.totals.cost)}"
        bad = reason == "error" or turn.verdict == "failed"
        yield self._fit(f"    = {text}"), BAD if bad else GOOD if reason == "done" else WARN
        for run in turn.ran:
            outcome = "hides its exit status" if run.outcome == "unknown" else run.outcome
            style = GOOD if run.outcome == "passed" else WARN
            yield from self._wrapped(f"the model ran `{run.command}`, which {outcome}", style, _INDENT, 6)
        if turn.error:
            yield from self._wrapped(turn.error.message, BAD, _INDENT, 6)

    def _block(self, entries: list[TraceEntry]) -> Iterator[Line]:
        step, calls = entries[0], [entry for entry in entries if entry.kind == "call"]
        if step.kind != "step":
            yield from self._entry(step)
            return
        if not calls:
            yield self._row(str(step.step), "", f"“{step.text}”", _cells([step])), PLAIN
        for call in calls:
            # A step shares a line with its first call.
            number, shown = (str(step.step), [step, call]) if call is calls[0] else ("", [call])
            row = self._row(number, _mark(call), f"{call.name} {call.text}", _cells(shown))
            yield row, BAD if call.failed else PLAIN
            related = [each for each in entries if each.kind != "call" and each.call_id == call.call_id]
            for each in related:
                yield from self._entry(each)
            if not (related and related[-1].status in ("deny", "open", "cancelled")):
                yield from self._outcome(call)

    def _entry(self, entry: TraceEntry) -> Iterator[Line]:
        took = format_ms(entry.duration_ms)
        if entry.kind == "approval":
            decision = _DECISIONS.get(entry.status or "", entry.status)
            text = f"after {took}, {decision} {entry.detail}"
            if entry.status == "open":
                text = f"waits for a person: {entry.text}"
            yield from self._wrapped(text, DIM if entry.status == "allow" else WARN, _INDENT + "  ", 2)
        elif entry.kind == "hook":
            text = f"{entry.name} hook ({shorten(entry.text, 40)}), {took}: {entry.status}"
            style = WARN if _had_trouble(entry) else DIM
            indent = _INDENT + "  " if entry.call_id else _INDENT
            yield from self._wrapped(": ".join(filter(None, (text, entry.detail))), style, indent, 2)
        elif entry.kind in ("check", "compaction", "call"):
            what = f"{entry.kind} {entry.name}" if entry.kind == "check" else f"{entry.kind} {entry.text}"
            yield self._row("", _mark(entry), what, _cells([entry])), BAD if entry.failed else PLAIN
            yield from self._outcome(entry)
        else:
            label = _LABELS.get(entry.kind, entry.kind)
            if entry.kind == "pause":
                label = "paused" if entry.status == "open" else f"paused for {took}"
                label += f" ({entry.name})"
            style = DIM if entry.kind in ("plan", "note") else PLAIN if entry.kind == "message" else WARN
            yield from self._wrapped(": ".join(filter(None, (label, entry.text))), style, _INDENT, 2)

    def _outcome(self, entry: TraceEntry) -> Iterator[Line]:
        if entry.failed or entry.status == "cancelled":
            text = entry.detail if entry.status == "error" else f"{entry.status}: {entry.detail}".rstrip(": ")
            yield from self._wrapped(text, BAD if entry.failed else DIM, _INDENT + "  ", 2)

    def _fold(self, label: str, entries: list[TraceEntry]) -> Line:
        self._folded = True
        return self._row("", "⋮", label, _cells(entries)), DIM

    def _row(self, number: str, mark: str, text: str, cells: Sequence[str]) -> str:
        right = "".join(f" {cell}".rjust(size) for cell, size in zip(cells, _COLUMNS.values(), strict=True))
        room = self._width - len(_INDENT) - sum(_COLUMNS.values())
        return f"{number:>3} {mark:1} {set_cell_size(self._fit(shorten(text), room), room)}{right}".rstrip()

    def _fit(self, text: str, room: int | None = None) -> str:
        text, room = escape_controls(text).replace("\n", " "), room or self._width
        return text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…"

    def _wrapped(self, text: str, style: Style, indent: str, max_lines: int) -> list[Line]:
        room = self._width - len(indent)
        lines = textwrap.wrap(shorten(text, 2000), room, max_lines=max_lines, placeholder="…")
        return [(self._fit(indent + line), style) for line in lines]


def _routine(block: _Block) -> bool:
    return block[0].kind in ("step", "call", "plan", "hook") and not any(map(_had_trouble, block))


def _had_trouble(entry: TraceEntry) -> bool:
    return entry.failed or entry.status not in (None, "ok", "allow")


def _mark(entry: TraceEntry) -> str:
    if entry.status == "open":
        return "…"
    return "✗" if entry.failed else "✓" if entry.kind == "check" and entry.status == "ok" else ""


def _cells(entries: list[TraceEntry]) -> list[str]:
    related = [entry for entry in entries if entry.usage]
    ran = [entry for entry in entries if entry.kind in ("call", "check") and entry.status != "open"]
    # A call has usage if a subagent did its work.
    waited = [entry for entry in related if entry.kind != "call"]
    times = [format_ms(sum(entry.duration_ms for entry in part)) if part else "" for part in (waited, ran)]
    if not related:
        return [*times, "", "", "", ""]
    costs = [entry.cost for entry in related if entry.cost is not None]
    usage = sum((entry.usage for entry in related if entry.usage), Usage())
    return [*times, *token_cells(usage), cost_cell(sum(costs) if len(costs) == len(related) else None)]


def _summary(totals: TraceTotals) -> list[str]:
    usage, about = totals.usage, "~" if totals.usage.estimated else ""
    waiting = f" ({format_ms(totals.waiting_ms)} waiting for a person)" if totals.waiting_ms else ""
    work = f"{plural(totals.steps, 'step')}, {plural(totals.calls, 'call')}"
    work += f" in {format_ms(totals.duration_ms)}"
    read = f"{about}{usage.input_tokens:,} tokens in ({usage.cache_read_tokens:,} cached)"
    written = f"{about}{usage.output_tokens:,} out" + (" (~ is an estimate)" if usage.estimated else "")
    return [f"{work}{waiting} · {format_cost(totals.cost)}", f"{read}, {written}"]


def select_turn(whole: Trace, number: int | None) -> Trace:
    if number is None:
        return whole
    if not 1 <= number <= len(whole.turns):
        raise NotFound(f"There is no turn {number}: the session has {plural(len(whole.turns), 'turn')}.")
    turn, entries = whole.turns[number - 1], [entry for entry in whole.entries if entry.turn == number]
    return replace(whole, totals=turn.totals, turns=[turn], entries=entries)


def show_trace(found: Trace, *, whole: bool) -> None:
    columns, rows = shutil.get_terminal_size()
    # One row is left for the prompt.
    for text, style in render_trace(
        found, min(max(columns - 1, 60), 120), None if whole else max(rows, 24) - 1
    ):
        echo(text, **style)
