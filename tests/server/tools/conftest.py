import pytest

from harness_server.processes.jobs import ShellManager
from harness_server.processes.reaper import Reaper
from support.site import Site
from support.tool_caller import ToolCaller


@pytest.fixture
def new_caller(tmp_path):
    reaper = Reaper()
    folder = tmp_path / "project"
    folder.mkdir()
    yield lambda: ToolCaller(folder, ShellManager(reaper, tmp_path / "spill"))
    reaper.close()


@pytest.fixture
async def caller(new_caller):
    caller = new_caller()
    yield caller
    await caller.shells.stop_jobs()


@pytest.fixture
def site():
    with Site() as running:
        yield running
