"""Builds the files that install this checkout in a container. Harness is not on PyPI."""

import functools
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from harness_protocol import VERSION

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]
PINS = CHECKOUT / "constraints.txt"

_building = threading.Lock()


@functools.cache
def version() -> str:
    """Returns the version, with the commit if git knows it."""
    try:
        command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
        commit = subprocess.check_output(command, cwd=CHECKOUT, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return VERSION
    return f"{VERSION}+{commit.strip()}"


def build(machine: str) -> Path:
    """Returns a folder with all that `install.sh` needs on such a processor. A job's trials share it."""
    with _building:
        return Path(_build(machine).name)


@functools.cache
def _build(machine: str) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="harness-harbor-")
    _uv("build", "--wheel", "--build-constraints", PINS, "--out-dir", folder.name, CHECKOUT)
    with tempfile.TemporaryDirectory() as target:
        # The musl build of uv is static and has its own root certificates, so it runs on any Linux image.
        platform = f"{machine}-unknown-linux-musl"
        _uv("pip", "install", "uv", "-c", PINS, "--python-platform", platform, "--target", target)
        for path in (Path(target, "bin/uv"), PINS, HERE / "install.sh", HERE / "runner.py"):
            shutil.copy(path, folder.name)
    return folder


def _uv(*arguments: str | Path) -> None:
    done = subprocess.run([sys.executable, "-m", "uv", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"Could not build Harness for the container. uv said: {done.stderr}")
