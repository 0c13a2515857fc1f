"""What instruction files cost in a tree of 100,000 files.

PYTHONPATH=tests .venv/bin/python tests/benchmarks/bench/instructions.py
"""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness_server.instructions import load
from harness_server.settings.schema import InstructionSettings
from support.box import Box
from support.model_server import ModelServer

ROUNDS = 21
RULES = "Run `make test` before a commit, and keep `@types/node` current.\n\n```sh\nmake lint\n```\n\n" * 50


def build(project):
    """Returns a folder two levels down, with a file at each level and an import."""
    for number in range(1000):
        directory = project / f"pkg{number // 20}" / f"mod{number % 20}"
        directory.mkdir(parents=True)
        for name in range(100):
            (directory / f"{name}.py").touch()
    (project / "AGENTS.md").write_text(f"<!-- for people -->\nFollow @style.md.\n\n{RULES}")
    for name in ("style.md", "pkg0/AGENTS.md", "pkg0/mod0/CLAUDE.md"):
        (project / name).write_text(RULES)
    return project / "pkg0/mod0"


def report(name, seconds):
    print(f"{name:48} first {seconds[0] * 1000:7.1f} ms   median {statistics.median(seconds) * 1000:7.1f} ms")


def measure(name, work, rounds=ROUNDS):
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    report(name, seconds)


async def sessions(name, user_home, project):
    """Times sessions on a new daemon. Each is deleted, so that the next finds no watcher running."""
    arrivals, created, requested = [], [], []
    with ModelServer() as model:
        model.respond = lambda _: arrivals.append(time.perf_counter()) or "ok"
        box = Box(user_home, project, model)
        box.configure()
        try:
            rpc = await box.rpc()
            for _ in range(ROUNDS):
                start = time.perf_counter()
                made = await rpc.call("session/create", folder=str(project), env=box.env)
                created.append(time.perf_counter() - start)
                session = await rpc.attach(made["session_id"])
                start = time.perf_counter()
                await session.turn()
                requested.append(arrivals[-1] - start)
                await session.call("delete")
        finally:
            await box.sockets.aclose()
            box.stop()
    report(f"session/create, {name}", created)
    report(f"send to first request, {name}", requested)


def main():
    with tempfile.TemporaryDirectory() as name:
        base = Path(name).resolve()
        large, empty, settings = base / "large", base / "empty", InstructionSettings()
        for project in (large, empty):
            subprocess.run(["git", "init", "--quiet", project], check=True)
        deep, top = (load.Place(folder, large, base / "home", base) for folder in (build(large), large))
        measure("opening", lambda: load.initial_block(deep, settings))
        measure(
            "below, nothing to find",
            lambda: load.nested_blocks(top, settings, [large / "pkg9/mod9/1.py"], (), {}),
        )
        measure("explain", lambda: load.explain(top, settings), rounds=3)
        asyncio.run(sessions("empty project", base / "user1", empty))
        asyncio.run(sessions("100,000 files", base / "user2", large))


if __name__ == "__main__":
    main()
