"""Frees saved contents: those that nothing needs, and over the budget those that will be missed least."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct

from harness_server.workspace.checkpoints import space, trees
from harness_server.workspace.checkpoints.space import Stored
from harness_server.workspace.checkpoints.storage import Storage
from harness_server.workspace.checkpoints.values import split_version

# Going a little below the budget keeps every later turn from costing an earlier one its copies.
_TARGET_SHARE = 0.9
_RECENT_SECONDS = 86400


class SavedTurn(Struct, frozen=True):
    """The versions that one turn's undo, redo and diff need."""

    session_id: str
    # When it last saved one.
    time: float
    versions: Sequence[str]


class InUse(Struct, frozen=True):
    """What the sessions that are at work need, which is kept whatever the budget."""

    # Versions and snapshots.
    saved: Collection[str]
    roots: Collection[str]
    # What was stored from this time on may not be in a log yet.
    since: float


def collect(storage: Storage, live: Mapping[str, Collection[str]], cutoff: float) -> None:
    """Deletes what is older than `cutoff`, except `live` versions and snapshots and their roots' latest."""
    starts = storage.drop_caches(set(live), cutoff)
    # A recent snapshot is mostly made of old objects, which must be kept too.
    starts += storage.trees_since(cutoff)
    needed = trees.reachable(storage, [*starts, *(key for keys in live.values() for key in keys)])
    space.sweep(storage, needed, cutoff)
    space.forget_evictions(storage, needed)
    storage.release_cache()


def shrink(storage: Storage, turns: Sequence[SavedTurn], in_use: InUse, budget: int) -> set[str]:
    """Frees garbage, idle baselines and then turns' copies, until the store fits. Returns the copies."""
    storage.compact()
    stored, excess = space.inventory(storage), space.used_bytes(storage) - int(budget * _TARGET_SHARE)
    owners = {split_version(key)[1]: turn for turn in sorted(turns, key=_time) for key in turn.versions}
    idle = [root for root in storage.latest_snapshots() if root not in in_use.roots]
    while True:
        kept = trees.reachable(storage, [*in_use.saved, *storage.latest_snapshots().values()])
        # Garbage that is too new to delete counts as freed, or a turn would pay for it.
        freed = _size(stored, stored.keys() - kept - owners.keys())
        if freed >= excess or not idle:
            break
        storage.drop_snapshot(idle.pop(0), in_use.since)
    recent = trees.reachable(storage, storage.trees_since(in_use.since))
    space.sweep(storage, kept | recent | owners.keys(), in_use.since)
    if excess - freed <= budget * (1 - _TARGET_SHARE):
        return set()
    free = {key: owners[key] for key in owners.keys() & stored.keys() - kept - recent}
    free = {key: turn for key, turn in free.items() if stored[key].size and stored[key].used < in_use.since}
    return space.evict(storage, _choose(free, turns, stored, excess - freed, budget), in_use.since)


def _choose(
    free: Mapping[str, SavedTurn],
    turns: Sequence[SavedTurn],
    stored: Mapping[str, Stored],
    excess: int,
    budget: int,
) -> list[str]:
    """Picks `excess` bytes of contents: turns by their age times size, and in each the largest first."""
    now, by_turn = time.time(), dict[tuple[str, float], list[str]]()
    for key, turn in free.items():
        by_turn.setdefault((turn.session_id, turn.time), []).append(key)
    order = sorted(by_turn, key=lambda turn: (turn[1] - now) * _size(stored, by_turn[turn]))
    last = {
        turn.session_id: turn.time for turn in sorted(turns, key=_time) if now - turn.time < _RECENT_SECONDS
    }
    chosen, slack = [], budget * (1 - _TARGET_SHARE)
    # A session's last turn is the likeliest to be undone. It goes only if that is needed, and is enough.
    for is_last in (False, True):
        keys = [
            key
            for turn in order
            if (last.get(turn[0]) == turn[1]) == is_last
            for key in sorted(by_turn[turn], key=lambda key: -stored[key].size)
        ]
        if is_last and not 0 < excess - slack <= _size(stored, keys):
            break
        for key in keys:
            if excess > (slack if is_last else 0):
                chosen.append(key)
                excess -= stored[key].size
    return chosen


def _size(stored: Mapping[str, Stored], keys: Iterable[str]) -> int:
    return sum(stored[key].size for key in keys)


def _time(turn: SavedTurn) -> float:
    return turn.time
