"""Lists the top of a folder's tree, at a cost that does not grow with the tree. Does blocking I/O."""

import os
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from msgspec import Struct

from harness_server.workspace import dependencies, tree

# The most entries that one walk looks at.
_MAX_WALKED = 2000
_MAX_DEPTH = 6


class Outline(Struct, frozen=True):
    # Sorted paths. One that ends in a slash is a folder whose files are not listed.
    names: list[str]
    # Whether even the top level has more entries.
    is_cut: bool


def outline(folder: Path, limit: int, may_show: Callable[[Path], bool]) -> Outline:
    """Opens folders, shallowest first, while the listing stays within `limit` entries."""
    children = _children(folder, limit)

    def visible(parent: str) -> list[str]:
        return [name for name in children[parent] if may_show(folder / name)]

    top = visible("")
    shown, waiting = set(top[:limit]), deque(top[:limit])
    while waiting:
        name = waiting.popleft()
        fits = len(shown) + len(children[name]) <= limit + 1
        if fits and children[name] and _is_worth_opening(folder, name) and (inside := visible(name)):
            shown = shown - {name} | set(inside)
            waiting += inside
    names = [f"{name}/" if os.path.isdir(folder / name) else name for name in shown]
    return Outline(sorted(names), len(top) > limit)


def _children(folder: Path, limit: int) -> defaultdict[str, list[str]]:
    """Returns each folder's sorted entries, down to the first level that passes `limit`."""
    names: list[str] = []
    for depth in range(1, _MAX_DEPTH + 1):
        found = list(islice(filter(None, tree.unignored(folder, depth=depth)), _MAX_WALKED))
        if len(found) == len(names) or (names and len(found) == _MAX_WALKED):
            break
        if len(names := found) > 2 * limit:
            break
    children = defaultdict(list)
    for name in sorted(names):
        children[name.rpartition("/")[0]].append(name)
    return children


def _is_worth_opening(folder: Path, name: str) -> bool:
    return not os.path.basename(name).startswith(".") and not dependencies.is_dependency(str(folder / name))
