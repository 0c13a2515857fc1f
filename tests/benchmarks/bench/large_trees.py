"""Trials of Harness alone in large trees, each new to a daemon that has worked in a small project."""

import asyncio
import shutil
import statistics
import subprocess
import time
from contextlib import asynccontextmanager

from benchmarks.bench.scale import turn
from benchmarks.bench.stopwatch import TimedTurn
from benchmarks.bench.trees import LARGE, LARGE_SPARSE, LINUX, NO_MATCH, SMALL, SMALL_SPARSE
from support.model_server import call

REPEATS, COMMANDS = 5, 40
KEYSTROKE_SECONDS = 0.1


async def timed_turn(box, session, calls):
    lap = TimedTurn(calls)
    box.model.respond = lap.respond
    await turn(session)
    return lap.checked()


@asynccontextmanager
async def warm_daemon(box, mode="sandbox-edit"):
    """Starts a daemon and has it do its imports, which would add the same time to every tree's figure."""
    box.write("a.txt", "a line\n")
    session = await box.session(mode=mode)
    await session.call("files", query="a")
    calls = [
        (call("search", pattern="line"), "a.txt"),
        (call("list_files"), "a.txt"),
        (call("shell", command="echo made' 'it | tee made.txt"), "made it"),
    ]
    await timed_turn(box, session, calls)
    try:
        yield
    finally:
        await box.sockets.aclose()
        box.stop()


def bare_ripgrep(path, env):
    program = shutil.which("rg", path=env["PATH"])
    assert program, "The benchmark needs ripgrep on PATH."
    began = time.perf_counter()
    done = subprocess.run([program, NO_MATCH, "."], cwd=path, env=env, capture_output=True)
    assert (done.returncode, done.stdout) == (1, b""), done
    return (time.perf_counter() - began) * 1000


async def finding_files(box, trees):
    for tree in (SMALL, LARGE, LINUX):
        with trees.use(tree) as path:
            # Not counted: it brings the files into the cache.
            bare_ripgrep(path, box.env)
            bare = statistics.median(bare_ripgrep(path, box.env) for _ in range(REPEATS))
            calls = [
                *[(call("list_files"), tree.file.split("/")[0] + "/")] * REPEATS,
                *[(call("search", pattern=NO_MATCH), "No matches")] * REPEATS,
                (call("search", pattern=tree.text), tree.file),
                (call("list_files", glob=tree.file.split("/")[-1]), tree.file),
            ]
            async with warm_daemon(box):
                began = time.perf_counter()
                lap = await timed_turn(box, await box.session(folder=str(path)), calls)
        steps = lap.steps_ms
        yield f"New session to first request, {tree.name}, ms", (lap.stamps[0][0] - began) * 1000
        yield f"First `list_files`, {tree.name}, ms", steps[0]
        yield f"A later `list_files`, {tree.name}, ms", statistics.median(steps[1:REPEATS])
        yield f"`search` with no match, {tree.name}, ms", statistics.median(steps[REPEATS:-2])
        yield f"Bare ripgrep, {tree.name}, ms", bare


async def completion(box, trees):
    """Types `@` and a file's name, as soon as the session is open."""
    for tree in (SMALL, LARGE, LINUX):
        name, times = tree.file.split("/")[-1], []
        with trees.use(tree) as path:
            async with warm_daemon(box):
                session = await box.session(folder=str(path))
                for length in range(len(name) + 1):
                    began = time.perf_counter()
                    found = (await session.call("files", query=name[:length]))["paths"]
                    times.append((time.perf_counter() - began) * 1000)
                    assert found
                    assert all((path / each).exists() for each in found), found
                    await asyncio.sleep(KEYSTROKE_SECONDS)
        assert tree.file in found, found
        yield f"`@` completion, first keystroke, {tree.name}, ms", times[0]
        yield f"`@` completion, a later one, {tree.name}, ms", statistics.median(times[1:])
        yield f"`@` completion, the slowest, {tree.name}, ms", max(times)


async def _writes(box, trees, tree, mode):
    """Times the first edit, the first command that writes, and a later one."""
    calls = [
        (call("read_file", path=tree.file), tree.text),
        (call("edit_file", path=tree.file, old_string=tree.text, new_string="an edit"), tree.file),
        *((call("shell", command=f"echo made' '{n}. | tee made.txt"), f"made {n}.") for n in range(COMMANDS)),
    ]
    with trees.use(tree) as path:
        async with warm_daemon(box, mode):
            session = await box.session(mode=mode, folder=str(path))
            read, edit, first, *later = (await timed_turn(box, session, calls)).steps_ms
            # Only a checkpoint can bring the files back.
            edited, made = path / tree.file, path / "made.txt"
            assert "an edit" in edited.read_text()
            await session.call("undo")
            assert (tree.text in edited.read_text(), made.exists()) == (True, False)
    return read, edit, first, statistics.median(later)


async def sandboxed_writes(box, trees):
    for tree in (SMALL, LARGE, SMALL_SPARSE, LARGE_SPARSE, LINUX):
        read, edit, first, later = await _writes(box, trees, tree, "sandbox-edit")
        # The first result of any call waits for the first search for secret files.
        yield f"First read, {tree.name}, ms", read
        yield f"First edit, {tree.name}, ms", edit
        yield f"First sandboxed command that writes, {tree.name}, ms", first
        yield f"A later sandboxed one, {tree.name}, ms", later


async def untraced_writes(box, trees):
    for tree in (SMALL, LARGE):
        *_, first, later = await _writes(box, trees, tree, "full-access")
        yield f"First untraced command that writes, {tree.name}, ms", first
        yield f"A later untraced one, {tree.name}, ms", later


TRIALS = {each.__name__: each for each in (finding_files, completion, sandboxed_writes, untraced_writes)}
