"""The record of what was taken out of a worktree's changes, which redo reads. Forks share it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness_server.workspace.worktrees.shadow import Difference

FILE = "reverts.json"
MAX_KEPT = 100


class Revert(NamedTuple):
    id: str
    name: str
    hunk: str | None
    # What it wrote. The contents stay in the shadow repository, which is never pruned.
    differences: list[Difference]


def read(state: Path) -> list[Revert]:
    """Returns the reverts, latest first."""
    try:
        rows = json.loads((state / FILE).read_bytes())
    except FileNotFoundError:
        return []
    return [Revert(key, name, hunk, [Difference(*each) for each in wrote]) for key, name, hunk, wrote in rows]


def encode(reverts: Sequence[Revert]) -> bytes:
    # `json` is used because msgspec rejects file names that are not UTF-8.
    return json.dumps(reverts[:MAX_KEPT]).encode()
