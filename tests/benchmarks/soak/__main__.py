"""`python -m benchmarks.soak`, with `tests` on the path."""

import argparse
import asyncio
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.soak import gauges, report
from benchmarks.soak.plants import PLANTS
from benchmarks.soak.run import Run
from support.jobs import stoppable

MINUTES, SESSIONS = 10, 50
REPORT_SECONDS = 30
FAULTS_SHOWN = 20


def parse():
    parser = argparse.ArgumentParser("soak", description="Keep a real daemon busy, and look for leaks.")
    parser.add_argument("--minutes", type=float, default=MINUTES, help=f"default: {MINUTES}")
    parser.add_argument("--sessions", type=int, default=SESSIONS, help=f"at once; default: {SESSIONS}")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a random one")
    parser.add_argument("--plant", choices=PLANTS, help="break the daemon so; the run should then fail")
    args = parser.parse_args()
    if not (args.minutes >= 1 and args.sessions >= 1):
        parser.error("--minutes and --sessions must be at least 1")
    if sys.platform != "linux":
        parser.error("this counts inotify watches, so it needs Linux")
    return args


def main():
    args, began, reports = parse(), time.monotonic(), 0
    folder = Path(tempfile.mkdtemp(prefix="harness-soak-")).resolve()

    def progress(run):
        nonlocal reports
        if (seconds := time.monotonic() - began) // REPORT_SECONDS > reports:
            reports += 1
            readings = "; ".join(f"{name} {value:.0f}" for name, value in run.samples[-1].items())
            print(f"{seconds:4.0f} s: {readings}", flush=True)

    print(f"Seed {args.seed}, {args.sessions} sessions for {args.minutes:g} minutes, in {folder}", flush=True)
    plant = PLANTS[args.plant].code if args.plant else ""
    run = Run(folder, args.seed, args.minutes * 60, args.sessions, plant=plant, report=progress)
    try:
        asyncio.run(stoppable(run.go()))
    except (KeyboardInterrupt, asyncio.CancelledError):
        shutil.rmtree(folder)
        return "Stopped."
    faults = run.world.faults
    if run.rest:
        faults[:0] = gauges.still_growing(run.samples)
        print(f"\n{report.summary(run)}\n\n{report.table(run)}\n", flush=True)
    if faults:
        shown = "\n".join(str(fault)[:2000] for fault in faults[:FAULTS_SHOWN])
        return f"FAILED with seed {args.seed}.\n{shown}\nThe evidence is in {folder}"
    shutil.rmtree(folder)
    if args.minutes >= MINUTES and args.sessions >= SESSIONS and (missed := report.never_happened(run)):
        return f"FAILED with seed {args.seed}. These never happened: {', '.join(missed)}"
    return 0


sys.exit(main())
