import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness_server.processes import sandbox
from harness_server.processes.jobs import ShellManager
from harness_server.processes.reaper import Reaper
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.settings.schema import SandboxSettings
from support.tool_caller import ToolCaller


class Jail(ToolCaller):
    """A session whose commands run in the sandbox."""

    def __init__(self, reaper, root, user, home, settings):
        self.user, self.home, self.state = user, home, home / "state"
        spill, temp = self.state / "spill/one", self.state / "temp/one"
        super().__init__(root, ShellManager(reaper, spill))
        self.sandbox_config = SandboxConfig(root, home, self.state / "socket", spill, temp, user, settings)
        self.env["HOME"] = str(user)
        root.mkdir(parents=True, exist_ok=True)
        self.put(self.state / "token", "hush")
        self.put(home / "config.toml", "# mine\n")
        self.put(user / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")

    def context(self):
        # Tests assert with `test` and `grep`.
        return replace(super().context(), sandbox_config=self.sandbox_config, status_is_verdict=True)

    async def run(self, command):
        return await self.text("shell", command=command)

    def outside(self, command):
        argv = ["bash", "-c", command]
        done = subprocess.run(argv, cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def denies(self, *commands):
        """Asserts that each command fails only in the sandbox, and returns their results."""
        result = [await self.failure("shell", command=command) for command in commands]
        assert not any("could not start" in text or "hush" in text for text in result), result
        for command in commands:
            self.outside(command)
        return result


@pytest.fixture
def base():
    # Not under /tmp, which the sandbox hides whatever else it gets wrong.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
async def new_jail(base):
    assert sandbox.problem() is None
    reaper, cells = Reaper(), []

    def make(root="project", user="user", home="user/harness", **settings):
        cells.append(Jail(reaper, base / root, base / user, base / home, SandboxSettings(**settings)))
        return cells[-1]

    yield make
    for jail in cells:
        await jail.shells.stop_jobs()
    reaper.close()


@pytest.fixture
def jail(new_jail):
    return new_jail()


@pytest.fixture
def all_ended(jail):
    """Whether every process that inherited `exec 3>held` has ended."""
    os.mkfifo(jail.folder / "held")
    with open(os.open(jail.folder / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as fifo:
        yield lambda: fifo.read(1) == b""
