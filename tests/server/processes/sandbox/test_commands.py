"""Builds, jobs and signals behave inside as they do outside."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

HOLD = "exec 3>held; "
DAEMON = """
import asyncio, os, pathlib, sys
from harness_server.redaction import Redactor
from harness_server.settings.schema import SandboxSettings
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.processes.reaper import Reaper
from harness_server.processes.jobs import CommandSpec, ShellManager

async def main():
    root, home = pathlib.Path.cwd(), pathlib.Path(sys.argv[2])
    spill, temp = home / "state/spill", home / "state/temp"
    confinement = SandboxConfig(root, home, home / "socket", spill, temp, home.parent, SandboxSettings())
    shells = ShellManager(Reaper(), spill)
    spec = CommandSpec("call", sys.argv[1], root, os.environ, Redactor({}), confinement)
    await shells.start(spec).exited.wait()
    os.killpg(0, 9)

asyncio.run(main())
"""


async def test_python_node_and_make_build(cell):
    cell.put("test_a.py", "import multiprocessing\ndef test(tmp_path): multiprocessing.Lock()")
    cell.put("build.js", "const fs = require('fs'); fs.mkdtempSync('/tmp/a'); fs.writeFileSync('out', 'ok')")
    cell.put("Makefile", "out:\n\tnode build.js\n")
    cell.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    await cell.run(f"{sys.executable} -m venv --without-pip venv && venv/bin/python -c '' && make")
    assert "1 passed" in await cell.run(f"{sys.executable} -m pytest -q test_a.py")
    assert (cell.folder / "out").read_text() == "ok"


async def test_status_signals_and_folder(cell):
    cell.put("sub/a", "")
    assert await cell.text("shell", command="pwd; yes | head -1", cwd="sub") == f"{cell.folder}/sub\ny\n"
    assert await cell.failure("shell", command="echo no; exit 1") == "no\n[Failed: exit code 1.]"
    assert "signal 9 (SIGKILL)" in await cell.failure("shell", command="kill -9 $$")
    assert "to a file" in await cell.failure("shell", command=": " + "x" * 3_000_000)


async def test_the_sandboxs_own_processes_are_never_taken_for_leftovers(cell):
    assert {await cell.run("true") for _ in range(20)} == {"[Done, with no output.]"}


@pytest.mark.parametrize("leftover", ["sleep 400 &", "setsid -f sleep 400 >/dev/null 2>&1;"])
async def test_a_leftover_becomes_a_job(cell, all_ended, leftover):
    assert (
        await cell.run(f"{HOLD}{leftover} echo ok") == "ok\n[It left a process running, which is now job 1.]"
    )
    assert not all_ended()
    await cell.text("job", action="stop")
    assert all_ended()


async def test_a_timeout_leaves_nothing(cell, all_ended):
    assert "Timed out" in await cell.failure("shell", command=HOLD + "sleep 400 | cat", timeout=0.001)
    assert all_ended()


async def test_cancel_sends_term_and_then_kill_even_to_a_detached_process(cell, all_ended):
    stubborn = "setsid bash -c 'trap \"echo warned\" TERM; echo ready; while :; do sleep 0.05; done' & wait"
    call = asyncio.create_task(cell.run(f"{HOLD}trap 'echo tidied; exit' TERM; {stubborn}"))
    await cell.hear("ready")
    call.cancel()
    await asyncio.wait([call])
    assert {"warned", "tidied"} <= set(cell.shells.partial_output("c1").split())
    assert all_ended()


async def test_everything_dies_with_a_killed_daemon(cell):
    os.mkfifo(cell.folder / "held")
    argv = [sys.executable, "-c", DAEMON, HOLD + "setsid -f sleep 400", cell.home]
    with subprocess.Popen(argv, cwd=cell.folder, start_new_session=True) as daemon:
        assert (cell.folder / "held").read_bytes() == b""
    assert daemon.returncode == -signal.SIGKILL
    await cell.run("true")
    assert os.listdir(cell.folder) == ["held"]
