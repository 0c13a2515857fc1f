"""What a confined command can write, read and connect to."""

import os
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

PYTHON = f"{sys.executable} -IS"
ASK = "sandbox: false, which asks the user"


@contextmanager
def listening(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        yield f"{PYTHON} -c \"import _socket; _socket.socket(1).connect('{path}')\""


@pytest.fixture
def in_tmp():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


async def test_only_the_root_its_temp_and_its_cache_are_written(cell, new_cell):
    cell.put(cell.user / ".cache/trusted", "")
    await cell.run("echo a >a; echo b >/tmp/b; echo c >$XDG_CACHE_HOME/c; mkdir $npm_config_cache $GOCACHE")
    assert await cell.run("cat a $TMPDIR/b $XDG_CACHE_HOME/c") == "a\nb\nc\n"
    assert (cell.sandbox_config.temp / "b").exists()
    [cached] = cell.home.glob("cache/*/c")
    await new_cell("other").denies(f"cat {cached}")
    for told in await cell.denies("touch ../b", "touch ~/.cache/trusted", f"touch {cell.home}/AGENTS.md"):
        assert "writes only the project" in told
        assert ASK in told
    assert sorted(os.listdir(cell.folder)) == ["a"]


async def test_the_sandbox_is_blamed_only_when_it_is_likely(cell):
    assert "sandbox" not in await cell.failure("shell", command="cat missing /tmp/missing; exit 3")
    assert ASK in await cell.run("touch ../b 2>&1 | tail")
    started = await cell.call("shell", command="touch ../b", background=True)
    assert ASK in started.text + await cell.text("job", action="wait")


@pytest.mark.parametrize(
    "places",
    [{}, {"root": "user"}, {"root": ".", "home": "deep/er/harness"}, {"root": "user/harness/scratch/one"}],
)
async def test_keys_and_state_are_hidden_wherever_the_root_is(new_cell, places):
    cell = new_cell(**places)
    keys = [".ssh/id", ".aws/credentials", ".gnupg/key", ".netrc", ".config/gh/hosts", ".codex/auth.json"]
    paths = [cell.put(cell.user / key, "hush") for key in keys]
    paths += [cell.home / "config.toml", cell.state / "token", cell.put(cell.state / "spill/two/log", "hush")]
    mine = cell.put(cell.sandbox_config.spill / "log", "mine\n")
    cell.put(cell.user / ".npmrc", "hush")
    assert await cell.run(f"touch new; cat {mine} ~/.npmrc") == "mine\n"
    assert all("it hides" in told for told in await cell.denies(*(f"cat {path}" for path in paths)))
    await cell.denies(f"touch {mine}", f"touch {cell.home}/AGENTS.md", f"touch {cell.state}/new")
    moved = (cell.user / ".config", cell.home, cell.home.parent)
    await cell.denies(*(f"mv {path} {path}2 && mv {path}2 {path}" for path in moved))


async def test_settings_that_link_into_the_root_stay_read_only(cell):
    (cell.home / "AGENTS.md").symlink_to(cell.put("dotfiles/agents", ""))
    await cell.denies("echo x >dotfiles/agents", "mv dotfiles other")


async def test_the_network_is_its_own_loopback(cell, new_cell):
    connect = PYTHON + " -c \"import socket; {}; socket.create_connection(('127.0.0.1', port))\""
    await cell.run(connect.format("s = socket.create_server(('127.0.0.1', 0)); port = s.getsockname()[1]"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = connect.format(f"port = {server.getsockname()[1]}")
        [told] = await cell.denies(command)
        assert "no network" in told
        await new_cell(network=True).run(command)


async def test_no_socket_leads_out(cell, new_cell, base, in_tmp):
    cell.env["XDG_RUNTIME_DIR"] = str(base / "runtime")
    cell.sandbox_config = replace(cell.sandbox_config, socket=base / "elsewhere/daemon")
    paths = [cell.sandbox_config.socket, cell.state / "socket", base / "runtime/bus", base / "agent"]
    with ExitStack() as stack:
        commands = [stack.enter_context(listening(path)) for path in (*paths, in_tmp / "tmux")]
        await cell.denies(*commands)
        await new_cell(readable=(str(base / "agent"),)).run(commands[3])
    assert await cell.run("find /run -type s") == "[Done, with no output.]"


async def test_other_processes_and_privileges_are_out_of_reach(cell):
    await cell.denies(f"test -e /proc/{os.getpid()}/environ", f"kill -0 {os.getpid()}")
    assert (await cell.run("grep CapEff /proc/self/status")).split()[1] == "0" * 16
    await cell.run("! test -w /proc/sys/kernel/core_pattern && ! test -w /proc/sysrq-trigger")


async def test_the_loaders_variables_apply_only_inside(cell):
    # With this, each program that starts writes a file.
    cell.env |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(cell.user / "loaded")}
    assert "files\n" in await cell.run("echo $LD_DEBUG")
    assert not list(cell.user.glob("loaded*"))
    cell.outside("true")
    assert list(cell.user.glob("loaded*"))


async def test_a_root_a_home_and_tools_under_tmp_stay_visible(new_cell, in_tmp, base):
    cell = new_cell(in_tmp / "deep/project", in_tmp / "user", in_tmp / "user/harness")
    cell.put(in_tmp / "venv/bin/tool", f"#!/bin/sh\ncat {in_tmp}/venv/lib/data").chmod(0o755)
    cell.put(in_tmp / "venv/lib/data", "data\n")
    cell.put(in_tmp / "stranger", "hush")
    cell.put(cell.user / ".ssh/id", "hush")
    (in_tmp / "current").symlink_to("venv")
    cell.env["PATH"] += f":{in_tmp}/current/bin"
    # As an earlier command might have left it.
    cell.sandbox_config.temp.mkdir(parents=True)
    (cell.sandbox_config.temp / in_tmp.name).symlink_to(base)
    for _ in range(2):
        assert await cell.run("touch new; tool; git config user.name") == "data\nA\n"
    assert os.listdir(base) == []
    told = await cell.denies(
        f"cat {in_tmp}/stranger", "cat ~/.ssh/id", f"cat {cell.state}/token", f"touch {in_tmp}/venv/new"
    )
    assert "a /tmp of its own" in told[0]


async def test_settings_widen_and_narrow_it_but_never_to_state(new_cell, base):
    state = ("~/harness", "~/harness/state", "~/harness/state/token")
    cell = new_cell(
        writable=("~", "~/missing", *state),
        readable=("~/.aws", "~/.ssh/known_hosts", *state),
        hidden=("~/diary", str(base / "project/private")),
    )
    for name in (".aws/config", ".ssh/known_hosts", ".ssh/id", "diary", base / "project/private/a"):
        cell.put(cell.user / name, "text\n")
    assert await cell.run("touch ~/new; cat ~/.aws/config ~/.ssh/known_hosts") == "text\ntext\n"
    await cell.denies("cat ~/.ssh/id", "cat ~/diary", "cat private/a", "touch ~/.aws/config")
    await cell.denies("cat ~/harness/state/token", "touch ~/harness/config.toml")


async def test_a_planted_link_does_not_widen_the_next_sandbox(new_cell, base, in_tmp):
    cell = new_cell(writable=(str(base / "project/out"),), readable=(str(base / "project/in"),))
    cell.env["PATH"] += f":{cell.folder}/bin"
    cell.put(cell.user / ".ssh/id", "hush")
    cell.put(in_tmp / "stranger", "hush")
    await cell.run(f"ln -s ~ out; ln -s ~/.ssh in; ln -s {in_tmp} bin")
    await cell.denies("touch out/new", "cat in/id", "cat bin/stranger")


async def test_a_command_does_not_run_if_the_sandbox_cannot_be_set_up(cell, new_cell, base):
    (cell.folder / "private/sub").mkdir(parents=True)
    hiding = new_cell(hidden=(str(cell.folder / "private"),))
    told = await hiding.failure("shell", command=f"touch {base}/project/ran", cwd="private/sub")
    assert "the sandbox was not set up (bwrap:" in told
    cell.folder.rename(base / "moved")
    cell.folder.symlink_to(base / "moved")
    told = await cell.failure("shell", command="touch ran")
    assert "has become a link" in told
    assert ASK in told
    assert os.listdir(cell.folder) == ["private"]
