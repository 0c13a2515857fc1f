"""What the daemon holds, as the system sees it, and the rules that each figure must keep."""

import statistics
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.crash.fault import Fault

MEMORY = "Memory, MiB"


@dataclass(frozen=True)
class Gauge:
    # It has levelled off if the last third of the work passes the middle third by at most this share,
    # plus this amount.
    share: float
    amount: float
    # At rest, it may stand this far above where it started.
    kept: float


GAUGES = {
    # Libraries that are imported on first use stay, as do SQLite's caches and pages that are partly in use.
    MEMORY: Gauge(0.05, 2, kept=50),
    # The checkpoints' database, the pipe to the reaper, and 20 kept-alive connections to the model.
    "Descriptors": Gauge(0.1, 10, kept=26),
    # One worker, and the fixed pool of four that libuv starts when the proxy first looks up a host.
    "Threads": Gauge(0.1, 10, kept=5),
    "Watches": Gauge(0.2, 20, kept=0),
    # The reaper, the sandbox's launcher, and the process that forks tracers.
    "Processes": Gauge(0.25, 15, kept=3),
}


def read(pid, marker):
    """Reads the gauges. A process counts if it is below the daemon, even as a zombie, or carries `marker`."""
    daemon = psutil.Process(pid)
    marked = {
        each.pid
        for each in psutil.process_iter(["cmdline"])
        if marker in " ".join(each.info["cmdline"] or ())
    }
    return {
        MEMORY: daemon.memory_info().rss / 2**20,
        "Descriptors": daemon.num_fds(),
        "Threads": daemon.num_threads(),
        "Watches": _watches(pid),
        "Processes": len(marked | {each.pid for each in daemon.children(recursive=True)}),
    }


def _watches(pid):
    count = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        # It may have been closed since.
        with suppress(OSError):
            if link.readlink().name == "anon_inode:inotify":
                count += Path(f"/proc/{pid}/fdinfo/{link.name}").read_text().count("inotify wd:")
    return count


def thirds(samples, name):
    """The median of the middle third, and that of the last. The first third is for warming up."""
    values, third = [sample[name] for sample in samples], len(samples) // 3
    return statistics.median(values[third:-third]), statistics.median(values[-third:])


def still_growing(samples):
    found = []
    for name, gauge in GAUGES.items():
        middle, last = thirds(samples, name)
        if last > (limit := middle * (1 + gauge.share) + gauge.amount):
            found.append(Fault(f"{name} grew", f"from {middle:.0f} to {last:.0f}; the limit was {limit:.0f}"))
    return found


def still_held(start, rest):
    return [
        Fault(f"{name} stayed up", f"at {rest[name]:.0f}; the limit was {start[name] + gauge.kept:.0f}")
        for name, gauge in GAUGES.items()
        if rest[name] > start[name] + gauge.kept
    ]
