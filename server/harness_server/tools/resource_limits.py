"""Caps the CPU time and memory of the subprocesses that parse PDFs and HTML."""

import resource
from contextlib import suppress

_CPU_SECONDS = 60
_MEMORY_BYTES = 2 << 30


def limit_resources() -> None:
    # The limits apply even if the daemon dies first. macOS rejects a limit on memory.
    for kind, most in ((resource.RLIMIT_CPU, _CPU_SECONDS), (resource.RLIMIT_AS, _MEMORY_BYTES)):
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (most, most))
