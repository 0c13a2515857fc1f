import asyncio
import json
import logging
import os
import resource
import shutil
import signal
import socket
import sqlite3
import stat
import threading
from contextlib import aclosing, closing

import pytest
import structlog
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

import harness
from harness_protocol import VERSION
from harness_protocol.errors import InvalidParams, MethodNotFound
from harness_server.daemon.logs import logging_to
from harness_server.store.migrations import migrate
from support.box import Box, alive, eventually, wait_for
from support.model_server import Reply, call
from support.older import OLD, WITHOUT_JOBS
from support.rpc import Rpc


def test_ten_clients_at_once_start_one_daemon(own_box):
    clients = [own_box.spawn("daemon", "start") for _ in range(10)]
    said = {client.communicate()[0].splitlines()[0] for client in clients}
    assert said == {f"Harness {VERSION} is running, as process {own_box.address['pid']}."}
    assert (own_box.state / "daemon.log").read_text().count('"ready"') == 1


def test_the_daemons_files_are_private_and_a_stop_cleans_up(own_box):
    own_box.cli("daemon", "status", status=1)
    own_box.write("harness_server.py", "raise SystemExit('the project must not run')")
    own_box.cli("daemon", "start")
    address = own_box.address
    assert address == {"pid": address["pid"], "version": VERSION, "socket": address["socket"], "url": None}
    assert [stat.S_IMODE(os.stat(p).st_mode) for p in (own_box.state, own_box.state / "token")] == [
        0o700,
        0o600,
    ]
    assert "already runs" in own_box.cli("daemon", "run", status=4).stderr
    own_box.cli("daemon", "stop")
    assert not own_box.running
    assert not os.path.exists(address["socket"])
    assert not (own_box.state / "daemon.json").exists()
    assert own_box.token not in own_box.cli("daemon", "log").stdout
    assert "not running" in own_box.cli("daemon", "stop").stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_in_the_foreground_a_signal_stops_the_daemon_cleanly(own_box, how):
    daemon = own_box.spawn("daemon", "run")
    wait_for((own_box.state / "daemon.json").exists)
    assert own_box.address["pid"] == daemon.pid
    daemon.send_signal(how)
    assert "Traceback" not in daemon.communicate()[1]
    assert (daemon.returncode, (own_box.state / "daemon.json").exists()) == (0, False)


def test_a_deep_home_and_a_stale_socket_are_no_obstacle(tmp_path):
    box = Box(tmp_path / ("deep " * 30), tmp_path / "project")
    try:
        box.cli("sessions")
        first = box.address
        box.kill()
        box.cli("sessions")
        assert box.address["pid"] != first["pid"]
        assert not os.path.exists(first["socket"])
        assert stat.S_IMODE(os.stat(os.path.dirname(box.address["socket"])).st_mode) == 0o700
    finally:
        box.stop()


def test_the_daemon_ends_when_its_home_is_deleted(own_box):
    own_box.start()
    pid = own_box.address["pid"]
    shutil.rmtree(own_box.home)
    wait_for(lambda: not alive(pid))


async def test_a_newer_client_restarts_an_old_daemon_only_when_it_is_idle(own_box):
    own_box.start(prelude=OLD)
    hold = threading.Event()
    session = await own_box.session(Reply("busy", hold=hold))
    await session.send()
    assert "still Harness 0.0.1" in own_box.cli("sessions").stderr
    hold.set()
    await session.stopped()
    listing = own_box.cli("sessions")
    assert ("Restarted" in listing.stderr, session.id[:8] in listing.stdout) == (True, True)
    assert own_box.address["version"] == VERSION


async def test_a_newer_client_follows_a_busy_old_daemon_and_says_what_it_lacks(own_box):
    own_box.start(prelude=OLD + WITHOUT_JOBS)
    hold = threading.Event()
    session = await own_box.session(Reply("busy", hold=hold))
    await session.send()
    async with harness.connect(home=own_box.home, on_notice=lambda _: None) as client:
        too_old = f"needs Harness {VERSION}, and the daemon is 0.0.1.*harness daemon stop"
        with pytest.raises(MethodNotFound, match=too_old):
            await client.jobs()
        followed = await client.session(session.id)
        with pytest.raises(InvalidParams, match=too_old):
            await followed.cancel(jobs=True)
        async with aclosing(followed.updates(jobs=True)) as updates:
            assert await anext(updates)
    hold.set()


async def test_tcp_needs_the_token_and_checks_host_and_origin(own_box):
    own_box.configure('server = { listen = "127.0.0.1:0", public_url = "https://box.example" }')
    own_box.start()
    url = own_box.address["url"]
    port = int(url.rpartition(":")[2])

    async def status(host, origin):
        try:
            plain = socket.create_connection(("127.0.0.1", port))
            async with connect(f"ws://{host}/rpc", sock=plain, origin=origin) as websocket:
                return (await Rpc(websocket).error("session/list")).code
        except InvalidStatus as error:
            assert "access-control-allow-origin" not in error.response.headers
            return error.response.status_code

    here = f"127.0.0.1:{port}"
    accepted = [
        (here, None),
        (here, url),
        ("localhost:9", "http://localhost:9"),
        ("box.example", "https://box.example"),
    ]
    assert [await status(*case) for case in accepted] == [-32002] * 4
    origins = ("https://evil.example", "null", "http://127.0.0.1:1", "https://box.example.evil.example")
    refused = [
        *((here, origin) for origin in origins),
        ("evil.example", None),
        ("evil.example", "http://evil.example"),
    ]
    assert [await status(*case) for case in refused] == [403] * 6
    own_box.cli(
        "sessions", env={"HARNESS_URL": url, "HARNESS_TOKEN": own_box.token, "HARNESS_HOME": "/unused"}
    )
    assert "token" in own_box.cli("sessions", "--url", url, env={"HARNESS_TOKEN": "wrong"}, status=1).stderr


def test_a_listener_that_cannot_be_had_is_named(own_box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        own_box.configure(f'server.listen = "127.0.0.1:{taken.getsockname()[1]}"')
        said = own_box.cli("sessions", status=1).stderr
    assert ("in use" in said, "server.listen" in said) == (True, True)


def torn(path):
    with closing(sqlite3.connect(path)) as database:
        migrate(database)
    data = bytearray(path.read_bytes())
    data[-4096:] = b"\xff" * 4096
    path.write_bytes(data)


def foreign(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE recipes (name)")


def newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (newer, "newer Harness"),
        (torn, "damaged"),
        (foreign, "other program"),
        (lambda p: p.write_text("junk" * 999), "damaged"),
    ],
)
def test_a_database_that_cannot_be_used_is_refused_and_left_alone(own_box, spoil, words):
    own_box.state.mkdir()
    spoil(database := own_box.state / "harness.db")
    before = database.read_bytes()
    assert words in own_box.cli("sessions", status=1).stderr
    assert database.read_bytes() == before


@pytest.mark.parametrize("kill", [True, False])
async def test_a_command_cut_off_by_a_restart_is_unknown_and_the_turn_goes_on(own_box, kill):
    command = call("shell", command="echo ran >> effects; sleep 300 & echo pid $!; wait")
    session = await own_box.session(Reply(calls=[command, call("list_files")]), "ok", mode="full-access")
    await session.send()
    (delta,) = await session.rpc.until(lambda: session.deltas("tool_output"))
    session = await own_box.restart(session, kill=kill)
    assert (await session.stopped())["stop_reason"] == "done"
    assert [result["status"] for result in session.all("tool_result")] == ["unknown", "ok"]
    assert delta["text"].strip() in own_box.messages()[2]["content"]
    assert (own_box.project / "effects").read_text() == "ran\n"
    await eventually(lambda: not alive(delta["text"].split()[1]))


async def test_secret_variables_are_not_stored_and_a_client_supplies_them_again(own_box):
    echo = call("shell", command="echo [$SECRET] $VIRTUAL_ENV")
    env = own_box.env | {"SECRET": "hunter2", "VIRTUAL_ENV": "/venv"}
    session = await own_box.session(echo, "ok", echo, "ok", mode="full-access", env=env)
    session = await own_box.restart(session)
    assert not any(b"hunter2" in path.read_bytes() for path in own_box.state.iterdir() if path.is_file())
    await session.turn()
    assert ["SECRET" in event["message"] for event in session.all("warning")] == [True]
    own_box.cli("run", "--session", session.id, "again", env={"SECRET": "hunter2", "VIRTUAL_ENV": "/other"})
    await session.stopped()
    assert [result["output"].strip() for result in session.all("tool_result")] == [
        "[] /venv",
        "[[REDACTED:SECRET]] /venv",
    ]


async def test_a_full_disk_gives_one_message_and_loses_nothing(own_box):
    # The daemon gets a limit on file size, which a signal turns on and off.
    own_box.start(
        patch=f"""
import resource, signal
def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, {resource.RLIM_INFINITY}))
signal.signal(signal.SIGUSR1, lambda *_: limit(1))
signal.signal(signal.SIGUSR2, lambda *_: limit({resource.RLIM_INFINITY}))
"""
    )
    hold = threading.Event()
    own_box.model.script(Reply("the answer", hold=hold))
    run = own_box.spawn("run", "task")
    await asyncio.to_thread(own_box.model.wait_for_requests, 1)
    os.kill(own_box.address["pid"], signal.SIGUSR1)
    (info,) = own_box.json("sessions")
    hold.set()
    said = run.communicate()[1]
    assert (run.returncode, said.count("disk is full"), "Traceback" in said) == (1, 1, False)
    assert "disk is full" in own_box.cli("run", "another", status=1).stderr
    os.kill(own_box.address["pid"], signal.SIGUSR2)
    assert own_box.cli("attach", "--wait", info["session_id"]).stdout == "the answer\n"
    assert len(own_box.model.requests) == 1


def test_the_log_is_json_lines_and_rotates(tmp_path):
    with logging_to(tmp_path / "daemon.log", max_bytes=1000):
        for number in range(100):
            structlog.get_logger("harness_server.test").info("line", number=number)
        logging.getLogger("uvicorn.error").error("from a library")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["daemon.log", "daemon.log.1", "daemon.log.2"]
    lines = [
        json.loads(line)
        for name in ("daemon.log.1", "daemon.log")
        for line in (tmp_path / name).read_text().splitlines()
    ]
    assert (lines[-2]["number"], lines[-1]["event"], lines[-1]["level"]) == (99, "from a library", "error")


async def test_a_log_that_was_deleted_is_named(own_box):
    own_box.start()
    rpc = await own_box.rpc()
    (log := own_box.state / "daemon.log").rename(aside := own_box.state / "aside")
    error = await rpc.error("daemon/log")
    aside.rename(log)
    assert (error.kind, f"Cannot read {log}" in str(error)) == ("storage", True)
