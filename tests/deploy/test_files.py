"""The files in deploy/ agree with the product and with each other."""

import plistlib
import tomllib
from pathlib import Path

from harness_cli.commands.service import Launchd, Systemd
from harness_protocol.home import DAEMON_COMMAND

DEPLOY = Path(__file__).parents[2] / "deploy"


def example(supervisor, home):
    python = f"{home}/.local/share/uv/tools/harness-daemon/bin/python"
    env = {"HARNESS_HOME": f"{home}/.harness", "PATH": f"{home}/.local/bin:/usr/local/bin:/usr/bin:/bin"}
    return supervisor("harness").text([python, *DAEMON_COMMAND[1:]], env)


def test_the_unit_is_what_install_writes():
    assert (DEPLOY / "harness.service").read_text() == example(Systemd, "/home/you")


def test_the_agent_is_what_install_writes():
    text = (DEPLOY / "local.harness.plist").read_text()
    assert text == example(Launchd, "/Users/you")
    assert plistlib.loads(text.encode())["KeepAlive"] == {"SuccessfulExit": False}


def test_the_containers_use_the_port_of_their_settings():
    port = tomllib.loads((DEPLOY / "config.toml").read_text())["server"]["listen"].rpartition(":")[2]
    assert f"EXPOSE {port}\n" in (DEPLOY / "Dockerfile").read_text()
    assert f'"127.0.0.1:{port}:{port}"' in (DEPLOY / "compose.yaml").read_text()
    assert f"containerPort: {port}\n" in (DEPLOY / "kubernetes.yaml").read_text()
