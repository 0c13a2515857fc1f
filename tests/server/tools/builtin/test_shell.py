import asyncio
import os
import re
import socket
import sys
import time
import tracemalloc
from pathlib import Path

import pytest

from harness_protocol.values import Preview
from harness_server.processes.capture import SPILL_HEAD, SPILL_TAIL
from harness_server.tools.builtin import shell

# Every process that the command starts after this inherits the FIFO's writing end.
HOLD = "exec 3>held; "


@pytest.fixture
def all_ended(caller):
    """Whether no process holds the FIFO any more."""
    os.mkfifo(caller.folder / "held")
    with open(os.open(caller.folder / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as fifo:
        yield lambda: fifo.read(1) == b""


async def test_output_status_folder_and_environment(caller):
    caller.put("sub/a", "")
    caller.env["GREETING"] = "hello"
    text = await caller.text(
        "shell", command="echo $GREETING ${PYTEST_CURRENT_TEST-unset}; pwd >&2", cwd="sub"
    )
    assert text == f"hello unset\n{caller.folder}/sub\n"
    assert await caller.failure("shell", command="echo no; exit 3") == "no\n[Failed: exit code 3.]"
    assert await caller.text("shell", command="true") == "[Done, with no output.]"
    assert "exit code 127" in await caller.failure("shell", command="--version")
    assert caller.propose("shell", command="ls").preview == Preview("command", "ls", cwd=str(caller.folder))
    assert not caller.shells.busy


async def test_a_death_by_signal_is_named_and_keeps_the_output(caller):
    text = await caller.failure("shell", command="echo half; kill -9 $$")
    assert text == "half\n[Failed: killed by signal 9 (SIGKILL).]"


async def test_commands_that_cannot_start(caller):
    caller.put("source/a", "")
    assert "Did you mean source?" in await caller.failure("shell", command="ls", cwd="sourc")
    assert "NUL" in await caller.failure("shell", command="echo \0")
    assert "to a file" in await caller.failure("shell", command=": " + "x" * 3_000_000)


async def test_a_command_that_contains_a_secrets_placeholder_is_refused(caller):
    placeholder = caller.context().redactor.redact("ghp_" + "a1B2c3D4e" * 4)
    assert "cannot see" in await caller.failure("shell", command=f"echo '{placeholder}' >.env")
    assert os.listdir(caller.folder) == []


async def test_nothing_waits_for_a_person(caller):
    caller.env |= {"EDITOR": "vi", "GIT_EDITOR": "vi", "PAGER": "less", "GIT_CONFIG_NOSYSTEM": "1"}
    git = "git -c user.name=A -c user.email=a@example.com"
    await caller.text("shell", command=f"cat; git init -q; {git} commit -q --allow-empty -m first")
    assert "empty commit message" in await caller.failure("shell", command=f"{git} commit --allow-empty")
    assert "first" in await caller.text("shell", command="git --paginate log")
    await caller.failure("shell", command="test -t 0 || test -t 1 || : </dev/tty")


async def test_a_closed_pipe_ends_a_writer_as_in_a_terminal(caller):
    assert await caller.text("shell", command="yes | head -1") == "y\n"


async def test_output_is_live(caller):
    os.mkfifo(caller.folder / "gate")
    call = asyncio.create_task(caller.text("shell", command="printf a; cat gate"))
    await caller.wait_for_output("a")
    (caller.folder / "gate").write_text("b")
    assert await call == "ab" == "".join(caller.live)


async def test_a_left_behind_process_does_not_hold_the_call(caller, all_ended):
    text = await caller.text("shell", command=HOLD + "sleep 400 & echo ok")
    assert text == "ok\n[It left a process running, which is now job 1.]"
    await caller.shells.stop_jobs(["another call"])
    assert caller.shells.busy
    assert not all_ended()
    await caller.shells.stop_jobs(["c1"])
    assert not caller.shells.busy
    assert all_ended()


async def test_a_timeout_ends_a_whole_pipeline(caller, all_ended):
    text = await caller.failure("shell", command=HOLD + "sleep 400 | cat | cat", timeout=0.3)
    assert "Timed out after 0.3 s" in text
    assert all_ended()


@pytest.mark.parametrize(
    "command",
    [
        "(echo ready; sleep 400) | cat | cat",
        "trap '' TERM; echo ready; sleep 400 | cat",
        "echo ready; exec >&- 2>&-; sleep 400",
        "echo ready; kill -STOP $$",
        *["set -m; sleep 400 & echo ready; wait"] * os.path.exists("/proc/self"),
    ],
)
async def test_cancelling_ends_every_process_first(caller, all_ended, command):
    call = asyncio.create_task(caller.call("shell", command=HOLD + command))
    await caller.wait_for_output("ready")
    call.cancel()
    await asyncio.sleep(0)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert all_ended()
    assert caller.shells.partial_output("c1").startswith("ready\n")


async def test_a_command_may_clean_up_before_it_is_killed(caller):
    command = "trap 'echo tidied; exit' TERM; echo ready; while :; do sleep 0.05; done"
    call = asyncio.create_task(caller.call("shell", command=command))
    await caller.wait_for_output("ready")
    call.cancel()
    await asyncio.wait([call])
    assert caller.shells.partial_output("c1").endswith("tidied\n")


async def test_a_flood_keeps_memory_flat_and_its_ends_readable(caller):
    tracemalloc.start()
    try:
        text = await caller.text("shell", command="echo first; yes 123456789 | head -c 200000000; echo last")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert text.startswith("first\n")
    assert "\nlast\n" in text
    assert len("".join(caller.live)) < 300_000
    spill = Path(re.search(r"is in (\S+)\. ", text)[1])
    assert spill.stat().st_size < SPILL_HEAD + SPILL_TAIL + 100
    assert (await caller.text("read_file", path=str(spill))).startswith("1\tfirst\n")
    assert (await caller.text("search", pattern="last", path=str(spill))).endswith(":last")


async def test_colours_progress_bars_and_binary_output_become_plain_text(caller):
    text = await caller.text("shell", command=r"printf '\033[1;31mred\033[0m\r\n1%%\r99%%\n\0\377\a.'")
    assert text == "red\r\n99%\n\ufffd."
    await caller.text("shell", command="head -c 300000 /dev/urandom")
    assert "drew over is left out" in await caller.text("shell", command=r"printf 'a,1\rb,2\rc,3\r'")


async def test_a_job_from_start_to_end(caller):
    os.mkfifo(caller.folder / "gate")
    started = await caller.text("shell", command="echo one; cat gate; exit 4", background=True)
    assert "Started as job 1" in started
    assert await caller.text("job", action="list") == "Job 1 (running): echo one; cat gate; exit 4"
    waited = await caller.text("job", action="wait", id=1, timeout=0.01)
    assert "running" in waited
    (caller.folder / "gate").write_text("two\n")
    ended = await caller.text("job", action="wait", id=1)
    assert ended.endswith("two\n[Job 1: ended, exit code 4.]")
    assert (started + waited + ended).count("one\n") == 1
    assert await caller.text("job", action="output") == "[Job 1: ended, exit code 4. No new output.]"
    assert not caller.shells.busy


async def test_a_job_outlives_a_cancelled_wait_but_not_stop(caller, all_ended):
    os.mkfifo(caller.folder / "gate")
    await caller.text("shell", command=HOLD + "cat gate; sleep 400 | cat", background=True)
    wait = asyncio.create_task(caller.call("job", action="wait", id=1))
    (caller.folder / "gate").write_text("ready")
    await caller.wait_for_output("ready")
    wait.cancel()
    assert "Job 1 (running)" in await caller.failure("job", action="stop", id=7)
    assert not all_ended()
    assert await caller.text("job", action="stop", id=1) == "ready\n[Job 1: stopped.]"
    assert all_ended()


async def test_a_result_names_the_port_of_a_server_that_is_slow_to_start(caller, monkeypatch):
    monkeypatch.setattr(shell, "_LISTEN_WAIT", 30)
    code = """import socket, time
while time.process_time() < 0.3: pass
server = socket.create_server(("127.0.0.1", 0))
server.accept()
exit(3)"""
    text = await caller.text("shell", command=f"{sys.executable} -c '{code}' &")
    [port] = caller.shells.jobs[1].ports
    assert f"now job 1. It listens on port {port}. The user can open it" in text
    socket.create_connection(("127.0.0.1", port)).close()
    # The shell's 0 is not the server's status.
    assert "ended, status unknown" in await caller.text("job", action="wait")


async def test_a_process_that_the_command_has_killed_is_no_job(caller):
    slow_to_go = "trap 'sleep 0.02; exit' TERM; touch up; while :; do sleep 0.01; done"
    command = f'sh -c "{slow_to_go}" &>/dev/null & until [ -e up ]; do sleep 0.01; done; kill $!; echo ok'
    assert await caller.text("shell", command=command) == "ok\n"


async def test_a_busy_process_that_detached_itself_is_not_waited_for(caller, monkeypatch):
    monkeypatch.setattr(shell, "_LISTEN_WAIT", 3600)
    caller.put("detach", "while :; do :; done &")
    assert "is now job 1" in await caller.text("shell", command="sh detach 2>&1 && true")
    await caller.shells.stop_jobs()


async def test_a_background_command_that_is_slow_to_fail_to_start_is_no_job(caller, monkeypatch):
    def spawn(*_):
        time.sleep(0.05)
        raise OSError("no room")

    monkeypatch.setattr(shell, "_BACKGROUND_WAIT", 0)
    monkeypatch.setattr(caller.shells, "_spawn", spawn)
    assert "could not start: no room" in await caller.failure("shell", command="true", background=True)
    assert not caller.shells.jobs


async def test_a_left_behind_process_is_not_listed_with_its_shells_status(caller):
    os.mkfifo(caller.folder / "gate")
    await caller.text("shell", command="(read <gate; exit 3) &")
    (caller.folder / "gate").write_text("\n")
    job = caller.shells.jobs[1]
    await job.process.all_exited.wait()
    listed = caller.shells.table.describe(job)
    assert (listed.state, listed.exit_code) == ("ended", None)
