import os

from support.box import wait_for
from support.model_server import call

DIE_HALFWAY = """
import os, signal
from harness_server.common import safe_files as files
def write_at(descriptor, data, offset):
    os.pwrite(descriptor, data, offset)
    os.kill(os.getpid(), signal.SIGKILL)
files.write_at = write_at
"""


async def test_undo_restores_a_file_that_a_crash_left_half_overwritten(own_box):
    box = own_box
    path = box.write("a", "old\n")
    os.link(path, box.project / "hard link")
    box.start(patch=DIE_HALFWAY)
    session = await box.session(call("write_file", path="a", content="new\nmore\n"), "ok", mode="full-access")
    await session.call("send", text="go")
    wait_for(lambda: not box.running)
    assert path.read_text() == "old\nmore\n"
    session = await box.restart(session)
    await session.stopped()
    assert "Outcome unknown" in session.all("tool_result")[0]["output"]
    box.cli("undo")
    assert path.read_text() == "old\n"
