"""`harness daemon install` and `uninstall`: run the daemon as a user service of systemd or launchd."""

import asyncio
import hashlib
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import click

from harness import Disconnected, HarnessError
from harness_cli.common import Target, async_command, stop_daemon
from harness_cli.output.screen import echo, echo_err
from harness_protocol.home import ALREADY_RUNNING, DAEMON_COMMAND, Home

COMMAND_SECONDS = 60
START_SECONDS = 20


class Supervisor(Protocol):
    path: Path
    advice: str
    log_command: str

    def text(self, command: Sequence[str], env: Mapping[str, str]) -> str: ...

    def enable(self) -> None:
        """Makes the daemon start at each login. Raises if the supervisor cannot be reached."""

    def start(self) -> None: ...

    def remove(self) -> None:
        """Stops the daemon, and deletes its service file."""


class Systemd:
    advice = "To keep it running while you are logged out, run `loginctl enable-linger`."

    def __init__(self, name: str) -> None:
        self._unit = f"{name}.service"
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.path = config / "systemd" / "user" / self._unit
        self.log_command = f"`journalctl --user -u {self._unit}`"

    def text(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        if set(command[0]) & set("\"'\\"):
            raise HarnessError(
                f"systemd cannot run {command[0]}, for the quote or backslash in its path. "
                "Install Harness in another folder."
            )
        template = Path(__file__).with_name("service.unit").read_text()
        return template.format(
            command=" ".join(map(_quote_for_unit, command)),
            environment="\n".join(f"Environment={_quote_for_unit(f'{name}={env[name]}')}" for name in env),
            already_running=ALREADY_RUNNING,
        )

    def enable(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self._unit)

    def start(self) -> None:
        _run("systemctl", "--user", "restart", self._unit)

    def remove(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self._unit)
        self.path.unlink()
        _run("systemctl", "--user", "daemon-reload")


class Launchd:
    advice = "It runs while you are logged in."
    log_command = "`harness daemon run`"

    def __init__(self, name: str) -> None:
        self._label, self._domain = f"local.{name}", f"gui/{os.getuid()}"
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{self._label}.plist"

    def text(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        import plistlib

        agent = {
            "Label": self._label,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(env),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": 30,
            # Otherwise launchd throttles the daemon, and every build and test that it runs.
            "ProcessType": "Interactive",
        }
        return plistlib.dumps(agent, sort_keys=False).decode()

    def enable(self) -> None:
        _run("launchctl", "enable", f"{self._domain}/{self._label}")

    def start(self) -> None:
        self._unload()
        _run("launchctl", "bootstrap", self._domain, str(self.path))

    def remove(self) -> None:
        self._unload()
        self.path.unlink()

    def _unload(self) -> None:
        # bootout fails if the agent is not loaded, which is fine.
        with suppress(HarnessError):
            _run("launchctl", "bootout", f"{self._domain}/{self._label}")


@click.command()
@click.option("--print", "only_print", is_flag=True, help="Print the file, and change nothing.")
@async_command
async def install(target: Target, only_print: bool) -> None:
    """Install a systemd or launchd service. It starts at login, and restarts after a failure."""
    home = _local_home(target)
    supervisor = _supervisor(home)
    text = supervisor.text(DAEMON_COMMAND, _environment(home))
    if only_print:
        echo(text, end="")
        return
    # Enable first, so that on a machine with no supervisor the daemon is left running.
    _write_and_enable(supervisor, text)
    with suppress(Disconnected):
        async with target.connect(start=False) as client:
            await stop_daemon(client, home)
    supervisor.start()
    await _wait_until_started(target, supervisor)
    echo_err(f"Installed {supervisor.path}, and the daemon is running. {supervisor.advice}")


@click.command()
@async_command
async def uninstall(target: Target) -> None:
    """Stop and remove the service. Sessions and settings stay."""
    supervisor = _supervisor(_local_home(target))
    if not supervisor.path.exists():
        echo_err(f"Nothing is installed: there is no {supervisor.path}.")
        return
    try:
        supervisor.remove()
    except OSError as error:
        raise HarnessError(f"Cannot delete {supervisor.path}: {error.strerror}.") from error
    echo_err(f"Removed {supervisor.path}. Commands start the daemon when they need it.")


def _local_home(target: Target) -> Home:
    if target.url:
        raise click.UsageError("This is for the daemon of this machine. Drop --url and HARNESS_URL.")
    return Home(Home.locate().path.resolve())


def _supervisor(home: Home) -> Supervisor:
    name = "harness"
    # Each home has a daemon, and so a service, of its own.
    if home.path != (Path.home() / ".harness").resolve():
        name += f"-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]}"
    return Launchd(name) if shutil.which("launchctl") else Systemd(name)


def _environment(home: Home) -> dict[str, str]:
    """Builds the service's environment: the Harness home and PATH. Other variables may hold keys."""
    folders = dict.fromkeys(filter(os.path.isabs, os.get_exec_path()))
    env = {"HARNESS_HOME": str(home.path), "PATH": os.pathsep.join(folders)}
    for value in (DAEMON_COMMAND[0], *env.values()):
        if not value.isprintable():
            raise HarnessError(f"A service file cannot hold {value!r}. Use paths of printable characters.")
    return env


def _quote_for_unit(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"' if set(text) & set(" \"'\\") else escaped


def _write_and_enable(supervisor: Supervisor, text: str) -> None:
    is_new = not supervisor.path.exists()
    try:
        supervisor.path.parent.mkdir(parents=True, exist_ok=True)
        supervisor.path.write_text(text, encoding="utf-8")
        # launchd refuses a file that others may write.
        supervisor.path.chmod(0o644)
    except OSError as error:
        raise HarnessError(f"Cannot write {supervisor.path}: {error.strerror}.") from error
    try:
        supervisor.enable()
    except HarnessError:
        if is_new:
            supervisor.path.unlink()
        raise


async def _wait_until_started(target: Target, supervisor: Supervisor) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with suppress(Disconnected):
            async with target.connect(start=False):
                return
        await asyncio.sleep(0.05)
    raise HarnessError(
        f"Installed {supervisor.path}, but the daemon has not started. {supervisor.log_command} says why."
    )


def _run(*command: str) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        problem = f"no answer in {COMMAND_SECONDS} s"
    except OSError as error:
        problem = error.strerror or str(error)
    else:
        if done.returncode == 0:
            return
        problem = " ".join(done.stderr.split()) or f"exit code {done.returncode}"
    raise HarnessError(
        f"`{shlex.join(command)}` failed: {problem}. It needs a login session under systemd or launchd. "
        "Any other supervisor can run `harness daemon run`."
    )
