"""Finds the parts of a working sandbox that this system cannot give, for `harness doctor`."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness_server.common.removal import remove_folder
from harness_server.processes.sandbox import probe, user_caches
from harness_server.processes.sandbox.overlays import Overlay

_FALLBACK = "Commands can use the browsers, models and toolchains in it, but download packages again."
_UNTRACED = "Undo finds them by comparing the project with a copy, and asks before it takes them back."
_ON_MACOS = (
    "macOS gives a session no loopback of its own. Commands can reach this machine's servers, and two "
    "sessions cannot use the same port.",
    "macOS cannot allow hosts one by one. Commands have no network unless `sandbox.network` is true.",
    "macOS gives a session no /tmp or process list of its own. Commands write to $TMPDIR, cannot stop each "
    "other, and can leave a process behind with setsid.",
    f"macOS cannot put a private layer over a cache. {_FALLBACK}",
    "macOS cannot hide part of a file. Add those with credentials, such as ~/.m2/settings.xml, "
    "to `sandbox.hidden`.",
)


def missing_parts(home: Path, user_home: Path, env: Mapping[str, str]) -> list[str]:
    """Returns a sentence or two on each missing part. Blocks."""
    if probe.MACOS:
        return [*_ON_MACOS, f"macOS cannot trace a command's writes. {_UNTRACED}"]
    missing = _missing_overlays(home, user_home, env)
    if why := probe.tracing_problem():
        missing.append(f"A command's writes cannot be traced ({why}). {_UNTRACED}")
    return missing


def _missing_overlays(home: Path, user_home: Path, env: Mapping[str, str]) -> list[str]:
    try:
        refused = _caches_without_overlay(home, user_home, env)
    except OSError as error:
        return [f"The trial of cache overlays failed: {error}."]
    if not refused:
        return []
    return [
        f"No private layer can be put over {', '.join(map(str, refused))} ({next(iter(refused.values()))}). "
        f"{_FALLBACK} A layer needs Linux 5.11, no mount inside the cache, and {home} outside it, on a local "
        "file system such as ext4, XFS or Btrfs."
    ]


def _caches_without_overlay(home: Path, user_home: Path, env: Mapping[str, str]) -> dict[Path, str]:
    """Tries an overlay on each of the user's caches. Returns the error for each that cannot have one."""
    (home / "cache").mkdir(0o700, exist_ok=True)
    layers = Path(tempfile.mkdtemp(prefix="trial-", dir=home / "cache"))
    mounted: list[Path] = []
    refused = {}
    try:
        with probe.trial_namespaces(probe.program()) as shared:
            for cache, folder in user_caches.locate(user_home, env, macos=False):
                path = Path(os.path.realpath(folder / cache.part))
                if path.is_dir() and not any(map(path.is_relative_to, mounted)):
                    try:
                        shared.overlays.mount(Overlay(path, {path / "whiteout": None}), layers)
                        mounted.append(path)
                    except OSError as error:
                        refused[path] = error.strerror or str(error)
    finally:
        remove_folder(layers)
    return refused
