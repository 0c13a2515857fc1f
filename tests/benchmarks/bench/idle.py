"""The CPU that agents use while a session is open in a large tree and nothing happens."""

import time
from contextlib import suppress

import psutil

from benchmarks.bench.agents import Harness, others
from benchmarks.bench.stopwatch import timed
from benchmarks.bench.trees import LARGE_SPARSE, LINUX

SECONDS, MAX_SETTLING_SECONDS, SESSIONS = 15, 60, 5
# Start-up work, such as a first scan, counts as over once an agent uses less of a core than this.
SETTLED = 0.03


class FewWatches(Harness):
    """Harness in a user namespace that allows too few inotify watches for any of the trees."""

    def program(self):
        script = 'echo 1000 > /proc/sys/user/max_inotify_watches && exec "$@"'
        return ["unshare", "--map-current-user", "--keep-caps", "sh", "-c", script, "sh", *super().program()]


def cpu_seconds(agent):
    """The CPU time of the processes that have this agent's home, and of their finished children."""
    total = 0
    for process in others():
        with suppress(psutil.NoSuchProcess):
            if process.environ().get("HOME") == str(agent.home):
                total += sum(process.cpu_times()[:4])
    assert total, "the agent has no process"
    return total


def shares(agents, seconds):
    before, began = [cpu_seconds(agent) for agent in agents], time.monotonic()
    time.sleep(seconds)
    used = [cpu_seconds(agent) - old for agent, old in zip(agents, before, strict=True)]
    return [each / (time.monotonic() - began) for each in used]


def idle(agents, model, trees, folder):
    """All the agents idle at once, since waiting takes most of the time."""
    cases = [("", name, agent, 1) for name, agent in agents if not agent.sandboxed]
    if "harness" in dict(agents):
        cases += [
            (f", {SESSIONS} sessions", "harness", Harness(folder / "sessions", model.url), SESSIONS),
            (", too few watches", "harness", FewWatches(folder / "watches", model.url), 1),
        ]
    running = [agent for _, _, agent, _ in cases]
    for tree in (LARGE_SPARSE, LINUX) if cases else ():
        with trees.use(tree) as path:
            for _, _, agent, sessions in cases:
                agent.project = path
                agent.serve()
                for _ in range(sessions):
                    timed(model, agent.turn, [(agent.shell(f"tail -n 300 {tree.file}"), tree.text)])
            deadline = time.monotonic() + MAX_SETTLING_SECONDS
            while max(shares(running, 3)) > SETTLED and time.monotonic() < deadline:
                pass
            for (case, name, agent, _), share in zip(cases, shares(running, SECONDS), strict=True):
                # An agent that has hung would use no CPU either.
                timed(model, agent.turn)
                yield f"Idle CPU, {tree.name}{case}, % of a core", name, share * 100
            for agent in running:
                agent.connections.close()
            for agent in running:
                agent.stop()
