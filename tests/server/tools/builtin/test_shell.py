import asyncio
import os
import re
import tracemalloc
from pathlib import Path

import pytest

from harness_protocol.values import Preview
from harness_server.processes.capture import SPILL_HEAD, SPILL_TAIL

# Every process that the command starts after this inherits the FIFO's writing end.
HOLD = "exec 3>held; "


@pytest.fixture
def all_ended(desk):
    """Whether no process holds the FIFO any more."""
    os.mkfifo(desk.folder / "held")
    with open(os.open(desk.folder / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as fifo:
        yield lambda: fifo.read(1) == b""


async def test_output_status_folder_and_environment(desk):
    desk.put("sub/a", "")
    desk.env["GREETING"] = "hello"
    text = await desk.text("shell", command="echo $GREETING ${PYTEST_CURRENT_TEST-unset}; pwd >&2", cwd="sub")
    assert text == f"hello unset\n{desk.folder}/sub\n"
    assert await desk.failure("shell", command="echo no; exit 3") == "no\n[Failed: exit code 3.]"
    assert await desk.text("shell", command="true") == "[Done, with no output.]"
    assert "exit code 127" in await desk.failure("shell", command="--version")
    assert desk.propose("shell", command="ls").preview == Preview("command", "ls", cwd=str(desk.folder))
    assert not desk.shells.busy


async def test_a_death_by_signal_is_named_and_keeps_the_output(desk):
    text = await desk.failure("shell", command="echo half; kill -9 $$")
    assert text == "half\n[Failed: killed by signal 9 (SIGKILL).]"


async def test_commands_that_cannot_start(desk):
    desk.put("source/a", "")
    assert "Did you mean source?" in await desk.failure("shell", command="ls", cwd="sourc")
    assert "NUL" in await desk.failure("shell", command="echo \0")
    assert "to a file" in await desk.failure("shell", command=": " + "x" * 3_000_000)


async def test_a_command_that_holds_a_secrets_placeholder_is_refused(desk):
    placeholder = desk.context().redactor.redact("ghp_" + "a1B2c3D4e" * 4)
    assert "cannot see" in await desk.failure("shell", command=f"echo '{placeholder}' >.env")
    assert os.listdir(desk.folder) == []


async def test_nothing_waits_for_a_person(desk):
    desk.env |= {"EDITOR": "vi", "GIT_EDITOR": "vi", "PAGER": "less", "GIT_CONFIG_NOSYSTEM": "1"}
    git = "git -c user.name=A -c user.email=a@example.com"
    await desk.text("shell", command=f"cat; git init -q; {git} commit -q --allow-empty -m first")
    assert "empty commit message" in await desk.failure("shell", command=f"{git} commit --allow-empty")
    assert "first" in await desk.text("shell", command="git --paginate log")
    await desk.failure("shell", command="test -t 0 || test -t 1 || : </dev/tty")


async def test_a_closed_pipe_ends_a_writer_as_in_a_terminal(desk):
    assert await desk.text("shell", command="yes | head -1") == "y\n"


async def test_output_is_live(desk):
    os.mkfifo(desk.folder / "gate")
    call = asyncio.create_task(desk.text("shell", command="printf a; cat gate"))
    await desk.hear("a")
    (desk.folder / "gate").write_text("b")
    assert await call == "ab" == "".join(desk.live)


async def test_a_left_behind_process_does_not_hold_the_call(desk, all_ended):
    text = await desk.text("shell", command=HOLD + "sleep 400 & echo ok")
    assert text == "ok\n[It left a process running, which is now job 1.]"
    await desk.shells.stop_jobs(["another call"])
    assert desk.shells.busy
    assert not all_ended()
    await desk.shells.stop_jobs(["c1"])
    assert not desk.shells.busy
    assert all_ended()


async def test_a_timeout_ends_a_whole_pipeline(desk, all_ended):
    text = await desk.failure("shell", command=HOLD + "sleep 400 | cat | cat", timeout=0.3)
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
async def test_cancelling_ends_every_process_first(desk, all_ended, command):
    call = asyncio.create_task(desk.call("shell", command=HOLD + command))
    await desk.hear("ready")
    call.cancel()
    await asyncio.sleep(0)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert all_ended()
    assert desk.shells.partial_output("c1").startswith("ready\n")


async def test_a_command_may_clean_up_before_it_is_killed(desk):
    command = "trap 'echo tidied; exit' TERM; echo ready; while :; do sleep 0.05; done"
    call = asyncio.create_task(desk.call("shell", command=command))
    await desk.hear("ready")
    call.cancel()
    await asyncio.wait([call])
    assert desk.shells.partial_output("c1").endswith("tidied\n")


async def test_a_flood_keeps_memory_flat_and_its_ends_readable(desk):
    tracemalloc.start()
    try:
        text = await desk.text("shell", command="echo first; yes 123456789 | head -c 200000000; echo last")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert text.startswith("first\n")
    assert "\nlast\n" in text
    assert len("".join(desk.live)) < 300_000
    spill = Path(re.search(r"is in (\S+)\. ", text)[1])
    assert spill.stat().st_size < SPILL_HEAD + SPILL_TAIL + 100
    assert (await desk.text("read_file", path=str(spill))).startswith("1\tfirst\n")
    assert (await desk.text("search", pattern="last", path=str(spill))).endswith(":last")


async def test_colours_progress_bars_and_binary_output_become_plain_text(desk):
    text = await desk.text("shell", command=r"printf '\033[1;31mred\033[0m\r\n1%%\r99%%\n\0\377\a.'")
    assert text == "red\r\n99%\n\ufffd."
    await desk.text("shell", command="head -c 300000 /dev/urandom")
    assert "drew over is left out" in await desk.text("shell", command=r"printf 'a,1\rb,2\rc,3\r'")


async def test_a_job_from_start_to_end(desk):
    os.mkfifo(desk.folder / "gate")
    started = await desk.text("shell", command="echo one; cat gate; exit 4", background=True)
    assert "Started as job 1" in started
    assert await desk.text("job", action="list") == "Job 1 (running): echo one; cat gate; exit 4"
    waited = await desk.text("job", action="wait", id=1, timeout=0.01)
    assert "running" in waited
    (desk.folder / "gate").write_text("two\n")
    ended = await desk.text("job", action="wait", id=1)
    assert ended.endswith("two\n[Job 1: ended, exit code 4.]")
    assert (started + waited + ended).count("one\n") == 1
    assert await desk.text("job", action="output") == "[Job 1: ended, exit code 4. No new output.]"
    assert not desk.shells.busy


async def test_a_job_outlives_a_cancelled_wait_but_not_stop(desk, all_ended):
    os.mkfifo(desk.folder / "gate")
    await desk.text("shell", command=HOLD + "cat gate; sleep 400 | cat", background=True)
    wait = asyncio.create_task(desk.call("job", action="wait", id=1))
    (desk.folder / "gate").write_text("ready")
    await desk.hear("ready")
    wait.cancel()
    assert "Job 1 (running)" in await desk.failure("job", action="stop", id=7)
    assert not all_ended()
    assert await desk.text("job", action="stop", id=1) == "ready\n[Job 1: stopped.]"
    assert all_ended()
