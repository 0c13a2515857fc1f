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


async def test_only_the_root_its_temp_and_its_cache_are_written(jail, new_jail):
    jail.put(jail.user / "trusted", "")
    await jail.run("echo a >a; echo b >/tmp/b; echo c >$XDG_CACHE_HOME/c; mkdir $npm_config_cache $GOCACHE")
    assert await jail.run("cat a $TMPDIR/b $XDG_CACHE_HOME/c") == "a\nb\nc\n"
    assert (jail.sandbox_config.temp / "b").exists()
    [cached] = jail.home.glob("cache/*/c")
    await new_jail("other").denies(f"cat {cached}")
    for result in await jail.denies("touch ../b", "touch ~/trusted", f"touch {jail.home}/AGENTS.md"):
        assert "writes only the project" in result
        assert ASK in result
    assert sorted(os.listdir(jail.folder)) == ["a"]


async def test_the_sandbox_is_blamed_only_when_it_is_likely(jail):
    assert "sandbox" not in await jail.failure("shell", command="cat missing /tmp/missing; exit 3")
    assert ASK in await jail.run("touch ../b 2>&1 | tail")
    started = await jail.call("shell", command="touch ../b", background=True)
    assert ASK in started.text + await jail.text("job", action="wait")


@pytest.mark.parametrize(
    "places",
    [{}, {"root": "user"}, {"root": ".", "home": "deep/er/harness"}, {"root": "user/harness/scratch/one"}],
)
async def test_keys_and_state_are_hidden_wherever_the_root_is(new_jail, places):
    jail = new_jail(**places)
    keys = [".ssh/id", ".aws/credentials", ".gnupg/key", ".netrc", ".config/gh/hosts", ".codex/auth.json"]
    paths = [jail.put(jail.user / key, "hush") for key in keys]
    paths += [jail.home / "config.toml", jail.state / "token", jail.put(jail.state / "spill/two/log", "hush")]
    mine = jail.put(jail.sandbox_config.spill / "log", "mine\n")
    jail.put(jail.user / ".npmrc", "_authToken=hush")
    assert await jail.run(f"touch new; cat {mine} ~/.npmrc") == "mine\n"
    assert all("it hides" in result for result in await jail.denies(*(f"cat {path}" for path in paths)))
    await jail.denies(f"touch {mine}", f"touch {jail.home}/AGENTS.md", f"touch {jail.state}/new")
    moved = (jail.user / ".config", jail.home, jail.home.parent)
    await jail.denies(*(f"mv {path} {path}2 && mv {path}2 {path}" for path in moved))


async def test_settings_that_link_into_the_root_stay_read_only(jail):
    (jail.home / "AGENTS.md").symlink_to(jail.put("dotfiles/agents", ""))
    await jail.denies("echo x >dotfiles/agents", "mv dotfiles other")


async def test_the_network_is_its_own_loopback(jail, new_jail):
    connect = PYTHON + " -c \"import socket; {}; socket.create_connection(('127.0.0.1', port))\""
    await jail.run(connect.format("s = socket.create_server(('127.0.0.1', 0)); port = s.getsockname()[1]"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = connect.format(f"port = {server.getsockname()[1]}")
        [result] = await jail.denies(command)
        assert "host_ports" in result
        await new_jail(network=True).run(command)


async def test_no_socket_leads_out(jail, new_jail, base, in_tmp):
    jail.env["XDG_RUNTIME_DIR"] = str(base / "runtime")
    jail.sandbox_config = replace(jail.sandbox_config, socket=base / "elsewhere/daemon")
    paths = [jail.sandbox_config.socket, jail.state / "socket", base / "runtime/bus", base / "agent"]
    with ExitStack() as stack:
        commands = [stack.enter_context(listening(path)) for path in (*paths, in_tmp / "tmux")]
        await jail.denies(*commands)
        await new_jail(readable=(str(base / "agent"),)).run(commands[3])
    assert await jail.run("find /run -type s") == "[Done, with no output.]"


async def test_other_processes_and_privileges_are_out_of_reach(jail):
    await jail.denies(f"test -e /proc/{os.getpid()}/environ", f"kill -0 {os.getpid()}")
    assert (await jail.run("grep CapEff /proc/self/status")).split()[1] == "0" * 16
    await jail.run("! test -w /proc/sys/kernel/core_pattern && ! test -w /proc/sysrq-trigger")


async def test_the_loaders_variables_apply_only_inside(jail):
    # With this, each program that starts writes a file.
    jail.env |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(jail.user / "loaded")}
    assert "files\n" in await jail.run("echo $LD_DEBUG")
    assert not list(jail.user.glob("loaded*"))
    jail.outside("true")
    assert list(jail.user.glob("loaded*"))


async def test_a_root_a_home_and_tools_under_tmp_stay_visible(new_jail, in_tmp, base):
    jail = new_jail(in_tmp / "deep/project", in_tmp / "user", in_tmp / "user/harness")
    jail.put(in_tmp / "venv/bin/tool", f"#!/bin/sh\ncat {in_tmp}/venv/lib/data").chmod(0o755)
    jail.put(in_tmp / "venv/lib/data", "data\n")
    jail.put(in_tmp / "stranger", "hush")
    jail.put(jail.user / ".ssh/id", "hush")
    (in_tmp / "current").symlink_to("venv")
    jail.env["PATH"] += f":{in_tmp}/current/bin"
    # As an earlier command might have left it.
    jail.sandbox_config.temp.mkdir(parents=True)
    (jail.sandbox_config.temp / in_tmp.name).symlink_to(base)
    for _ in range(2):
        assert await jail.run("touch new; tool; git config user.name") == "data\nA\n"
    assert os.listdir(base) == []
    result = await jail.denies(
        f"cat {in_tmp}/stranger", "cat ~/.ssh/id", f"cat {jail.state}/token", f"touch {in_tmp}/venv/new"
    )
    assert "a /tmp of its own" in result[0]


async def test_settings_widen_and_narrow_the_sandbox_but_never_expose_state(new_jail, base):
    state = ("~/harness", "~/harness/state", "~/harness/state/token")
    jail = new_jail(
        writable=("~", "~/missing", *state),
        readable=("~/.aws", "~/.ssh/known_hosts", *state),
        hidden=("~/diary", str(base / "project/private")),
    )
    for name in (".aws/config", ".ssh/known_hosts", ".ssh/id", "diary", base / "project/private/a"):
        jail.put(jail.user / name, "text\n")
    assert await jail.run("touch ~/new; cat ~/.aws/config ~/.ssh/known_hosts") == "text\ntext\n"
    await jail.denies("cat ~/.ssh/id", "cat ~/diary", "cat private/a", "touch ~/.aws/config")
    await jail.denies("cat ~/harness/state/token", "touch ~/harness/config.toml")


async def test_a_planted_link_does_not_widen_the_next_sandbox(new_jail, base, in_tmp):
    jail = new_jail(writable=(str(base / "project/out"),), readable=(str(base / "project/in"),))
    jail.env["PATH"] += f":{jail.folder}/bin"
    jail.put(jail.user / ".ssh/id", "hush")
    jail.put(in_tmp / "stranger", "hush")
    await jail.run(f"ln -s ~ out; ln -s ~/.ssh in; ln -s {in_tmp} bin")
    await jail.denies("touch out/new", "cat in/id", "cat bin/stranger")


async def test_a_command_does_not_run_if_the_sandbox_cannot_be_set_up(jail, new_jail, base):
    (jail.folder / "private/sub").mkdir(parents=True)
    hiding = new_jail(hidden=(str(jail.folder / "private"),))
    result = await hiding.failure("shell", command=f"touch {base}/project/ran", cwd="private/sub")
    assert "could not start" in result
    jail.folder.rename(base / "moved")
    jail.folder.symlink_to(base / "moved")
    result = await jail.failure("shell", command="touch ran")
    assert "has become a link" in result
    assert ASK in result
    assert os.listdir(jail.folder) == ["private"]
