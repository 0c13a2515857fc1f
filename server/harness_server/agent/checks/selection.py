"""Chooses which checks apply to a turn's changes, and builds the script that runs each."""

import os
import shlex
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from harness_protocol.values import Check
from harness_server.common.strict_bash import make_strict
from harness_server.common.text import clean
from harness_server.permissions import globs
from harness_server.state.checks import CheckRun, CheckState
from harness_server.workspace import dependencies
from harness_server.workspace.checkpoints import FileChange
from harness_server.workspace.checkpoints.classify import classify

# With more changed files than this, a check gets no file arguments, which most tools take to mean all files.
MAX_ARGUMENTS = 500


def next_due(checks: Sequence[Check], state: CheckState, root: Path) -> Check | None:
    again = [] if state.failures else [c for c in checks if state.round.get(c.name, CheckRun()).due_again]
    waiting = [*(c for c in checks if c.name not in state.round), *again]
    return next(iter(applicable(waiting, state, root)), None)


def applicable(checks: Sequence[Check], state: CheckState, root: Path) -> list[Check]:
    return [each for each in checks if not each.paths or state.unsaved or _covered_files(each, state, root)]


def build_script(check: Check, state: CheckState, root: Path) -> str:
    """Builds a check's bash script, with the changed files safely quoted as "$@". Does blocking I/O."""
    script = make_strict(check.command)
    if "$@" not in script or state.unsaved:
        return script
    existing = filter(os.path.isfile, _covered_files(check, state, root))
    files = [f"./{path.relative_to(root)}" for path in existing]
    return f"set -- {shlex.join(files if len(files) <= MAX_ARGUMENTS else ())}; {script}"


def covered(paths: Collection[str], root: Path) -> list[str]:
    """Sorts the changed files that can outdate a check: not ignored ones, nor caches. Does blocking I/O."""
    is_dependency = cache(dependencies.is_dependency)
    ignored = set(classify(root, [FileChange(path, None, "0 0") for path in paths])[0])
    return sorted(
        clean(path)
        for path in paths
        if path not in ignored
        and not any(is_dependency(str(p)) for p in Path(path).parents if root in p.parents)
    )


def _covered_files(check: Check, state: CheckState, root: Path) -> list[Path]:
    patterns = [globs.parse(text, root, root, wide=True) for text in check.paths or ["."]]
    return [path for path in map(Path, sorted(state.changed)) if any(each.covers(path) for each in patterns)]
