"""The command defers slow imports at its start, and still loads them when they are needed."""

import socket


def test_a_local_command_loads_no_code_for_proxies_or_metadata(box):
    with box.spawn("sessions", env={"PYTHONPROFILEIMPORTTIME": "1"}) as command:
        imported = {line.rpartition("|")[2].strip() for line in command.communicate()[1].splitlines()}

    assert command.returncode == 0
    assert "websockets.proxy" in imported
    assert not imported & {"urllib.request", "importlib.metadata", "email"}


def test_a_daemon_elsewhere_is_reached_through_the_proxy(box):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        env = {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "HARNESS_TOKEN": "any"}
        with box.spawn("sessions", "--url", "http://127.0.0.2:7420", env=env) as command:
            with proxy.accept()[0] as connection:
                asked = connection.recv(1000)
            said = command.communicate()[1]

    assert asked.startswith(b"CONNECT 127.0.0.2:7420 ")
    assert "Cannot reach a daemon" in said


def test_a_command_that_needs_no_local_daemon_starts_none(own_box):
    own_box.cli("run", "--help")
    own_box.cli("run", "--no-such-option", "Hi", status=2)
    own_box.cli("run", "--url=nowhere", "Hi", status=1)
    own_box.cli("run", "Hi", env={"HARNESS_URL": "nowhere"}, status=1)
    own_box.cli(env={"_HARNESS_COMPLETE": "zsh_source"})
    assert not own_box.running
