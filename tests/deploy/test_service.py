"""`harness daemon install`, against fakes of systemctl and launchctl."""

import plistlib
import shlex
import sys

import pytest

from harness import HarnessError
from harness_cli.commands.service import Systemd
from support.box import Box

# The fake records each call, and starts the daemon from nothing but the file that was installed.
SUPERVISOR = """
import os, plistlib, shlex, subprocess, sys
from pathlib import Path

here, words = Path(__file__).parent, sys.argv[1:]
with open(here / "calls", "a") as calls:
    print(shlex.join(words), file=calls)
if (here / "broken").exists() or "bootout" in words:
    sys.exit("Failed to connect")
if "restart" in words:
    unit = (Path.home() / ".config/systemd/user" / words[-1]).read_text().replace("%%", "%")
    pairs = [line.split("=", 1) for line in unit.splitlines() if "=" in line]
    command = shlex.split(dict(pairs)["ExecStart"].removeprefix(":"))
    env = dict(shlex.split(value)[0].split("=", 1) for key, value in pairs if key == "Environment")
elif "bootstrap" in words:
    agent = plistlib.loads(Path(words[-1]).read_bytes())
    command, env = agent["ProgramArguments"], agent["EnvironmentVariables"]
else:
    sys.exit()
subprocess.run([*command, "--detach"], env=env | {"HOME": os.environ["HOME"]}, check=True)
"""


@pytest.fixture
def programs(tmp_path):
    (tmp_path / "bin").mkdir()
    return tmp_path / "bin"


@pytest.fixture
def box(tmp_path, programs):
    """Its home has an awkward name, and its PATH cannot lead to this machine's supervisor."""
    box = Box(tmp_path / '50% of "my" $files', tmp_path / "project")
    box.env |= {"HOME": str(tmp_path), "HARNESS_HOME": str(box.home), "PATH": f"{programs}:."}
    yield box
    box.stop()


def install_fake(path):
    path.write_text(f"#!{sys.executable} -IS\n{SUPERVISOR}")
    path.chmod(0o755)


def calls(programs):
    return (programs / "calls").read_text().splitlines()


def test_systemd_takes_over_from_a_running_daemon_until_uninstalled(box, programs, tmp_path):
    install_fake(programs / "systemctl")
    box.start()
    before = box.address["pid"]
    box.cli("daemon", "install", env={"OPENAI_API_KEY": "not-for-the-unit"})
    (unit,) = (tmp_path / ".config/systemd/user").iterdir()
    assert box.running
    assert box.address["pid"] != before
    assert "not-for-the-unit" not in unit.read_text()
    assert f"\nEnvironment=PATH={programs}\n" in unit.read_text()
    assert box.cli("daemon", "install", "--print").stdout == unit.read_text()
    box.cli("daemon", "uninstall")
    assert not unit.exists()
    verbs = [f"enable {unit.name}", f"restart {unit.name}", f"disable --now {unit.name}"]
    assert calls(programs) == [f"--user {verb}" for verb in ("daemon-reload", *verbs, "daemon-reload")]
    assert "Nothing is installed" in box.cli("daemon", "uninstall").stderr


def test_launchd_is_used_where_it_is_found(box, programs, tmp_path):
    install_fake(programs / "launchctl")
    box.cli("daemon", "install")
    (agent,) = (tmp_path / "Library/LaunchAgents").iterdir()
    assert box.running
    assert plistlib.loads(agent.read_bytes())["Label"] == agent.stem
    box.cli("daemon", "uninstall")
    assert not agent.exists()
    assert [shlex.split(call)[0] for call in calls(programs)] == ["enable", "bootout", "bootstrap", "bootout"]


def test_where_systemd_cannot_be_reached_nothing_changes(box, programs, tmp_path):
    install_fake(programs / "systemctl")
    (programs / "broken").touch()
    box.start()
    assert "Failed to connect" in box.cli("daemon", "install", status=1).stderr
    (programs / "systemctl").unlink()
    assert "harness daemon run" in box.cli("daemon", "install", status=1).stderr
    assert box.running
    assert list((tmp_path / ".config/systemd/user").iterdir()) == []


def test_a_remote_daemon_and_a_path_with_a_line_break_are_refused(box, tmp_path):
    assert "this machine" in box.cli("daemon", "install", "--url", "http://127.0.0.1:1", status=2).stderr
    odd = {"HARNESS_HOME": f"{tmp_path}/a\nb"}
    assert "cannot hold" in box.cli("daemon", "install", env=odd, status=1).stderr
    assert not (tmp_path / ".config").exists()


def test_a_unit_quotes_its_paths():
    text = Systemd("harness").text(["/my 100%/$v/python", "-P"], {"HARNESS_HOME": '/a "b"\\%h'})
    assert '\nExecStart=:"/my 100%%/$v/python" -P\n' in text
    assert '\nEnvironment="HARNESS_HOME=/a \\"b\\"\\\\%%h"\n' in text
    with pytest.raises(HarnessError, match="another folder"):
        Systemd("harness").text(["/it's/python"], {})
