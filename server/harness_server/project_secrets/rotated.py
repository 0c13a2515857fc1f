"""Keeps fingerprints of a project's secrets, so that one stays hidden in old logs after it is rotated."""

import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from harness_server.common.safe_files import write_private
from harness_server.redaction.fingerprints import FingerprintFinder, fingerprint
from harness_server.redaction.values import Value

# Each fingerprint costs a pass over all output.
MAX_ROTATED = 100


class _Stored(msgspec.Struct):
    salt: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    # The name for each fingerprint, oldest first.
    names: dict[str, str] = msgspec.field(default_factory=dict)


def update(path: Path, values: Iterable[Value], known: Collection[str]) -> FingerprintFinder:
    """Saves fingerprints of `values`, and returns a finder for older ones not in `known`. Blocking I/O."""
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
    except (OSError, msgspec.DecodeError):
        stored = _Stored()
    current = {fingerprint(value.text, stored.salt): value.name for value in values}
    rotated = [(each, name) for each, name in stored.names.items() if each not in current][-MAX_ROTATED:]
    if current.keys() - stored.names.keys():
        # A full disk must not stop the work, and the values are still known until the session is unloaded.
        with suppress(OSError):
            path.parent.mkdir(0o700, exist_ok=True)
            write_private(path, msgspec.json.encode(_Stored(stored.salt, dict(rotated) | current)))
    return FingerprintFinder(rotated, known)
