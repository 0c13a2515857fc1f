"""Processes with capped memory and CPU time, so that one dies if it reads all its input before refusing."""

import os
import sys

import pytest

from support.box import Box

# Thread stacks count too. macOS takes no cap on memory.
CAPS = f"""
import resource
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
{"resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))" * (sys.platform == "linux")}
"""


class Capped(Box):
    def start(self):
        super().start(patch=CAPS)

    def python(self, code, *args, status=0):
        return self.cli("-c", f"{CAPS}\n{code}", *args, program=sys.executable, status=status)

    def command(self, *args, stdin=os.devnull):
        """Runs a `harness` command that must fail, and returns its message."""
        code = f"import os; os.dup2(os.open({str(stdin)!r}, os.O_RDONLY), 0)\n"
        code += "from harness_cli.__main__ import start; start()"
        return self.python(code, *args, status=1).stderr

    def huge(self, name, start=b"", size=2 << 30):
        """Writes a sparse file, by default of four times the memory cap."""
        path = self.write(name, "")
        path.write_bytes(start)
        os.truncate(path, size)
        return path


@pytest.fixture(scope="module")
def _capped_home(tmp_path_factory):
    box = Capped(tmp_path_factory.mktemp("user"), tmp_path_factory.mktemp("unused"))
    yield box.home.parent
    box.stop()


@pytest.fixture
async def box(_capped_home, tmp_path, model):
    box = Capped(_capped_home, tmp_path / "project", model)
    box.configure()
    rpc, logged = await box.rpc(), len(box.errors_logged())
    pid = box.address["pid"]
    yield box
    assert (await rpc.call("daemon/status"))["pid"] == pid
    await box.sockets.aclose()
    assert box.errors_logged()[logged:] == []
