import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Seen:
    """A session's first message as the model server received it, and the event that reported its files."""

    message: str
    event: dict
    project: Path

    @property
    def labels(self):
        return re.findall(r"^\(from (.*)\)$", self.message, re.MULTILINE)

    @property
    def warnings(self):
        return "\n".join(self.event["warnings"])

    def file(self, name):
        [found] = [file for file in self.event["files"] if file["path"] == str(self.project / name)]
        return found


def _write(base, files):
    """Writes files under a folder. A `Path` value makes a symlink to that path."""
    for name, content in files.items():
        path = base / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def write():
    return _write


@pytest.fixture
def see(box):
    """Writes files into a repository, the Harness home and `~`, and runs a session's first turn."""
    user_home = box.home.parent
    before = {*box.home.iterdir(), *user_home.iterdir()}
    (box.project / ".git").mkdir()

    async def see(files=None, *, home=None, user=None, settings="", at="", **params):
        for base, some in ((box.project, files), (box.home, home), (user_home, user)):
            _write(base, some or {})
        box.configure(f"[instructions]\n{settings}")
        (box.project / at).mkdir(parents=True, exist_ok=True)
        session = await box.session("ok", **{"folder": str(box.project / at)} | params)
        assert (await session.turn("the task"))["stop_reason"] == "done"
        event = next(iter(session.all("instructions")), {"files": [], "warnings": [], "text": ""})
        message = box.conversation()[0]["content"]
        assert message.startswith(event["text"])
        return Seen(message, event, box.project)

    yield see
    for path in {*box.home.iterdir(), *user_home.iterdir()} - before:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
