import pytest

from harness_server.processes.jobs import ShellManager
from harness_server.processes.reaper import Reaper
from support.desk import Desk
from support.site import Site


@pytest.fixture
def new_desk(tmp_path):
    reaper = Reaper()
    folder = tmp_path / "project"
    folder.mkdir()
    yield lambda: Desk(folder, ShellManager(reaper, tmp_path / "spill"))
    reaper.close()


@pytest.fixture
async def desk(new_desk):
    desk = new_desk()
    yield desk
    await desk.shells.stop_jobs()


@pytest.fixture
def site():
    with Site() as running:
        yield running
