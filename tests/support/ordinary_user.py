"""Runs a daemon or a function with no privileges, even when the tests run as root."""

import ctypes
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NOBODY = 65534
_REPOSITORY = Path(__file__).resolve().parents[2]


def start_daemon(box, folder, prelude):
    """Gives `folder`, which holds the box, to that user, and starts the box's daemon. Returns the uid."""
    if os.geteuid() != 0:
        box.start(prelude=prelude)
        return os.geteuid()
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
    code = f"{prelude}\nimport runpy\nrunpy.run_module('harness_server', run_name='__main__')"
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    argv = ["bwrap", "--dev-bind", "/", "/", *_reachable(box), *drop, sys.executable, "-P", "-c", code]
    done = subprocess.run([*argv, "--detach"], env=box.env, cwd="/", capture_output=True, text=True)
    assert not done.stderr
    return NOBODY


def call(function):
    """Calls a function in a thread with no capabilities, where file permissions bind even root."""

    def run():
        if os.geteuid() == 0:
            header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
            assert ctypes.CDLL(None).capset(header, nothing) == 0
        return function()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


def _reachable(box):
    """Returns mounts that show Python, Harness and the tools on PATH, which may lie in root's closed home."""
    tools = (Path(name).resolve().parent for name in box.env["PATH"].split(os.pathsep) if os.path.isdir(name))
    covers, binds = {}, []
    for path in sorted({Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), _REPOSITORY, *tools}):
        if closed := [each for each in path.parents if not each.stat().st_mode & stat.S_IXOTH]:
            covers[closed[-1]] = ["--tmpfs", closed[-1]]
            binds += ["--dir", path.parent, "--ro-bind", path, path]
    return [*(word for words in covers.values() for word in words), *binds]
