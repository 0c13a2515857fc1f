"""`python -m benchmarks.crash`, with `tests` on the path."""

import argparse
import asyncio
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.crash.fault import Fault
from benchmarks.crash.phases import PHASES
from benchmarks.crash.plants import PLANTS
from benchmarks.crash.run import Run
from support.jobs import stoppable

# From this many kills on, each phase has been aimed at several times.
FULL_RUN = 200


def parse():
    parser = argparse.ArgumentParser("crash", description="Kill a real daemon, and check what survives.")
    parser.add_argument("--kills", type=int, default=1000, help="default: 1000")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a random one")
    parser.add_argument("--aim", choices=PHASES, help="aim every kill at this phase")
    parser.add_argument("--plant", choices=PLANTS, help="break the daemon so; the run should then fail")
    return parser.parse_args()


def main():
    args, began = parse(), time.monotonic()
    folder, plant = Path(tempfile.mkdtemp(prefix="harness-crash-")).resolve(), PLANTS.get(args.plant)

    def report(run):
        if run.kills % 10 == 0:
            finished, seconds = run.totals["sessions"], time.monotonic() - began
            print(f"{run.kills:5} kills, {finished} sessions finished, {seconds:.0f} s", flush=True)

    print(f"Seed {args.seed}, {args.kills} kills, in {folder}", flush=True)
    run = Run(folder, args.seed, plant=plant, aims=[args.aim] if args.aim else (), report=report)
    try:
        asyncio.run(stoppable(run.go(args.kills)))
    except Fault as fault:
        return f"FAILED with seed {args.seed}, after {run.kills} kills. {fault}\nThe evidence is in {folder}"
    except (KeyboardInterrupt, asyncio.CancelledError):
        shutil.rmtree(folder)
        return f"Stopped after {run.kills} kills."
    shutil.rmtree(folder)
    tables = {
        "Kills by phase (one can land in several)": run.landed.items(),
        "Totals": sorted(run.totals.items()),
    }
    for title, counts in tables.items():
        print(f"\n{title}:", *(f"{count:8,} {name}" for name, count in counts), sep="\n")
    missed = [phase for phase, count in run.landed.items() if not count]
    if missed and args.kills >= FULL_RUN and not args.aim:
        return f"FAILED with seed {args.seed}. No kill landed in: {', '.join(missed)}"
    print(f"\nNo fault in {run.kills} kills, with seed {args.seed}, in {time.monotonic() - began:.0f} s.")
    return 0


sys.exit(main())
