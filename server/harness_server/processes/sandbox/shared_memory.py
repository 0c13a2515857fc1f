"""Caps the sandbox's /dev/shm, whose files take memory and outlast the command that wrote them."""

import shutil
import subprocess
from functools import cache

from harness_server.processes.resources import limits, machine
from harness_server.processes.sandbox import probe
from harness_server.processes.sandbox.config import SandboxConfig

_FULL = "No space left on device"


@cache
def can_cap() -> bool:
    """Whether bubblewrap can set the size of a mount, which its older versions cannot. Blocks."""
    return (
        not probe.MACOS
        and b"--size" in subprocess.run([probe.program(), "--help"], capture_output=True).stdout
    )


def size(config: SandboxConfig) -> int:
    """Returns the cap in bytes: the memory limit, but no more than the kernel's default."""
    return min((config.limits or limits.resolve()).memory_mb.value * limits.MB, machine.total_memory() // 2)


def arguments(cap: int) -> list[str]:
    """Returns the options to give bubblewrap after `--dev /dev`."""
    return [*(["--size", str(cap)] if can_cap() else []), "--tmpfs", "/dev/shm"]


def full_hint(config: SandboxConfig, output: str) -> str | None:
    """Explains a command's lack of space, unless a disk is full. Blocks."""
    if _FULL not in output or not can_cap():
        return None
    if min(shutil.disk_usage(each).free for each in (config.root, config.home)) < 100 * limits.MB:
        return None
    cap, limit = size(config) // limits.MB, (config.limits or limits.resolve()).memory_mb
    hint = (
        f"The sandbox's /dev/shm is in memory, and holds at most {cap:,} MB. "
        "If that is what filled up, delete its files and use /tmp."
    )
    return f"{hint} {limits.advice('memory_mb', limit)}." if cap == limit.value else hint
