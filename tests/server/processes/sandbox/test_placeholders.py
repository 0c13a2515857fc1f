import os
import subprocess
import sys

from harness_server.processes.sandbox.placeholders import Guard, hold

KILLED_AT_THE_LINK = """
import os, pathlib, sys
from harness_server.processes.sandbox.placeholders import Guard, hold
os.link = lambda *rest, **options: os._exit(9)
hold(Guard(pathlib.Path(sys.argv[1], "config"), b"text")).__enter__()
"""


def test_a_kill_while_a_placeholder_is_made_leaves_no_draft(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_AT_THE_LINK, tmp_path], env={}).returncode == 9
    assert os.listdir(tmp_path) == []


def test_a_placeholder_is_made_where_every_file_needs_a_name(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")
    with hold(Guard(tmp_path / "config", b"text")):
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"config": b"text"}
    assert os.listdir(tmp_path) == []
