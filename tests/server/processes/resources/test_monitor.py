"""Every program here stops by itself at a modest size, and meets only a lowered limit."""

import itertools
import os
import shlex
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from harness_server.processes.jobs import ShellManager
from harness_server.processes.reaper import Reaper
from harness_server.processes.resources import limits, machine, monitor
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.settings.schema import ResourceSettings, SandboxSettings
from support.model_server import call
from support.repos import write
from support.tool_caller import ToolCaller

MB = limits.MB


def python(code):
    return f"{sys.executable} -S -c {shlex.quote(f'import mmap, os, threading, time; {code}')}"


def hold(megabytes):
    return python(f"held = b'x' * {megabytes * MB}; print('holding'); time.sleep(20)")


class Limited(ToolCaller):
    limits = limits.resolve(ResourceSettings(memory_mb=50, processes=20))
    sandbox_config = None

    def context(self):
        return replace(super().context(), sandbox_config=self.sandbox_config, resource_limits=self.limits)


@pytest.fixture
async def plain(tmp_path):
    (tmp_path / "project").mkdir()
    caller = Limited(tmp_path / "project", ShellManager(reaper := Reaper(), tmp_path / "home/state/spill"))
    yield caller
    await caller.shells.stop_jobs()
    reaper.close()


@pytest.fixture
def sandboxed(plain, tmp_path):
    home, state = tmp_path / "home", tmp_path / "home/state"
    folders = home, state / "socket", state / "spill", state / "temp", home
    plain.sandbox_config = SandboxConfig(plain.folder, *folders, SandboxSettings(), limits=plain.limits)
    return plain


@pytest.fixture(params=["plain", "sandboxed"])
def caller(request, plain):
    return request.getfixturevalue(request.param)


async def test_a_runaway_ends_alone_and_its_result_names_the_setting(caller):
    await caller.text("shell", command="sleep 60", background=True)
    for command, words in (
        (
            f"{hold(30)} & {hold(30)}; wait",
            "limit is 50 MB. If it needs more, the user can raise `resources.memory_mb`",
        ),
        ("for n in $(seq 30); do setsid sleep 20 & done; wait", "`resources.processes`"),
        (python("[threading.Timer(20, int).start() for _ in range(30)]"), "processes and threads"),
    ):
        assert words in await caller.failure("shell", command=command)
    assert await caller.text("job", action="list") == "Job 1 (running): sleep 60"


async def test_what_a_command_leaves_running_is_limited_too(caller):
    command = f"(until [ -e go ]; do sleep 0.05; done; {hold(80)}) &"
    assert "now job 1" in await caller.text("shell", command=command)
    (caller.folder / "go").touch()
    assert "ended, killed, because it used" in await caller.text("job", action="wait")


async def test_shared_pages_reserved_addresses_and_files_on_disk_do_not_add_up(caller):
    code = (
        f"held = b'x' * {25 * MB}; reserved = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, 0); "
        f"file = open('big', 'wb+'); [file.write(held) for _ in range(3)]; "
        "mapped = mmap.mmap(file.fileno(), 0); mapped.find(b'y'); "
        "os.fork(); os.fork(); os.fork(); time.sleep(0.8)"
    )
    await caller.text("shell", command=python(code))


async def test_files_in_a_memory_backed_folder_count(plain):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        fill = f"for n in $(seq 8); do head -c 15M /dev/zero > {folder}/$n; sleep 0.05; done; sleep 20"
        await plain.text("shell", command="sleep 60", background=True)
        assert "mostly as files in a memory-backed folder" in await plain.failure("shell", command=fill)
        assert "running" in await plain.text("job", action="list")


def test_a_long_write_counts_although_its_pages_show_first(tmp_path, monkeypatch):
    shared = [0]
    monkeypatch.setattr(machine, "shared_memory", lambda: 0)
    monkeypatch.setattr(machine, "memory", lambda: machine.Memory(machine.total_memory(), shared[0]))
    monkeypatch.setattr(monitor, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    watching, reasons = monitor.ResourceMonitor(Limited.limits, tmp_path, lambda: [1]), []
    for shared[0], written in ((40 * MB, 0), (80 * MB, 0), (80 * MB, 80 * MB), (80 * MB, 80 * MB)):
        write(tmp_path, {"1/status": "Threads: 1", "1/io": f"wchar: {written}"})
        reasons.append(watching.exceeded())
    watching.close()
    assert reasons[:3] == [None] * 3
    assert "it used 80 MB" in reasons[3]


async def test_the_sandboxs_memory_backed_mounts_are_capped(sandboxed):
    result = await sandboxed.failure("shell", command="fallocate -l 80M /dev/shm/a")
    assert "at most 50 MB" in result
    assert "`resources.memory_mb`" in result
    assert "Read-only" in await sandboxed.failure("shell", command="echo > /dev/a")


async def test_the_largest_command_ends_when_the_machine_runs_out_of_memory(plain, monkeypatch):
    plain.limits, available = limits.resolve(), [100 * MB]
    monkeypatch.setattr(machine, "total_memory", lambda: 200 * MB)
    monkeypatch.setattr(machine, "memory", lambda: machine.Memory(available[0], 0))
    await plain.text("shell", command=hold(5), background=True)
    await plain.text("shell", command=hold(60), background=True)
    available[0] = MB
    assert "the machine was running out of memory" in await plain.text("job", action="wait", id=2)
    assert "Job 1 (running)" in await plain.text("job", action="list")


async def test_the_kernel_turns_on_commands_before_the_daemon(caller):
    score, tasks = (
        await caller.text("shell", command="sleep 0.1; cat /proc/self/oom_score_adj; ulimit -u")
    ).split()
    assert int(score) > int(Path(f"/proc/{os.getpid()}/oom_score_adj").read_text())
    assert limits.resolve().processes.value < int(tasks) < machine.max_tasks()


async def test_checks_and_hooks_are_limited_and_only_a_trusted_project_raises_a_limit(box):
    many = "for n in $(seq 20); do sleep {} & done; wait"
    hook = f'hooks = [{{event = "PostToolUse", matcher = "Write", command = "{many.format(20)}"}}]'
    box.configure(f"resources.processes = 16\n{hook}")
    box.write(".harness/config.toml", "[resources]\nprocesses = 100\nmemory_mb = 50")
    assert "resources.processes = 100" in box.cli("trust", "--yes").stdout
    session = await box.session(call("shell", command=many.format(0.5)), "ok", mode="sandbox-edit")
    await session.turn()
    assert session.all("tool_result")[0]["status"] == "ok"

    box.cli("trust", "--revoke")
    steps = call("shell", command=many.format(20)), call("write_file", path="a", content="a"), *["ok"] * 5
    session = await box.session(*steps, mode="sandbox-edit", checks=[{"name": "big", "command": hold(80)}])
    await session.send()
    assert "limit is 16" in (await session.next("tool_result"))["output"]
    assert "`resources.processes` in their config.toml" in (await session.next("hook_result"))["reason"]
    assert "`resources.memory_mb` in the project's" in (await session.next("check_result"))["output"]
    await session.call("cancel")
    findings = (await session.rpc.call("daemon/diagnose"))["findings"]
    assert any("16 processes" in each["message"] for each in findings)
