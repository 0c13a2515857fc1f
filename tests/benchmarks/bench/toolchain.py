"""A trial of what undo costs a real install and compile."""

import shutil
from pathlib import Path

from benchmarks.bench.large_trees import timed_turn
from support.box import Box
from support.model_server import call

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


async def toolchain(box, rounds):
    """Times real tools in the sandbox, taking turns with a daemon that does not track their writes."""
    plain = Box(box.project.parent / "plain", box.project.parent / "plain-project", box.model)
    plain.configure()
    plain.start(patch=UNTRACKED)
    sessions = {}
    try:
        for name, each in (("tracked", box), ("untracked", plain)):
            shutil.copytree(APP / ".npm", each.home.parent / ".npm")
            shutil.copytree(APP / "node_modules/rxjs/src", each.project / "src")
            each.write(".gitignore", "node_modules\ndist\n")
            for file in APP.glob("package*.json"):
                shutil.copy(file, each.project)
            sessions[name] = each, await each.session(mode="sandbox-edit")
        for name in ["tracked", "untracked", "untracked", "tracked"] * (rounds + 1):
            each, session = sessions[name]
            for made in ("node_modules", "dist"):
                shutil.rmtree(each.project / made, ignore_errors=True)
            commands = ["touch /tmp/ready", *TOOLS.values()]
            calls = [(call("shell", command=f"{line} && echo all' 'done"), "all done") for line in commands]
            for tool, took in zip(TOOLS, (await timed_turn(each, session, calls)).steps_ms[1:], strict=True):
                yield f"{tool}, {name}, ms", took
        await sessions["tracked"][1].call("undo")
        assert ((box.project / "dist").exists(), (plain.project / "dist").exists()) == (False, True)
    finally:
        await plain.sockets.aclose()
        plain.stop()
