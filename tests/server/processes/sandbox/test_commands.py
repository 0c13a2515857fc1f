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


async def test_python_node_and_make_build(jail):
    jail.put("test_a.py", "import multiprocessing\ndef test(tmp_path): multiprocessing.Lock()")
    jail.put("build.js", "const fs = require('fs'); fs.mkdtempSync('/tmp/a'); fs.writeFileSync('out', 'ok')")
    jail.put("Makefile", "out:\n\tnode build.js\n")
    jail.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    await jail.run(f"{sys.executable} -m venv --without-pip venv && venv/bin/python -c '' && make")
    assert "1 passed" in await jail.run(f"{sys.executable} -m pytest -q test_a.py")
    assert (jail.folder / "out").read_text() == "ok"


async def test_status_signals_and_folder(jail):
    jail.put("sub/a", "")
    assert await jail.text("shell", command="pwd; yes | head -1", cwd="sub") == f"{jail.folder}/sub\ny\n"
    assert await jail.failure("shell", command="echo no; exit 1") == "no\n[Failed: exit code 1.]"
    assert "signal 9 (SIGKILL)" in await jail.failure("shell", command="kill -9 $$")
    assert "to a file" in await jail.failure("shell", command=": " + "x" * 3_000_000)


async def test_the_sandboxs_own_processes_are_never_taken_for_leftovers(jail):
    assert {await jail.run("true") for _ in range(20)} == {"[Done, with no output.]"}


@pytest.mark.parametrize("leftover", ["sleep 400 &", "setsid -f sleep 400 >/dev/null 2>&1;"])
async def test_a_leftover_becomes_a_job(jail, all_ended, leftover):
    assert (
        await jail.run(f"{HOLD}{leftover} echo ok") == "ok\n[It left a process running, which is now job 1.]"
    )
    assert not all_ended()
    await jail.text("job", action="stop")
    assert all_ended()


async def test_a_timeout_leaves_nothing(jail, all_ended):
    assert "Timed out" in await jail.failure("shell", command=HOLD + "sleep 400 | cat", timeout=0.001)
    assert all_ended()


async def test_cancel_sends_term_and_then_kill_even_to_a_detached_process(jail, all_ended):
    stubborn = "setsid bash -c 'trap \"echo warned\" TERM; echo ready; while :; do sleep 0.05; done' & wait"
    call = asyncio.create_task(jail.run(f"{HOLD}trap 'echo tidied; exit' TERM; {stubborn}"))
    await jail.wait_for_output("ready")
    call.cancel()
    await asyncio.wait([call])
    assert {"warned", "tidied"} <= set(jail.shells.partial_output("c1").split())
    assert all_ended()


async def test_everything_dies_with_a_killed_daemon(jail):
    os.mkfifo(jail.folder / "held")
    argv = [sys.executable, "-c", DAEMON, HOLD + "setsid -f sleep 400", jail.home]
    with subprocess.Popen(argv, cwd=jail.folder, start_new_session=True) as daemon:
        assert (jail.folder / "held").read_bytes() == b""
    assert daemon.returncode == -signal.SIGKILL
    await jail.run("true")
    assert os.listdir(jail.folder) == ["held"]
