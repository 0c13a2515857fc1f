"""Corrects a transaction's planned record for the writes that failed, so that it says what happened."""

import os
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.common.file_list import file_list, readable_list
from harness_server.common.text import clean
from harness_server.sessions.changes.diffs import MAX_PATHS
from harness_server.state.file_changes import enclosing
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.workspace.checkpoints.ref_values import SUFFIX
from harness_server.workspace.checkpoints.transaction import ROLLED_BACK
from harness_server.workspace.worktrees import format_conflicts


def settle(
    record: Record, failed: Mapping[str, str], written: Sequence[str], groups: Collection[str], top: str
) -> Record:
    """`failed` has the reason for each path that was not written. A worktree's names start from `top`."""
    event, meta = record.event, record.meta
    if isinstance(event, ev.Undone | ev.Rewound | ev.Redone):
        assert isinstance(meta, md.FilesRestored)
        return _settle_restoration(event, meta, failed, groups)
    if not failed:
        return record
    causes = causes_of(failed, top)
    stay = tuple(clean(os.path.relpath(path, top)) for path in written[:MAX_PATHS])
    state = "Both sides are as they were."
    if stay:
        state = f"These were written and have been edited since, so they stay: {readable_list(stay, None)}."
    why = f"because of conflicts:{format_conflicts(causes)}\n{state}"
    if isinstance(event, ev.WorktreeChanged):
        nothing = f"Nothing {'else ' if stay else ''}was {event.action}"
        message = f"{nothing}, {why} Try again, which merges with the files as they are now."
        return Record(ev.WorktreeChanged("conflicted", message, stay, causes, event.by))
    assert isinstance(meta, md.Writing)
    changes = tuple(each for each in meta.saved.changes if each[0] not in failed) if meta.saved else ()
    saved = replace(meta.saved, changes=changes) if meta.saved and changes else None
    if isinstance(event, ev.ToolResult):
        event = replace(event, status="error", output=f"The changes were not merged, {why}", diff=None)
    else:
        event = replace(event, paths=tuple(path for path, _, _ in changes))
    return Record(event, replace(meta, saved=saved))


def causes_of(failed: Mapping[str, str], top: str) -> dict[str, str]:
    """Returns the reasons, by name below `top`, of the writes that made the others roll back."""
    causes = ((path, reason) for path, reason in failed.items() if reason != ROLLED_BACK)
    return {clean(os.path.relpath(path, top)): clean(reason) for path, reason in islice(causes, MAX_PATHS)}


def _settle_restoration(
    event: ev.Undone | ev.Rewound | ev.Redone,
    meta: md.FilesRestored,
    failed: Mapping[str, str],
    groups: Collection[str],
) -> Record:
    assert meta.restored
    lost: dict[str, str] = {}
    for path, reason in failed.items():
        # A git folder is named once, with the reason that made the rest roll back.
        if group := enclosing(path, groups):
            lost.setdefault(group, clean(f"{os.path.relpath(path, group)} was in the way: {reason}"))
        else:
            lost[path] = clean(reason)
    unmoved = {
        path for path, _, _ in meta.restored.changes if path.endswith(SUFFIX) and enclosing(path, lost)
    }
    changes = tuple(c for c in meta.restored.changes if c[0] not in failed and c[0] not in unmoved)
    steps = tuple(
        each for each in meta.restored.steps if each[1] not in lost and enclosing(each[1], groups) not in lost
    )
    restored = replace(meta.restored, changes=changes, steps=steps)
    if isinstance(event, ev.Redone) and failed and not changes and not event.rewind:
        restored = replace(restored, steps=(), turns=())
    lists = {name: getattr(event, name) for name in ("restored", "removed", "merged")}
    lists = {name: tuple(path for path in paths if path not in failed) for name, paths in lists.items()}
    event = replace(event, left=event.left | lost, git=() if lost.keys() & groups else event.git, **lists)
    # A conversation that returns along with its files has nothing to learn about them.
    in_step = isinstance(meta, md.WithConversation) and meta.conversation
    notice = meta.notice or (None if in_step else _notice(event, Path(restored.root)))
    return Record(event, replace(meta, restored=restored, notice=notice))


def _notice(event: ev.Undone | ev.Rewound | ev.Redone, root: Path) -> str | None:
    turn = f"turn {event.turn}" if event.turn else "a turn"
    if isinstance(event, ev.Redone):
        did = f"put back the changes of {turn} that they had undone"
    elif isinstance(event, ev.Rewound):
        did = f"undid your changes from {turn} onwards"
    else:
        did = f"undid {'part of ' if event.partial else ''}your changes of {turn}"
    parts = [
        f"{label}: {file_list(items, root)}."
        for label, items in (
            ("Files", event.restored),
            ("In git", event.git),
            ("Left as they were", list(event.left)),
        )
        if items
    ]
    return f"The user {did}. {' '.join(parts)}" if event.restored or event.git else None
