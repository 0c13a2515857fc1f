"""`make bench`: Harness beside other agents, against a scripted model."""

import argparse
import asyncio
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import psutil

from benchmarks.bench import comparison, large_trees, scale, targets
from benchmarks.bench.agents import AGENTS
from benchmarks.bench.idle import idle
from benchmarks.bench.isolation import isolate
from benchmarks.bench.toolchain import toolchain
from benchmarks.bench.trees import Trees, linux_archive
from support.box import Box, clean_env
from support.model_server import ModelServer

UNSANDBOXED = [name for name, agent in AGENTS.items() if not agent.sandboxed]
# The trials that compare agents, and who takes each. A sandbox changes only what a command costs.
COMPARED = {
    "one_answer": UNSANDBOXED,
    "shell_steps": list(AGENTS),
    "writing_steps": list(AGENTS),
    "read_steps": UNSANDBOXED,
    "memory": UNSANDBOXED,
    "tree_steps": list(AGENTS),
    "idle": UNSANDBOXED,
}
EACH_ROUND = {"deltas": scale.deltas, "flood": scale.flood}
# These take long to set up, so they do it once, and then run all their rounds.
SET_UP_ONCE = {each.__name__: each for each in (scale.long_session, scale.many_sessions, toolchain)}
ALONE = [*large_trees.TRIALS, *EACH_ROUND, *SET_UP_ONCE]
TRIALS = COMPARED | {trial: ["harness"] for trial in ALONE}
QUICK = {
    "one_answer": ["harness", "pi"],
    "shell_steps": ["harness", "pi"],
    "writing_steps": ["harness-sandboxed", "codex-sandboxed"],
    "read_steps": ["harness", "pi"],
    **{trial: ["harness"] for trial in ("memory", "idle", "finding_files", "completion", "sandboxed_writes")},
}


def side_by_side(folder, plan, rounds, trees):
    with ModelServer() as model:
        names = [name for name in AGENTS if any(name in takers for takers in plan.values())]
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
            for trial, takers in plan.items():
                taking = [(name, agent) for name, agent in agents if name in takers]
                if trial == "idle":
                    yield from idle(taking, model, trees, folder / f"idle{number}")
                    continue
                first = number % len(taking)
                for name, agent in taking[first:] + taking[:first]:
                    agent.project = folder / name / "project"
                    more = [trees] if trial == "tree_steps" else []
                    for figure, value in getattr(comparison, trial)(agent, model, *more):
                        yield figure, name, value
                    agent.stop()


async def alone(folder, trial, *args):
    with ModelServer() as model:
        box = Box(folder / "user", folder / "project", model)
        box.configure()
        try:
            return [(figure, "harness", value) async for figure, value in trial(box, *args)]
        finally:
            await box.sockets.aclose()
            box.stop()


def measure(plan, rounds, folder, trees):
    if compared := {trial: takers for trial, takers in plan.items() if trial in COMPARED}:
        yield from side_by_side(folder, compared, rounds, trees)
    for number in range(rounds):
        for trial in plan:
            place = folder / f"{trial}{number}"
            if trial in large_trees.TRIALS:
                yield from asyncio.run(alone(place, large_trees.TRIALS[trial], trees))
            elif trial in EACH_ROUND:
                yield from asyncio.run(alone(place, EACH_ROUND[trial]))
            elif trial in SET_UP_ONCE and number == 0:
                yield from asyncio.run(alone(place, SET_UP_ONCE[trial], rounds))


def print_table(head, rows):
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(row), "|")
    print()


def parse():
    parser = argparse.ArgumentParser("bench", description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--quick", action="store_true", help="only large trees, steps, cold start and memory")
    parser.add_argument("--trees", type=Path, help="a folder in which to keep the large trees for later runs")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.plan = {
        trial: chosen
        for trial, takers in (QUICK if options.quick else TRIALS).items()
        if trial in options.trials and (chosen := [name for name in takers if name in options.agents])
    }
    if options.plan.keys() & {"tree_steps", "idle", *large_trees.TRIALS}:
        # A missing archive stops the run now, and not minutes into it.
        linux_archive()
    return options


def main():
    options = parse()
    isolate()
    samples, before = defaultdict(list), psutil.cpu_times()
    with tempfile.TemporaryDirectory() as folder:
        trees = Trees((options.trees or Path(folder) / "trees").resolve())
        for figure, name, value in measure(options.plan, options.rounds, Path(folder), trees):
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
