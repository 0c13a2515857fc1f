"""Exports a project's redacted text files, before and after a session's changes. Does blocking I/O."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from harness_protocol.errors import HarnessError, InvalidParams
from harness_protocol.limits import KIB, MAX_PAYLOAD
from harness_protocol.results import ProjectFile, ProjectPage
from harness_server.agent.gate import CallConfig
from harness_server.common.safe_files import real_folder
from harness_server.common.text import clean
from harness_server.permissions.decide import may_show
from harness_server.permissions.paths import is_secret
from harness_server.store.values import Change
from harness_server.workspace import tree
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.checkpoints.disk import read_entry
from harness_server.workspace.checkpoints.values import split_version

MAX_ENTRIES = 5000
MAX_FILE_BYTES = 256 * KIB
_TOO_LARGE = f"it is over {MAX_FILE_BYTES // KIB} KiB"

# A file's mode and content.
Entry = tuple[int, bytes]


class _LeftOut(Exception):
    """Raised with the reason why a file is not exported."""


def page(
    config: CallConfig, changes: Sequence[Change], checkpoints: Checkpoints, cursor: str | None
) -> ProjectPage:
    """Returns as many of the project's files as fit a frame, starting at the file named `cursor`."""
    root = config.policy.root
    changed = {os.path.relpath(each[0], root): each for each in changes if root in Path(each[0]).parents}
    files: list[ProjectFile] = []
    left_out: dict[str, str] = {}
    room = MAX_PAYLOAD
    for name in sorted(name for name in {*_names(root), *changed} if name >= (cursor or "")):
        try:
            file = _file(name, changed.get(name), config, checkpoints)
            if (size := len(msgspec.json.encode(file))) > MAX_PAYLOAD:
                raise _LeftOut("its versions do not fit a frame")
        except _LeftOut as reason:
            file, size, why = None, len(name) * 6 + 100, str(reason)
        if (room := room - size) < 0:
            return ProjectPage(files, left_out, name)
        if file:
            files.append(file)
        else:
            left_out[clean(name)] = why
    return ProjectPage(files, left_out, None)


def _names(root: Path) -> list[str]:
    if not root.is_dir():
        raise InvalidParams(f"The session's project, {root}, is gone.", kind="bad_folder")
    names = []
    try:
        for name in filter(None, tree.walk(root)):
            names.append(name)
            if len(names) > MAX_ENTRIES:
                raise InvalidParams(
                    f"{root} holds over {MAX_ENTRIES:,} files and folders. List the bulk in its .gitignore.",
                    kind="too_large",
                )
    except tree.UnsafeIgnoreFile as error:
        raise InvalidParams(str(error), kind="bad_folder") from error
    return [name for name in names if os.path.islink(root / name) or not os.path.isdir(root / name)]


def _file(name: str, change: Change | None, config: CallConfig, checkpoints: Checkpoints) -> ProjectFile:
    path = config.policy.root / name
    if clean(name) != name:
        raise _LeftOut("its name is not UTF-8")
    # In full-access the model may read a secret file, but that does not make it fit to share.
    if is_secret(path) or not may_show(path, config.policy):
        raise _LeftOut("it may hold secrets, or a rule closes it")
    before, after = (_read_saved(v, checkpoints) for v in change[1:]) if change else (_read_file(path), None)
    old, new = (None if entry is None else config.redactor.redact(_text(entry)) for entry in (before, after))
    return ProjectFile(name, old, bool(before and before[0] & stat.S_IXUSR), bool(change), new)


def _read_saved(version: str | None, checkpoints: Checkpoints) -> Entry | None:
    if not version:
        return None
    try:
        if not checkpoints.has(version):
            raise _LeftOut("no copy of it is kept")
        with checkpoints.open(version) as file:
            return split_version(version)[0], file.read(MAX_FILE_BYTES + 1)
    except CheckpointError as error:
        raise HarnessError(str(error), kind="checkpoint") from error


def _read_file(path: Path) -> Entry | None:
    try:
        if os.lstat(path).st_size > MAX_FILE_BYTES:
            raise _LeftOut(_TOO_LARGE)
        with real_folder(path.parent) as folder:
            return read_entry(folder, path.name, MAX_FILE_BYTES)
    except (OSError, CheckpointError) as error:
        raise _LeftOut("it cannot be read") from error


def _text(entry: Entry) -> str:
    mode, data = entry
    if not stat.S_ISREG(mode):
        raise _LeftOut("it is a link")
    if len(data) > MAX_FILE_BYTES:
        raise _LeftOut(_TOO_LARGE)
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    raise _LeftOut("it is not UTF-8 text")
