import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.crash.fault import Fault
from benchmarks.crash.plants import PLANTS
from benchmarks.crash.run import Run
from support.box import clean_env

# A busy machine slows every start of the daemon, and these have many.
pytestmark = pytest.mark.timeout(180)


async def test_the_promises_hold_through_kills(tmp_path):
    aims = ["edit", "recovery", "command"]
    run = Run(tmp_path, seed=1, aims=aims, kinds=["user"] * 4)
    await run.go(kills=len(aims))
    assert run.totals["calls ok"]
    assert "command" in run.reached


async def test_undo_holds_through_kills(tmp_path):
    aims = ["cancel", "accept", "undo", "rewind"]
    run = Run(tmp_path, seed=1, aims=aims, kinds=["undoer", "worktree"])
    await run.go(kills=len(aims))
    assert run.totals["undo: replied to"]
    assert "cancel" in run.reached


def test_the_command_runs_with_no_aim(tmp_path):
    env = clean_env(tmp_path) | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "benchmarks.crash", "--kills", "1", "--seed", "1"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert "No fault in 1 kills" in done.stdout, done.stderr


@pytest.mark.parametrize("name", PLANTS)
async def test_a_planted_fault_is_caught(tmp_path, name):
    # One aimed kill nearly always does it. On a busy machine it can hit nothing, or another call.
    caught = []
    for seed in range(10):
        (folder := tmp_path / str(seed)).mkdir()
        try:
            await Run(folder, seed, plant=PLANTS[name]).go(kills=1)
        except Fault as fault:
            if fault.kind == PLANTS[name].caught_as:
                return
            caught.append(fault)
    pytest.fail(f"never caught as {PLANTS[name].caught_as}: {caught}")
