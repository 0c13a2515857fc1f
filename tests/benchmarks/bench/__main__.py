"""`make bench`: Harness beside other agents, against a scripted model."""

import argparse
import asyncio
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import psutil

from benchmarks.bench import checkpoints, comparison, scale, targets
from benchmarks.bench.agents import AGENTS
from benchmarks.bench.isolation import isolate
from support.box import Box, clean_env
from support.model_server import ModelServer

ALONE = scale.TRIALS | checkpoints.TRIALS


def side_by_side(folder, names, trials, rounds):
    with ModelServer() as model:
        agents = [(name, AGENTS[name](folder / name, model.url)) for name in names]
        for name, agent in agents:
            print(f"{name}: warming up", file=sys.stderr)
            comparison.make_project(agent.project)
            # Not counted: it makes the agent's databases, and brings its files into the cache.
            comparison.timed(model, agent.once)
            agent.stop()
            comparison.check_sandbox(agent, model)
            agent.stop()
        for number in range(rounds):
            yield "A bare `bash -c`, ms", "harness", comparison.bare_bash(clean_env(folder))
            for trial in trials:
                for name, agent in agents[number % len(agents) :] + agents[: number % len(agents)]:
                    yield from (
                        (figure, name, value) for figure, value in comparison.TRIALS[trial](agent, model)
                    )
                    agent.stop()


async def alone(folder, trial):
    with ModelServer() as model:
        box = Box(folder / "user", folder / "project", model)
        box.configure()
        try:
            return [(figure, "harness", value) async for figure, value in ALONE[trial](box)]
        finally:
            await box.sockets.aclose()
            box.stop()


def measure(options, folder):
    if shared := [trial for trial in options.trials if trial in comparison.TRIALS]:
        yield from side_by_side(folder, options.agents, shared, options.rounds)
    for number in range(options.rounds):
        for trial in (trial for trial in options.trials if trial in ALONE):
            yield from asyncio.run(alone(folder / f"{trial}{number}", trial))


def print_table(head, rows):
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(row), "|")
    print()


def parse():
    trials = [*comparison.TRIALS, *ALONE]
    parser = argparse.ArgumentParser("bench", description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--trials", nargs="+", choices=trials, default=trials)
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.agents = list(dict.fromkeys(options.agents))
    return options


def main():
    options = parse()
    isolate()
    samples, before = defaultdict(list), psutil.cpu_times()
    with tempfile.TemporaryDirectory() as folder:
        for figure, name, value in measure(options, Path(folder)):
            print(f"{name}: {figure}: {value:,.1f}", file=sys.stderr)
            samples[figure, name].append(value)

    def cell(values):
        return (
            f"{statistics.median(values):,.1f} ({min(values):,.1f} to {max(values):,.1f})" if values else ""
        )

    figures = dict.fromkeys(figure for figure, _ in samples)
    names = [name for name in AGENTS if any(name == measured for _, measured in samples)]
    rows = [[figure, *(cell(samples.get((figure, name))) for name in names)] for figure in figures]
    print_table(["Median (range)", *names], rows)
    medians = {key: statistics.median(values) for key, values in samples.items()}
    print_table(["Target", "Measured", "At most", ""], targets.rows(medians))
    after = psutil.cpu_times()
    stolen, used = after.steal - before.steal, after.user + after.system - before.user - before.system
    print(f"Other virtual machines took {stolen / (stolen + used):.0%} of the CPU time that this run wanted.")


main()
