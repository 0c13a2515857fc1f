"""Trials that every agent takes. Each yields figures by name."""

import statistics
import subprocess
import time
from urllib.parse import urlsplit

from benchmarks.bench.agents import Harness, others
from benchmarks.bench.stopwatch import ANSWER, timed
from benchmarks.bench.trees import LARGE, LINUX, NO_MATCH, SMALL, commit_all

STEPS, LONG_STEPS, SESSIONS = 50, 520, 200
REST_SECONDS = 3
TREE_STEPS, SEARCHES = 7, 3


def make_project(path):
    (path / "part0").mkdir(parents=True)
    for number in range(STEPS):
        (path / f"part0/{number}.txt").write_text(f"text of {number}.\n" * 20)
    commit_all(path)


def echoes(agent, steps):
    # Only a command that has run gives the text without its quotes.
    return [(agent.shell(f"echo said' '{number}."), f"said {number}.") for number in range(steps)]


def writes(agent, steps):
    return [(agent.shell(f"echo made' '{n}. | tee made.txt"), f"made {n}.") for n in range(steps)]


def check_sandbox(agent, model):
    """Checks that the sandbox cuts a command off from the model server. Without one, an agent seems quick."""
    reach = f"(: </dev/tcp/127.0.0.1/{urlsplit(model.url).port})"
    (probe := agent.project / "probe.sh").write_text(f"{reach} && echo got out || echo kept in")
    agent.serve()
    timed(model, agent.turn, [(agent.shell("bash probe.sh"), "kept in" if agent.sandboxed else "got out")])
    probe.unlink()


def one_answer(agent, model):
    def answer():
        assert ANSWER in agent.once()

    yield "Cold start to first request, ms", timed(model, answer).first_request_ms
    if isinstance(agent, Harness):
        # The first run has left its daemon, which prunes old data soon after its start.
        time.sleep(REST_SECONDS)
    times = []
    for _ in range(5):
        began = timed(model, answer).began
        times.append((time.perf_counter() - began) * 1000)
    yield "One answer, ms", statistics.median(times)


def shell_steps(agent, model):
    agent.serve()
    lap = timed(model, agent.turn, echoes(agent, STEPS if agent.sandboxed else LONG_STEPS))
    steps = lap.steps_ms
    yield "Shell step, ms", statistics.median(steps[:STEPS])
    if agent.sandboxed:
        return
    # The first steps of a new process are slow, which would hide growth. So a second session gives them.
    early = timed(model, agent.turn, echoes(agent, 20)).steps_ms if agent.has_sessions else steps[:20]
    yield "Shell step 10, ms", statistics.median(early)
    yield "Shell step 500, ms", statistics.median(steps[490:510])
    yield "System prompt and tool schemas, bytes", lap.prompt_bytes


def writing_steps(agent, model):
    agent.serve()
    calls = writes(agent, STEPS)
    yield "Shell step that writes, ms", statistics.median(timed(model, agent.turn, calls).steps_ms)


def read_steps(agent, model):
    calls = [(agent.read(str(agent.project / f"part0/{n}.txt")), f"text of {n}.") for n in range(STEPS)]
    if calls[0][0]:
        agent.serve()
        yield "File-read step, ms", statistics.median(timed(model, agent.turn, calls).steps_ms)


def memory(agent, model):
    def resident():
        time.sleep(REST_SECONDS)
        return sum(process.memory_info().rss for process in others()) / 2**20

    agent.serve()
    timed(model, agent.turn)
    yield "Memory with 1 session, MiB", resident()
    if agent.has_sessions:
        for _ in range(SESSIONS - 1):
            timed(model, agent.turn)
        yield "Memory with 200 sessions, MiB", resident()


def tree_steps(agent, model, trees):
    for tree in (SMALL, LARGE, LINUX):
        calls = writes(agent, TREE_STEPS)
        if searches := agent.search(NO_MATCH) and not agent.sandboxed:
            calls += [(agent.search(NO_MATCH), agent.no_match) for _ in range(SEARCHES)]
            calls.append((agent.search(tree.text), tree.file))
        with trees.use(tree) as agent.project:
            began = time.perf_counter()
            agent.serve(*agent.search_options)
            lap = timed(model, agent.turn, calls)
            agent.stop()
        steps = lap.steps_ms
        yield f"Server's start to first request, {tree.name}, ms", (lap.stamps[0][0] - began) * 1000
        yield f"First step that writes, {tree.name}, ms", steps[0]
        yield f"A later step that writes, {tree.name}, ms", statistics.median(steps[1:TREE_STEPS])
        if searches:
            yield f"Search step with no match, {tree.name}, ms", statistics.median(steps[TREE_STEPS:-1])


def bare_bash(env):
    def once():
        began = time.perf_counter()
        subprocess.run(["bash", "-c", "echo said"], env=env, capture_output=True, check=True)
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(STEPS))
