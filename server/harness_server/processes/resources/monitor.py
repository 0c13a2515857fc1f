"""Samples a running command's processes and memory, and says when it must be ended. Does blocking I/O."""

import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from harness_server.processes.resources import machine
from harness_server.processes.resources.limits import MB, ResourceLimits, advice, resolve

# A command that ends before the first sample costs nothing.
_FIRST_SECONDS = 0.1
_SECONDS = 0.25
_MAX_SECONDS = 1.0
# Sampling many processes is slow, so the pause is at least this many times the last sample's cost.
_PAUSE_FACTOR = 10
# As shares of the machine's memory: what must stay available, and what a command must hold to be blamed.
_RESERVE = 0.03
_CULPRIT = 0.1
# A write is counted when it returns, which can be this many samples after its pages showed.
_WRITE_SAMPLES = 8

# The bytes that each running command held at its last sample.
_held: dict["ResourceMonitor", int] = {}


class ResourceMonitor:
    """Watches one command, from the thread that supervises it. Close it when the command has ended."""

    def __init__(
        self, limits: ResourceLimits | None, proc: Path, pids: Callable[[], Collection[int]]
    ) -> None:
        self._limits, self._proc, self._pids = limits or resolve(), proc, pids
        self._due = time.monotonic() + _FIRST_SECONDS if machine.CAN_MEASURE else float("inf")
        self._was_over = False
        self._shared = machine.shared_memory()
        self._written: dict[int, int] = {}
        # The bytes that the command has put in memory-backed files.
        self._files = 0
        # The rest of the machine's shared memory, at each recent sample.
        self._others = deque([self._shared], _WRITE_SAMPLES)

    def exceeded(self) -> str | None:
        """Takes a sample if one is due. Returns why the command must end, with no closing full stop."""
        if (began := time.monotonic()) < self._due:
            return None
        reason = None
        # The daemon may be out of descriptors for a moment.
        with suppress(OSError):
            reason = self._sample()
        ended = time.monotonic()
        pause = min(max(_SECONDS, (ended - began) * _PAUSE_FACTOR), _MAX_SECONDS)
        self._due = ended + (0 if self._was_over else pause)
        return reason

    def close(self) -> None:
        _held.pop(self, None)

    def _sample(self) -> str | None:
        pids, limit = self._pids(), self._limits.processes
        usage = {}
        if (tasks := len(pids)) <= limit.value:
            usage = self._read(pids, "status", "Threads", "RssAnon", "VmSwap", "RssShmem")
            tasks = sum(threads for threads, *_ in usage.values())
        if tasks > limit.value:
            return (
                f"it had {tasks:,} processes and threads, and the limit is {limit.value:,}. "
                f"{advice('processes', limit)}"
            )
        reason = self._check_memory({pid: sizes for pid, (_, *sizes) in usage.items()})
        # Between `vfork` and `exec` a child shows all of its parent's memory, so one sample proves nothing.
        confirmed, self._was_over = self._was_over, bool(reason)
        return reason if confirmed else None

    def _check_memory(self, sizes: dict[int, list[int]]) -> str | None:
        wrote = self._newly_written(sizes)
        now, total, limit = machine.memory(), machine.total_memory(), self._limits.memory_mb
        self._charge_files(wrote, now.shared)
        is_short = now.available < total * _RESERVE
        held = self._total(sizes)
        if held > min(limit.value * MB, total * _CULPRIT if is_short else float("inf")):
            # Forked processes share pages. The proportional sizes count each once, but are slow to read.
            exact = self._read(sizes, "smaps_rollup", "Pss_Anon", "SwapPss", "Pss_Shmem")
            held = self._total(sizes | {pid: each for pid, each in exact.items() if any(each)})
        _held[self] = held
        used = f"{held // MB:,} MB of memory"
        if self._files > held // 2:
            used += ", mostly as files in a memory-backed folder such as /dev/shm, which need deleting"
        if held > limit.value * MB:
            return f"it used {used}, and the limit is {limit.value:,} MB. {advice('memory_mb', limit)}"
        if is_short and held > total * _CULPRIT and held >= max(_held.copy().values()):
            return (
                f"the machine was running out of memory, and it used {used}, the most of any command. "
                "Run less at once, or ask the user to free some memory"
            )
        return None

    def _total(self, sizes: dict[int, list[int]]) -> int:
        """Adds up memory that the kernel cannot just drop, as it can the pages of a file on disk."""
        private = sum(resident + swapped for resident, swapped, _ in sizes.values())
        return private + max(self._files, sum(shared for _, _, shared in sizes.values()))

    def _newly_written(self, pids: Collection[int]) -> int:
        before = self._written
        self._written = {pid: count for pid, (count,) in self._read(pids, "io", "wchar").items()}
        return sum(max(count - before.get(pid, 0), 0) for pid, count in self._written.items())

    def _charge_files(self, wrote: int, shared: int) -> None:
        """Charges the command for the recent growth of memory-backed files, up to what it `wrote`."""
        kept = max(self._files - max(self._shared - shared, 0), 0)
        self._files = max(kept, min(kept + wrote, shared - min(self._others)))
        self._shared = shared
        self._others.append(shared - self._files)

    def _read(self, pids: Collection[int], file: str, *names: str) -> dict[int, list[int]]:
        found = {}
        for pid in pids:
            with suppress(OSError):
                found[pid] = machine.counters(f"{self._proc}/{pid}/{file}", *names)
        return found
