import os
import signal
import subprocess
import sys

import pytest

from harness_server.processes.jobs import ShellManager
from harness_server.processes.reaper import Reaper

DAEMON = """
import asyncio, os, pathlib, sys, uvloop
from harness_server.redaction import Redactor
from harness_server.processes.reaper import Reaper
from harness_server.processes.jobs import CommandSpec, ShellManager

async def main():
    shells = ShellManager(Reaper(), pathlib.Path("spill"))
    shells.start(CommandSpec("call", sys.argv[1], pathlib.Path.cwd(), os.environ, Redactor({})))
    while "ready" not in shells.partial_output("call"):
        await asyncio.sleep(0.01)
    os.killpg(0, 9)

uvloop.run(main())
"""


@pytest.mark.parametrize(
    "command",
    [
        "(echo ready; sleep 400) | cat | cat",
        "sleep 400 & echo ready",
        "trap '' TERM; echo ready; sleep 400",
        "head -c 9000000 /dev/zero | tr '\\0' x; echo ready; sleep 400",
        *["set -m; sleep 400 & echo ready; wait"] * os.path.exists("/proc/self"),
    ],
)
def test_commands_die_with_a_killed_daemon_and_their_output_survives(tmp_path, command):
    os.mkfifo(tmp_path / "held")
    argv = [sys.executable, "-c", DAEMON, f"exec 3>held; {command}"]
    with subprocess.Popen(argv, cwd=tmp_path, start_new_session=True) as daemon:
        # The read ends when the last process that inherited the FIFO has.
        assert (tmp_path / "held").read_bytes() == b""
    assert daemon.returncode == -signal.SIGKILL
    output = ShellManager(Reaper(), tmp_path / "spill").partial_output("call")
    assert "ready\n" in output
    assert len(output) < 30_000


@pytest.fixture
def sleeper(tmp_path):
    children = []

    def spawn(reaper):
        children.append(reaper.spawn(["sleep", "400"], tmp_path, os.environ, subprocess.DEVNULL))
        return children[-1]

    yield spawn
    for child in children:
        child.kill()
        child.wait()


def test_a_command_that_has_only_just_been_spawned_is_not_missed(sleeper):
    reaper = Reaper()
    children = [sleeper(reaper) for _ in range(10)]
    reaper.close()
    assert {child.wait() for child in children} == {-signal.SIGTERM}


def test_a_released_process_id_is_left_alone(sleeper, tmp_path):
    reaper = Reaper()
    first = sleeper(reaper)
    reading, writing = os.pipe()
    with reaper.spawn(["sh", "-c", "echo; exec sleep 400"], tmp_path, os.environ, writing) as released:
        os.read(reading, 1)
        last = sleeper(reaper)
        reaper.release(released.pid)
        reaper.close()
        released.send_signal(signal.SIGUSR1)
    os.close(reading)
    os.close(writing)
    assert [first.wait(), released.wait(), last.wait()] == [-signal.SIGTERM, -signal.SIGUSR1, -signal.SIGTERM]


def test_a_killed_sidecar_is_replaced_and_given_the_running_commands(sleeper):
    reaper = Reaper()
    earlier = sleeper(reaper)
    reaper._sidecar.kill()
    reaper._sidecar.wait()
    later = sleeper(reaper)
    reaper.close()
    assert earlier.wait() < 0
    assert later.wait() == -signal.SIGTERM
