"""A session's memory, threads and caches are released once it is no longer in use."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from support.box import eventually
from support.model_server import call

NOTE_WHEN_FREED = """
import os, weakref
from harness_server.sessions import manager
from harness_server.sessions import session

def init(self, *arguments, init=session.Session.__init__):
    init(self, *arguments)
    weakref.finalize(self, os.mkdir, {folder!r} + "/" + self.id)

session.Session.__init__, manager.IDLE_SECONDS = init, 0
"""

# Root may remove anything, so the script drops that privilege.
REMOVE_READ_ONLY = """
import os, pathlib, sys
from harness_server.common.removal import remove_folder
if os.getuid() == 0:
    os.setuid(65534)
top, other = pathlib.Path(sys.argv[1], "top"), pathlib.Path(sys.argv[1], "other")
(top / "module").mkdir(parents=True)
(top / "module/file").touch()
other.mkdir(0o500)
(top / "module/link").symlink_to(other)
(top / "module").chmod(0o500)
top.chmod(0o500)
remove_folder(top)
assert other.stat().st_mode & 0o777 == 0o500
other.rmdir()
"""


async def test_an_idle_session_is_freed_and_its_threads_end(own_box, tmp_path):
    own_box.start(patch=NOTE_WHEN_FREED.format(folder=str(tmp_path)))
    daemon = psutil.Process(own_box.address["pid"])
    # The store's reader starts with the first read.
    await (await own_box.rpc()).call("session/list")
    lasting = {thread.id for thread in daemon.threads()}
    steps = call("write_file", path="a", content="a"), call("shell", command="touch b"), "ok"
    session = await own_box.session(*steps, mode="full-access")
    assert (await session.turn())["stop_reason"] == "done"
    started = {thread.id for thread in daemon.threads()} - lasting
    await session.call("unsubscribe")
    await eventually((tmp_path / session.id).exists)
    await eventually(lambda: started.isdisjoint(thread.id for thread in daemon.threads()))
    own_box.model.script("again")
    await session.call("subscribe", after=len(session.events))
    assert (await session.turn())["stop_reason"] == "done"


async def test_caches_go_with_their_root_or_with_age(own_box):
    caches = {}
    for name in ("gone", "old", "used again"):
        (folder := own_box.project / name).mkdir()
        fill = call("shell", command=f'touch "$XDG_CACHE_HOME/{name}"')
        session = await own_box.session(fill, "ok", folder=str(folder), mode="sandbox-edit")
        await session.turn()
        [caches[name]] = own_box.home.glob(f"cache/*/{name}")
    long_ago = time.time() - 31 * 86400
    for name in ("old", "used again"):
        os.utime(caches[name].parent.with_suffix(".root"), (long_ago, long_ago))
    own_box.model.script(call("shell", command="touch a"), "ok")
    await session.turn()
    shutil.rmtree(own_box.project / "gone")
    own_box.stop()
    own_box.start()
    await eventually(lambda: len(list(own_box.home.glob("cache/*.root"))) == 1)
    assert [name for name, path in caches.items() if path.parent.exists()] == ["used again"]


def test_a_read_only_folder_is_removed_and_no_link_is_followed():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        subprocess.run([sys.executable, "-c", REMOVE_READ_ONLY, folder], check=True)
        assert list(Path(folder).iterdir()) == []
