"""A run's result, as `docs/internals/figures.md` holds it."""

import textwrap

from benchmarks.soak import gauges
from benchmarks.soak.model import FAILURES
from support.model_streams import BY_PATH


def table(run):
    lines = ["| The daemon's | At the start | Middle third | Last third | Peak | At rest |", "|---" * 6 + "|"]
    for name in gauges.GAUGES:
        peak = max(sample[name] for sample in run.samples)
        figures = run.start[name], *gauges.thirds(run.samples, name), peak, run.rest[name]
        lines.append(f"| {name} | " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |")
    return "\n".join(lines)


def summary(run):
    totals, served = run.world.totals, run.world.model.served
    mishaps = sum(count for (_, outcome), count in served.items() if outcome != "reply")
    verdict = "the faults below" if run.world.faults else "no fault"
    text = (
        f"With seed {run.seed}, **{run.sessions} sessions at once for {run.seconds / 60:.3g} minutes gave "
        f"{verdict}**, on {run.load:.0%} of a core. In all there were {totals['sessions']:,} sessions and "
        f"{totals['subagents']:,} subagents, with {totals['events']:,} events, {totals['turns']:,} turns "
        f"({totals['cancelled turns']:,} cancelled and {totals['failed turns']:,} failed), "
        f"{totals['calls']:,} calls ({totals['jobs']:,} for jobs), {totals['approvals']:,} approvals "
        f"({totals['host approvals']:,} for hosts), {totals['rewinds']:,} rewinds and "
        f"{totals['compactions']:,} compactions. Of {served.total():,} model requests, {mishaps:,} went "
        "wrong. Of "
        f"{totals['connections']:,} connections, {totals['stalls']:,} stalled and {totals['drops']:,} ended "
        f"without a close; the daemon hung up on {totals['slow clients dropped']:,}."
    )
    return textwrap.fill(text, 120)


def never_happened(run):
    """The cases that the run was meant to exercise, and did not."""
    served, totals = run.world.model.served, run.world.totals
    wanted = ("subagents", "cancelled turns", "approvals", "compactions", "stalls", "slow clients dropped")
    wanted += ("jobs", "host approvals", "rewinds")
    missed = [f"{mishap} on {path}" for path in BY_PATH for mishap in FAILURES if not served[path, mishap]]
    return missed + [name for name in wanted if not totals[name]]
