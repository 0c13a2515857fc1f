"""`make bench`: Harness beside other agents, against a scripted model."""

import argparse
import asyncio
import fcntl
import os
import socket
import statistics
import struct
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from bench import beside, scale, targets
from bench.agents import AGENTS
from support.box import Box
from support.model_server import ModelServer

_SET_FLAGS, _UP = 0x8914, 0x1


def isolate():
    """Starts again where only loopback exists, and where no process can outlive the run."""
    if os.getpid() != 1:
        as_root = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
        flags = [*as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
        os.execvpe("unshare", ["unshare", *flags, sys.executable, "-m", "bench", *sys.argv[1:]], env)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def side_by_side(folder, names, trials, rounds):
    with ModelServer() as model:
        agents = [(name, AGENTS[name](folder / name, model.url)) for name in names]
        for _, agent in agents:
            beside.make_project(agent.project)
            # Not counted: it makes the agent's databases, and brings its files into the cache.
            beside.timed(model, agent.once)
            agent.stop()
        for number in range(rounds):
            yield "A bare `bash -c`, ms", "harness", beside.bare_bash()
            for trial in trials:
                for name, agent in agents[number % len(agents) :] + agents[: number % len(agents)]:
                    yield from ((figure, name, value) for figure, value in beside.TRIALS[trial](agent, model))
                    agent.stop()


async def alone(folder, trial):
    with ModelServer() as model:
        box = Box(folder / "user", folder / "project", model)
        box.configure()
        try:
            return [(figure, "harness", value) async for figure, value in scale.TRIALS[trial](box)]
        finally:
            await box.sockets.aclose()
            box.stop()


def measure(options, folder):
    if shared := [trial for trial in options.trials if trial in beside.TRIALS]:
        yield from side_by_side(folder, options.agents, shared, options.rounds)
    for number in range(options.rounds):
        for trial in (trial for trial in options.trials if trial in scale.TRIALS):
            yield from asyncio.run(alone(folder / f"{trial}{number}", trial))


def print_table(head, rows):
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(row), "|")
    print()


def main():
    trials = [*beside.TRIALS, *scale.TRIALS]
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--trials", nargs="+", choices=trials, default=trials)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    isolate()
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for figure, name, value in measure(options, Path(folder)):
            print(f"{name}: {figure}: {value:,.1f}", file=sys.stderr)
            samples[figure, name].append(value)

    def cell(values):
        return (
            f"{statistics.median(values):,.1f} ({min(values):,.1f} to {max(values):,.1f})" if values else ""
        )

    figures = dict.fromkeys(figure for figure, _ in samples)
    rows = [[figure, *(cell(samples.get((figure, name))) for name in options.agents)] for figure in figures]
    print_table(["Median (range)", *options.agents], rows)
    medians = {key: statistics.median(values) for key, values in samples.items()}
    print_table(["Target", "Measured", "At most", ""], targets.rows(medians))


main()
