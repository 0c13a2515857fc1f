"""Checks the folders that a client adds to a session or takes away, and builds the record of that change."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.errors import InvalidParams
from harness_protocol.limits import MAX_ADDED_FOLDERS
from harness_protocol.values import Actor, Restrictions
from harness_server.common.text import clean, clip
from harness_server.permissions.folders import why_unsafe
from harness_server.permissions.paths import within
from harness_server.state import notices
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record


def from_folder(folder: str | None, names: Sequence[str]) -> list[str]:
    """Makes the relative names start at a session's folder."""
    return [name if name.startswith("~") else os.path.join(folder or "", name) for name in names]


def checked(
    names: Sequence[str], project: Path | None, home: Path, restrictions: Restrictions | None
) -> list[str]:
    """Returns the real paths of folders to add, or refuses them all. Does blocking I/O."""
    if names and restrictions and restrictions.confined:
        raise _refusal("This session is confined to its project, so no folder can be added.")
    folders = [Path(_real(name)) for name in names]
    for folder in folders:
        shown = clip(clean(str(folder)), 300)
        if not os.path.isdir(folder):
            raise _refusal(f"{shown} is not a folder on the daemon's machine. Check the path.")
        if clean(str(folder)) != str(folder):
            raise _refusal(f"The real path of {shown} is not UTF-8. Rename it.")
        if project and within(folder, project):
            raise _refusal(f"{shown} is already part of the project. Add only folders outside it.")
        if why := why_unsafe(folder, home, Path(os.path.realpath(Path.home()))):
            raise _refusal(f"{shown} cannot be added, as it {why}. Add just the folder that the work needs.")
    return list(dict.fromkeys(map(str, folders)))


def to_remove(names: Sequence[str], added: Sequence[str]) -> list[str]:
    """Finds each name among the added folders, which may since have gone or become links. Blocking I/O."""
    found = [name if name in added else _real(name) for name in names]
    if missing := next((name for name in found if name not in added), None):
        there = f"These are: {', '.join(added)}." if added else "This session has none."
        raise _refusal(f"{clip(clean(missing), 300)} is not an added folder. {there}")
    return found


def change(state: SessionState, adding: Sequence[str], removing: Sequence[str], by: Actor) -> list[Record]:
    added = tuple(folder for folder in adding if folder not in state.added_folders)
    removed = tuple(folder for folder in state.added_folders if folder in removing and folder not in adding)
    if len(state.added_folders) + len(added) - len(removed) > MAX_ADDED_FOLDERS:
        raise _refusal(f"A session can have {MAX_ADDED_FOLDERS} added folders. Remove one first.")
    if not (added or removed):
        return []
    said = [notices.added_folders(added)] if added else []
    said += [notices.removed_folders(removed)] if removed else []
    meta = md.SessionConfigured(notice=" ".join(said) if state.history.entries else None)
    return [Record(ev.SessionConfigured(by, added_folders=added, removed_folders=removed), meta)]


def usable(folders: Sequence[str]) -> tuple[Path, ...]:
    """Leaves out a folder that has become a link, which could lead anywhere. Does blocking I/O."""
    return tuple(Path(folder) for folder in folders if os.path.realpath(folder) == folder)


def _real(name: str) -> str:
    if "\0" in name or not os.path.isabs(path := os.path.expanduser(name)):
        raise _refusal(f"Give a folder's absolute path, which {clip(name, 300)!r} is not.")
    return os.path.realpath(path)


def _refusal(message: str) -> InvalidParams:
    return InvalidParams(message, kind="bad_folder")
