"""What a session's commands share, and what they do not."""

import os
import socket
import sys

import psutil
import pytest
from msgspec.structs import replace

SERVE = f"exec {sys.executable} -m http.server 8123 --bind 127.0.0.1"
FETCH = "curl -sS --noproxy '*' --retry 50 --retry-connrefused --retry-delay 0 127.0.0.1:8123/name"


def bubblewraps():
    return [each for each in psutil.Process().children(recursive=True) if each.name() == "bwrap"]


async def serve(jail, name):
    jail.put("name", name)
    await jail.text("shell", command=SERVE, background=True)
    await jail.run("until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.02; done")


@pytest.fixture
async def held(jail):
    jail.shells.hold_sandbox()
    yield jail
    await jail.shells.release_sandbox()


async def test_a_command_reaches_its_own_sessions_server_on_a_port_that_two_sessions_use(jail, new_jail):
    other = new_jail("other")
    await serve(jail, "first")
    await serve(other, "second")
    assert [await each.run(FETCH) for each in (jail, other)] == ["first", "second"]


async def test_the_daemon_can_open_a_socket_on_the_sessions_loopback(jail):
    await serve(jail, "inside")
    with jail.shells.sandbox.open_socket(socket.AF_INET) as inside:
        inside.connect(("127.0.0.1", 8123))
        inside.sendall(b"GET /name HTTP/1.0\r\n\r\n")
        assert inside.makefile("rb").read().endswith(b"inside")


async def test_a_command_sees_and_stops_only_its_own_sessions_processes(jail, new_jail):
    other = new_jail("other")
    for each in (jail, other):
        await each.text("shell", command="sleep 4321", background=True)
    assert await jail.run("pgrep -c -f 'sleep 4321'") == "1\n"
    assert await jail.run("pgrep -f no-such-name || echo none") == "none\n"
    await jail.run("pkill -f 'sleep 4321'")
    await jail.shells.jobs[1].process.all_exited.wait()
    assert other.shells.busy


async def test_killing_everything_leaves_the_sandbox_working(held):
    await held.text("shell", command="sleep 400", background=True)
    assert await held.run("kill -9 -1; kill -9 1; echo done") == "done\n"
    await held.shells.jobs[1].process.all_exited.wait()
    assert await held.run("echo again") == "again\n"


async def test_orphans_are_reaped(held):
    await held.run("(sleep 0 &); (sleep 0 &); sleep 0.1")
    assert "Z" not in await held.run("ps -eo stat=")


async def test_stopping_one_command_spares_the_others(jail):
    for _ in range(2):
        await jail.run("setsid -f sleep 400")
    await jail.text("job", action="stop", id=1)
    assert await jail.run("pgrep -c -x sleep") == "1\n"


async def test_the_sandbox_holds_no_process_or_descriptor_once_released(jail):
    await jail.run("true")
    descriptors = psutil.Process().num_fds()
    jail.shells.hold_sandbox()
    first = await jail.run("readlink /proc/self/ns/mnt")
    assert await jail.run("readlink /proc/self/ns/mnt") == first
    assert bubblewraps()
    await jail.shells.release_sandbox()
    assert not bubblewraps()
    assert psutil.Process().num_fds() <= descriptors + 1
    assert os.listdir(jail.folder) == []


async def test_a_guarded_file_that_the_user_replaces_between_commands_stays_guarded(held):
    held.outside("git init -q")
    for number in range(4):
        assert "Read-only" in await held.failure("shell", command="echo >> .git/config")
        # Twice, since the second new file often gets the first one's inode number back.
        held.outside(f"git config a.b {number}; git config a.c {number}")


async def test_a_key_that_appears_between_commands_is_hidden(held):
    await held.run("true")
    held.put(held.user / ".ssh/id_ed25519", "hush")
    await held.denies("cat ~/.ssh/id_ed25519")


async def test_a_command_runs_once_and_with_no_input_whether_or_not_its_mounts_have_changed(held):
    for changed in (False, False, True, False):
        if changed:
            held.put(held.user / ".netrc", "hush")
        assert await held.run("echo ran >> log; readlink /proc/$$/fd/0") == "/dev/null\n"
    assert (held.folder / "log").read_text() == "ran\n" * 4


async def test_a_command_cannot_borrow_the_mounts_of_another_or_of_the_init_process(jail, new_jail, base):
    secret = jail.put(base / "secret/file", "hush")
    strict = new_jail(hidden=(str(secret.parent),))
    strict.shells.sandbox = jail.shells.sandbox
    strict.sandbox_config = replace(strict.sandbox_config, temp=jail.sandbox_config.temp)
    await jail.text("shell", command="sleep 400", background=True)
    borrow = f'for each in $(pgrep .); do cat "/proc/$each/root"{{{secret},{jail.state}/token}}; done'
    result = await strict.run(f"pgrep -c -x sleep; {borrow}; :")
    assert result.startswith("1\n")
    assert "hush" not in result


async def test_a_command_has_no_privileges_and_no_stray_descriptors(jail):
    status = await jail.run("grep -E '^(Cap|NoNewPrivs|SigIgn|SigBlk)' /proc/self/status")
    fields = dict(line.split(":\t") for line in status.splitlines())
    assert fields.pop("NoNewPrivs") == "1"
    assert {name: int(value, 16) & 0x7FFFFFFF for name, value in fields.items()} == dict.fromkeys(fields, 0)
    assert await jail.run("ls /proc/$$/fd; :") == "0\n1\n2\n"
