"""Trials of what undo costs: in large projects, and for a real install and compile."""

import os
import shutil
import statistics
from pathlib import Path

from benchmarks.bench.comparison import make_project
from benchmarks.bench.scale import turn
from benchmarks.bench.stopwatch import TimedTurn
from support.box import Box
from support.model_server import call

SIZES = (8_000, 80_000)
# `make bench` installs `app.json` here, with a cache of its own.
APP = Path(__file__).with_name("node_modules") / ".app"
TOOLS = {
    "npm install": "npm install --offline --ignore-scripts --no-audit --no-fund",
    "A compile": "node_modules/.bin/tsc --outDir dist --declaration --sourceMap --target es2020 "
    "--module commonjs --skipLibCheck --noCheck src/index.ts",
}
UNTRACKED = """
from harness_server.agent.checkpoints.checkpointer import Checkpointer

async def nothing(*args, **options):
    return None

assert Checkpointer.trace_for and Checkpointer.before_command and Checkpointer.after_command
Checkpointer.before_command = nothing
Checkpointer.trace_for = Checkpointer.after_command = lambda *args, **options: None
"""


async def steps(box, session, calls):
    lap = TimedTurn(calls)
    box.model.respond = lap.respond
    await turn(session)
    return lap.checked().steps_ms


async def large_project(box):
    """Times projects that the daemon has never seen, and that its watcher is still scanning."""
    for size in SIZES:
        make_project(project := box.project / str(size), size)
        # Otherwise the log's syncs would wait for all these files.
        os.sync()
        for mode, kind in (("sandbox-edit", "sandboxed"), ("full-access", "untraced")):
            edit = call("edit_file", path="part0/1.txt", old_string="of", new_string="in", replace_all=True)
            calls = [
                (call("read_file", path="part0/1.txt"), "text of 1."),
                (edit, "part0/1.txt"),
                *(
                    (call("shell", command=f"echo made' '{n}. | tee made.txt"), f"made {n}.")
                    for n in range(40)
                ),
            ]
            session = await box.session(mode=mode, folder=str(project))
            _, first_edit, first, *later = await steps(box, session, calls)
            # Only a checkpoint can bring the files back.
            edited, made = project / "part0/1.txt", project / "made.txt"
            assert "text in 1." in edited.read_text()
            await session.call("undo")
            assert ("text of 1." in edited.read_text(), made.exists()) == (True, False)
            if kind == "sandboxed":
                yield f"First edit among {size:,} files, ms", first_edit
            yield f"First {kind} command that writes among {size:,} files, ms", first
            yield f"A later {kind} one among {size:,} files, ms", statistics.median(later)
            await box.sockets.aclose()
            box.stop()


async def toolchain(box):
    """Times real tools in the sandbox, taking turns with a daemon that does not track their writes."""
    plain = Box(box.project.parent / "plain", box.project.parent / "plain-project", box.model)
    plain.configure()
    plain.start(patch=UNTRACKED)
    sessions, times = {}, {}
    try:
        for name, each in (("tracked", box), ("untracked", plain)):
            shutil.copytree(APP / ".npm", each.home.parent / ".npm")
            shutil.copytree(APP / "node_modules/rxjs/src", each.project / "src")
            each.write(".gitignore", "node_modules\ndist\n")
            for file in APP.glob("package*.json"):
                shutil.copy(file, each.project)
            sessions[name] = each, await each.session(mode="sandbox-edit")
        for name in ["tracked", "untracked", "untracked", "tracked"] * 2:
            each, session = sessions[name]
            for made in ("node_modules", "dist"):
                shutil.rmtree(each.project / made, ignore_errors=True)
            commands = ["touch /tmp/ready", *TOOLS.values()]
            calls = [(call("shell", command=f"{line} && echo all' 'done"), "all done") for line in commands]
            for tool, took in zip(TOOLS, (await steps(each, session, calls))[1:], strict=True):
                times.setdefault(f"{tool}, {name}, ms", []).append(took)
        await sessions["tracked"][1].call("undo")
        assert ((box.project / "dist").exists(), (plain.project / "dist").exists()) == (False, True)
    finally:
        await plain.sockets.aclose()
        plain.stop()
    for figure, values in times.items():
        yield figure, statistics.median(values)


TRIALS = {trial.__name__: trial for trial in (large_project, toolchain)}
