import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness_server.common.safe_files import replace_contents

# Root may write anything, so the child gives that up where it matters.
WRITER = """
import errno, os, pathlib, resource, sys
from harness_server.common.safe_files import replace_contents
if sys.argv[2] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
elif os.getuid() == 0:
    os.setuid(65534)
try:
    replace_contents(pathlib.Path(sys.argv[1]), b"n" * 5000)
except OSError as error:
    print(errno.errorcode[error.errno], end="")
"""


def write_in_child(path, condition):
    return subprocess.check_output([sys.executable, "-c", WRITER, path, condition], text=True)


def test_mode_and_owner_are_kept_and_mtime_changes(tmp_path):
    path = tmp_path / "run.sh"
    path.write_text("old")
    if os.getuid() == 0:
        os.chown(path, 1234, 1234)
    path.chmod(0o4751)
    os.utime(path, (0, 0))
    old = path.stat()
    replace_contents(path, b"new")
    new = path.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
    assert new.st_mtime > 0
    assert os.listdir(tmp_path) == ["run.sh"]


def test_extended_attributes_stay(tmp_path):
    (tmp_path / "a").touch()
    os.setxattr(tmp_path / "a", "user.note", b"kept")
    replace_contents(tmp_path / "a", b"new")
    assert os.getxattr(tmp_path / "a", "user.note") == b"kept"


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    replace_contents(tmp_path / "a/b", b"")
    assert (tmp_path / "a/b").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize("data", [b"", b"1", b"much longer"])
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_stay_links(tmp_path, link, data):
    (tmp_path / "a").write_text("old")
    link(tmp_path / "a", tmp_path / "b")
    replace_contents(tmp_path / "b", data)
    assert (tmp_path / "a").read_bytes() == data
    assert (tmp_path / "a").samefile(tmp_path / "b")


@pytest.mark.parametrize("size", [10, 3000, 9000])
@pytest.mark.parametrize("linked", [False, True])
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, linked, size):
    (tmp_path / "a").write_bytes(b"o" * size)
    if linked:
        os.link(tmp_path / "a", tmp_path / "b")
    assert write_in_child(tmp_path / "a", "full") == "EFBIG"
    assert (tmp_path / "a").read_bytes() == b"o" * size
    assert len(os.listdir(tmp_path)) == 1 + linked


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "error"), [(0o777, 0o444, "EACCES"), (0o555, 0o666, ""), (0o777, 0o666, "")]
)
def test_the_files_own_permissions_decide(folder_mode, file_mode, error):
    # Not tmp_path, whose parents are closed to other users.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "a")
        path.write_text("old")
        path.chmod(file_mode)
        os.chmod(folder, folder_mode)
        assert write_in_child(path, "unprivileged") == error
        assert path.read_text() == ("old" if error else "n" * 5000)
        assert path.stat().st_uid == os.getuid()
